"""Chat and generate, where Booster does more than Ollama or refuses."""

import json
import re
import time
from datetime import datetime

import pytest

from booster_core import InvalidRequest, parse_keep_alive
from support import random_transformers
from support.server import Server, wait_until

HELLO = {"model": "tiny", "messages": [{"role": "user", "content": "Hello"}]}
LONG = [{"role": role, "content": "words " * 5} for role in ["user", "assistant"] * 10 + ["user"]]
DEEP = json.loads('{"items": ' * 70 + "{}" + "}" * 70)


def running(api, name):
    return next(m for m in api.get("/api/ps").json()["models"] if m["name"] == name)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[
            (None, None),
            (0, 0),
            ("0", 0),
            ("5", 5),
            ("-1", -1),
            ("0s", 0),
            (1.5, 1.5),
            ("5m0s", 300),
            ("+.5h", 1800),
        ],
        *[("1h2m3.5s", 3723.5), ("250ms", 0.25), ("2000000µs", 2), (-1, -1), ("-1m", -1)],
        *[(10**400, -1), ("2562047h47m16.854775807s", -1)],
    ],
    ids=lambda value: str(value)[:12],
)
def test_keep_alive_has_many_forms(value, seconds):
    assert parse_keep_alive(value) == seconds


def test_what_ollama_puts_up_with_passes_and_unknown_fields_are_named(stand_in):
    unique = {"type": "array", "uniqueItems": True, "maxItems": 0}
    options = {"num_predict": "4", "mine": 1}
    more = {"format": unique, "keepAlive": 5, "top_logprobs": "0", "options": options}
    response = stand_in.post("/api/chat", json=HELLO | more | {"stream": False})
    assert response.headers["x-ignored-fields"] == "keepAlive, options.mine"
    assert response.json()["message"]["content"].startswith("[")


@pytest.mark.parametrize("value", ["", "5 m", "1d", "m", "-", "1m-1s", False, [], {}])
def test_other_forms_of_keep_alive_are_refused(value):
    with pytest.raises(InvalidRequest, match="keep_alive"):
        parse_keep_alive(value)


def test_keep_alive_sets_the_expiry(stand_in):
    before = time.time()
    stand_in.ask("generate", model="tiny", keep_alive="2h")
    expires = datetime.fromisoformat(running(stand_in, "tiny:latest")["expires_at"]).timestamp()
    assert before - 1 <= expires - 7200 <= time.time() + 1


def test_an_answer_with_keep_alive_0_unloads_and_the_next_reports_its_load(stand_in):
    stand_in.ask("chat", **HELLO, keep_alive=0, options={"num_predict": 1})
    wait_until(lambda: "tiny:latest" not in stand_in.names("ps"))
    end = stand_in.ask("chat", **HELLO, options={"num_predict": 2})
    assert 1 < end["load_duration"] < end["total_duration"]
    assert end["prompt_eval_duration"] + end["eval_duration"] < end["total_duration"]


def test_no_name_means_the_default_model(stand_in):
    assert stand_in.ask("generate", prompt="Hi", options={"num_predict": 1})["model"] == "tiny"


def test_a_long_chat_loses_whole_turns_and_says_so(stand_in):
    end = stand_in.ask(
        "chat", model="tiny", messages=LONG, options={"num_ctx": 256, "num_predict": 1}
    )
    assert end["dropped_messages"] in range(2, len(LONG), 2)
    assert end["prompt_eval_count"] < 256


def test_a_long_chat_is_refused_without_truncate(stand_in):
    body = {"model": "tiny", "messages": LONG, "truncate": False, "options": {"num_ctx": 256}}
    response = stand_in.post("/api/chat", json=body)
    assert response.status_code == 400
    assert "256" in response.json()["error"]


def test_the_models_own_overflow_holds_unless_the_request_says_truncate(tiny_file):
    body = {"messages": LONG, "stream": False, "options": {"num_predict": 1}}
    with Server("--model", tiny_file, "--backend", "llamacpp", "--overflow", "error") as server:
        assert server.call("POST", "/api/chat", body)[0] == 400
        assert server.call("POST", "/api/chat", body | {"truncate": True})[1]["dropped_messages"]


def test_a_suffix_is_offered_and_used(stand_in, tmp_path, monkeypatch):
    tokens = [*random_transformers.TOKENS]
    tokens[3:6] = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    monkeypatch.setattr(random_transformers, "TOKENS", tokens)
    monkeypatch.setattr(random_transformers, "TOKEN_TYPES", [2, *[3] * 5, *[6] * 253, 1])
    path = random_transformers.write_transformer(tmp_path / "coder.gguf")
    stand_in.ask("create", model="coder", files={path.name: stand_in.upload(path)})
    shown = stand_in.ask("show", model="coder")
    assert ".Suffix" in shown["template"]
    assert "insert" in shown["capabilities"]
    end = stand_in.ask(
        "generate", model="coder", prompt="a", suffix="b", options={"num_predict": 1}
    )
    prompt = end["context"][: end["prompt_eval_count"]]
    assert [token for token in prompt if token < 6] == [1, 3, 4, 5]


