import json
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from booster_cmd_bench._bench.redaction import Redactor
from booster_cmd_bench._bench.results import Sample, Series, Spread


def series_of(unit, **values):
    samples = [
        Sample(server, number, value, 0.1)
        for server, found in values.items()
        for number, value in enumerate(found)
    ]
    return Series("work", "Work", unit, samples)


def test_a_ratio_is_the_median_of_the_rounds_own():
    series = series_of("tokens/s", a=[10, 20, 90, 5], b=[5, 40, 30, None])
    assert series.ratio("a", "b") == Spread(median=2, low=0.5, high=3, count=3)


def test_less_time_is_a_ratio_above_one():
    assert series_of("s", a=[1], b=[4]).ratio("a", "b").median == 4


def test_the_best_is_one_server_and_not_each_rounds_luckiest():
    series = series_of("tokens/s", a=[10, 10, 10], b=[20, 5, 5], c=[8, 8, 20], d=[])
    assert series.best("a", ["b", "c", "d"]) == "c"


@pytest.fixture
def reports(bench, mock, tmp_path):
    servers = [f"ours={mock().url}", f"theirs={mock().url}", f"bad={mock(fault='status').url}"]
    files = ["--markdown", tmp_path / "table.md", "--chart", tmp_path / "chart.svg"]
    return bench(*servers, "-w", "prompt=3", *files)


def test_the_json_holds_every_sample_and_the_setting(reports):
    assert (reports.json["format"], reports.json["seed"]) == (1, 1)
    assert reports.json["hardware"]["usable_cpus"] >= 1
    assert reports.json["command"].startswith("booster")
    assert len(reports.prompt["samples"]) == 6
    assert reports.prompt["best_other"] == "theirs"


def outline(value, path=""):
    """The path and the type of everything in some JSON."""
    yield path, type(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from outline(item, f"{path}.{key}")


def test_the_json_has_all_that_the_sample_of_its_format_has(reports):
    name = f"results-{reports.json['format']}.json"
    sample = json.loads(Path(__file__).with_name(name).read_text())
    del sample["hardware"]["physical_cores"]  # null where the system does not say
    assert set(outline(sample)) - set(outline(reports.json)) == set()


def test_the_tables_agree_with_the_json(reports, tmp_path):
    ratio = f"{reports.prompt['ratios']['theirs']['median']:.2f}x"
    markdown = (tmp_path / "table.md").read_text()
    assert f"{ratio}, theirs" in reports.text
    assert "| Speed of ours against | theirs | bad | the best |" in markdown
    assert f"| - | {ratio}, theirs |" in markdown


def test_the_chart_has_names_and_failures_as_text(reports, tmp_path):
    texts = {node.text for node in ElementTree.parse(tmp_path / "chart.svg").findall(".//{*}text")}
    assert texts >= {"ours", "theirs", "bad", "failed", "A fresh 1,000-token prompt"}


def test_no_report_holds_a_key_from_a_command(bench, mock_command, tmp_path, monkeypatch):
    frail = mock_command(fault="death")
    # The mock's last words are "out of memory", so it seems to print its key as it dies.
    server = f"with-key=env HF_TOKEN=hush {frail} --api-key memory"
    arguments = [server, "-w", "prompt", "--markdown", str(tmp_path / "table.md")]
    monkeypatch.setattr(sys, "argv", ["booster", "bench", *arguments])
    result = bench(*arguments)
    markdown = (tmp_path / "table.md").read_text()
    assert "with-key=env HF_TOKEN=REDACTED" in markdown
    assert result.json["servers"][0]["command"][-2:] == ["--api-key", "REDACTED"]
    del result.json["hardware"]
    for report in (markdown, result.text, json.dumps(result.json)):
        assert "hush" not in report
        assert "out of REDACTED" in report


@pytest.mark.parametrize(
    "command",
    [
        "serve --api-key=SECRET --admin_key SECRET -hft SECRET -t 2",
        "serve --api-key SECRET SECRET --port {port}",
        "serve --password SECRET {port}",
        "docker run -e HF_TOKEN=SECRET --env=ACCESS_KEY=SECRET image",
        "sh -c 'serve --api-key SECRET --port 1'",
        "serve -H 'Authorization: Bearer SECRET' --url https://me:SECRET@example.org/a",
        "serve --max-tokens 9 --tokenizer t --api-key-file keys.txt --monkey 1",
        "serve 'a\xa0b' \"it's so\"",
    ],
)
def test_only_the_secrets_in_a_command_are_hidden(command):
    given = shlex.split(command.replace("SECRET", "x"))
    expected = shlex.split(command.replace("SECRET", "REDACTED"))
    assert Redactor([]).command(given) == expected


def test_a_secret_variables_value_is_hidden_under_any_flag(monkeypatch):
    monkeypatch.setenv("BOOSTER_API_KEY", "ann:first-one,bob:second-one")
    assert Redactor([]).command(["serve", "-k", "second-one"]) == ["serve", "-k", "REDACTED"]
