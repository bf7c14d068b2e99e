"""The log's line for each request, and the metrics, with a real model."""

import json
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.server import Server, wait_until

PROMPT = "confidential: one two three four, one two three four, one two three four, one two"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("observed") / "log"


@pytest.fixture(scope="module")
def observed(smollm2, log):
    flags = ["--context", 256, "--log", log, "--log-format", "JSON", "--backend", "llamacpp"]
    with Server("--model", smollm2, *flags, home=log.parent) as server:
        yield server


def ask(server, log, body, headers=None):
    """The answer, and its only line in the log."""
    with closing(server.send("POST", "/v1/completions", body, headers)) as connection:
        response = connection.getresponse()
        answer, request_id = json.loads(response.read()), response.getheader("x-request-id")

    def lines():
        entries = map(json.loads, log.read_text().splitlines())
        return [entry for entry in entries if entry.get("id") == request_id]

    (line,) = wait_until(lines)
    return answer, line


def scrape(server):
    families = text_string_to_metric_families(server.metrics())
    totals = {}
    for sample in (sample for family in families for sample in family.samples):
        name = sample.name.removeprefix("booster_")
        totals[name] = totals.get(name, 0) + sample.value
    return totals


def test_a_request_has_one_line_with_its_id_and_counts_and_no_text(observed, log):
    answer, line = ask(observed, log, {"prompt": PROMPT, "max_tokens": 3, "temperature": 0})
    assert (line["operation"], line["status"]) == ("POST /v1/completions", 200)
    assert (line["prompt_tokens"], line["output_tokens"]) == (answer["usage"]["prompt_tokens"], 3)
    assert 0 < line["first_token_s"] <= line["seconds"]
    answer, line = ask(observed, log, {"prompt": "a", "temperature": PROMPT})
    assert "confidential" in answer["error"]["message"]
    assert (line["status"], line["error"]) == (400, "InvalidRequest")
    assert "confidential" not in log.read_text() + observed.log
    assert line["id"] in observed.log


@pytest.mark.parametrize(("offered", "kept"), [("proxy-1.a", True), ('a" status=200', False)])
def test_a_plain_id_from_a_proxy_is_kept(observed, log, offered, kept):
    _, line = ask(observed, log, {}, {"x-request-id": offered})
    assert (line["id"] == offered) == kept


def test_the_log_follows_a_rotation(observed, log):
    log.rename(log.with_suffix(".1"))
    log.touch()
    assert ask(observed, log, {})[1]["status"] == 400


def test_the_metrics_add_up_to_what_clients_were_told(observed, log):
    before = scrape(observed)
    body = {"prompt": PROMPT, "max_tokens": 24, "temperature": 0}
    usages = [ask(observed, log, body)[0]["usage"] for _ in range(2)]
    after = scrape(observed)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    assert grown["cached_tokens_total"] == cached > 0
    assert grown["prompt_tokens_total"] == sum(usage["prompt_tokens"] for usage in usages)
    assert grown["output_tokens_total"] == sum(usage["completion_tokens"] for usage in usages)
    for name in ("first_token_seconds", "queue_seconds", "output_tokens_per_second"):
        assert grown[f"{name}_count"] == 2
    stats = observed.stats()
    for name in ("drafted_tokens", "accepted_tokens", "computed_tokens", "restarts"):
        assert after[f"pod_{name}_total"] == stats[name]


def test_unknown_paths_make_no_new_series(observed):
    counts = []
    for at in range(3):
        observed.call("GET", f"/nothing/{at}")
        observed.call("GET", f"/v1/models/{at}")
        counts.append(observed.metrics().count("\n"))
    assert counts[1] == counts[2]