def test_num_ctx_ends_an_answer(stand_in):
    options = {"num_ctx": 40, "logit_bias": {"100": 100}}
    end = stand_in.ask("chat", **HELLO, options=options)
    assert (end["done_reason"], end["prompt_eval_count"] + end["eval_count"]) == ("length", 40)


def test_no_limit_in_a_request_lifts_the_models_limit(stand_in):
    options = {"num_predict": -1, "num_ctx": 40}
    end = stand_in.ask("generate", model="smol", prompt="1, 2, 3,", raw=True, options=options)
    assert end["prompt_eval_count"] + end["eval_count"] == 40


def test_a_seed_repeats_an_answer(stand_in):
    def text(seed):
        options = {"seed": seed, "temperature": 2, "num_predict": 20}
        return stand_in.ask("chat", **HELLO, options=options)["message"]["content"]

    assert text(1) == text(1) != text(2)


@pytest.mark.parametrize(
    ("route", "fields", "word"),
    [
        ("chat", {"format": "yaml"}, "format"),
        ("chat", {"format": DEEP}, "format: .*deeper"),
        ("chat", {"think": "high"}, "does not support thinking"),
        ("chat", {"think": 1}, "think: "),
        ("chat", {"tools": [{"function": {"name": "<a>"}}]}, "tools.0.function.name"),
        ("chat", {"tools": [{"function": {"name": "a", "parameters": DEEP}}]}, "n.parameters"),
        ("chat", {"images": ["AAAA"]}, "inside a message"),
        ("chat", {"shift": True}, "shift"),
        ("chat", {"_debug_render_only": True}, "_debug_render_only"),
        ("chat", {"messages": [{"role": "user", "images": ["?"]}]}, "messages.0.images.0"),
        ("chat", {"messages": [{"role": "system", "images": ["AAAA"]}]}, "messages.0: "),
        ("chat", {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "tool_calls"),
        ("chat", {"messages": [{"role": "narrator", "content": "Hi"}]}, "messages.0.role"),
        ("chat", {"options": {"repeat_penalty": "high"}}, "repeat_penalty"),
        ("generate", {"images": ["AAAA"]}, "image"),
        ("generate", {"images": ["AAAA"], "raw": True}, "images"),
        ("generate", {"tools": [{"function": {"name": "a"}}]}, "/api/chat"),
        ("generate", {"template": "{{ .Prompt }}"}, "template"),
        ("generate", {"suffix": "end", "system": "Be brief."}, "system"),
        ("generate", {"context": [10**9]}, "context"),
        ("generate", {"context": [-1]}, "context"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_the_stream(stand_in, route, fields, word):
    response = stand_in.post(f"/api/{route}", json=HELLO | {"prompt": "Hi"} | fields)
    assert response.status_code == 400
    assert re.search(word, response.json()["error"])


def test_a_created_models_messages_are_only_text(stand_in):
    body = {"model": "made", "from": "tiny", "messages": [{"role": "user", "images": ["AAAA"]}]}
    response = stand_in.post("/api/create", json=body)
    assert response.status_code == 400
    assert "messages.0.images" in response.json()["error"]


def test_push_is_not_built_and_says_so(stand_in):
    response = stand_in.post("/api/push", json={"model": "tiny"})
    assert response.status_code == 501
    assert "does not support" in response.json()["error"]


def test_an_unknown_route_is_not_found_in_ollamas_shape(stand_in):
    assert "not found" in stand_in.get("/api/nothing").json()["error"]


def test_a_failure_in_mid_stream_is_the_last_line(stand_in):
    response = stand_in.post("/api/chat", json=HELLO | {"options": {"sampler": "broken"}})
    *parts, last = map(json.loads, response.iter_lines())
    assert response.status_code == 200
    assert list(last) == ["error"]
    assert not any(part["done"] for part in parts)


def test_hanging_up_stops_the_answer(stand_in):
    def pod():
        return next(p for p in stand_in.get("/stats").json()["pods"] if "smol" in p["model"])

    stand_in.ask("generate", model="smol")
    before = pod()["output_tokens"]
    options = {"num_predict": 400, "logit_bias": {"100": 100}}
    body = {"model": "smol", "prompt": "Hi", "options": options}
    with stand_in.stream("POST", "/api/generate", json=body) as response:
        next(response.iter_bytes())
    wait_until(lambda: not pod()["running"])
    assert pod()["output_tokens"] - before < 400
