"""Turns, the servers' lives, and faults."""

import json
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from booster_cmd_bench._client import Request, ServerError, in_thread
from booster_cmd_bench._openai_client import OpenAIClient
from booster_cmd_bench._process import free_port
from support.server import BOOSTER, booster, wait_until


def survivors(journal):
    pids = {event["pid"] for event in journal}
    found = psutil.process_iter(["status"])
    return [one for one in found if one.pid in pids and one.info["status"] != psutil.STATUS_ZOMBIE]


def test_servers_get_the_same_prompts_in_changing_order(bench, mock):
    a, b = mock(), mock()
    bench(a.url, b.url, "-w", "prompt=8")
    rounds = list(zip(a.requests[3:], b.requests[3:], strict=True))
    assert all(ours["messages"] == theirs["messages"] for ours, theirs in rounds)
    assert len({ours["messages"][0]["content"] for ours, _ in rounds}) == 8
    assert {ours["at"] < theirs["at"] for ours, theirs in rounds} == {True, False}


def test_a_model_and_a_key_go_to_their_own_server_only(bench, mock, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hush")
    a, b = mock(key="hush"), mock()
    flags = ["--model", "a=second", "--api-key-env", "a=SOME_KEY", "-w", "prompt"]
    result = bench(f"a={a.url}/v1/", b.url, *flags)
    assert {(one["model"], one["key"]) for one in a.requests} == {("second", "Bearer hush")}
    assert {(one["model"], one["key"]) for one in b.requests} == {("first", None)}
    assert "hush" not in json.dumps(result.json)


def test_a_refused_key_is_not_shown(bench, mock, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hush")
    error = bench(f"a={mock(key='other').url}", "--api-key-env", "a=SOME_KEY").error
    assert "401" in error
    assert "hush" not in error


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("status", "answered 500: it broke"),
        ("error", "ended with an error: no room"),
        ("garbage", "not a chat chunk"),
        ("cut", "broke off"),
        ("no usage", "no token counts"),
    ],
)
def test_a_failing_server_is_reported_and_the_rest_go_on(bench, mock, fault, problem):
    bad = mock(fault=fault, healthy_requests=4)
    result = bench(f"good={mock().url}", f"bad={bad.url}", "-w", "prompt=3")
    assert problem in result.prompt["failures"]["bad"]
    assert problem in result.text
    assert "then failed" in result.text
    assert [result.prompt["summary"][name]["value"]["count"] for name in ("good", "bad")] == [3, 1]
    assert "bad" in result.error


@pytest.mark.parametrize(("context", "has_peer"), [(2200, True), (1500, False)])
def test_a_prompt_that_was_cut_short_is_a_failure(bench, mock, context, has_peer):
    peers = [mock().url] * has_peer
    result = bench(f"short={mock(context=context).url}", *peers, "-w", "depth")
    assert list(result.depth["failures"]) == ["short"]
    assert "raise its context" in result.depth["failures"]["short"]
    assert result.depth["summary"]["short"]["value"] is None


def test_a_restart_asks_a_new_process_about_a_known_prefix(bench, mock, mock_command):
    running = mock()
    result = bench(f"ours={mock_command(loading_s=0.1)}", running.url, "-w", "restart")
    primer, stop, hello, question, _ = mock_command.journal()[3:]
    assert stop == {"pid": primer["pid"], "terminated": True}
    assert primer["pid"] != hello["pid"] == question["pid"]
    assert primer["messages"][0] == question["messages"][0] != hello["messages"][0]
    assert primer["messages"][1] != question["messages"][1]
    assert [found["server"] for found in result.restart["samples"]] == ["ours"]
    assert len(running.requests) == 3


def test_children_count_in_the_peak_and_are_stopped(bench, mock_command):
    result = bench(mock_command(child_bytes=150_000_000), "-w", "prompt")
    assert not survivors(mock_command.journal())
    if sys.platform == "linux":  # elsewhere a peak that has passed may be unknown
        assert 150e6 < result.json["servers"][0]["peak_rss_bytes"] < 250e6


def test_a_server_that_dies_is_reported_with_its_last_words(bench, mock_command):
    result = bench(f"frail={mock_command(fault='death')}", "-w", "prompt")
    assert result.prompt["failures"] == {
        "frail": "its process ended (exit status 3): out of memory"
    }


def test_a_server_that_does_not_start_stops_the_others(bench, mock_command):
    broken = shlex.join([sys.executable, "-c", "exit('no such model')", "{port}"])
    result = bench(mock_command(), f"broken={broken}")
    assert result.error == "broken: its process ended (exit status 1): no such model"
    assert not survivors(mock_command.journal())


def test_closing_a_client_hangs_up_so_that_a_server_has_nothing_to_drain(mock):
    server = mock(fault="hang", healthy_requests=0)
    client = OpenAIClient(server.url)
    reply = in_thread(lambda: client.chat(Request("Hi", max_tokens=1)))
    wait_until(lambda: server.requests)
    client.close()
    assert isinstance(reply.exception(10), ServerError)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_results_and_stops_the_server(mock_command, tmp_path, number):
    report = tmp_path / "results.json"
    server = mock_command(fault="hang", healthy_requests=4)
    command = [*BOOSTER, "bench", server, "-w", "prompt=1", "-w", "streams", "--json", report]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(mock_command.journal()) >= 12)
        process.send_signal(number)
        output = process.communicate(timeout=60)[0]
    results = json.loads(report.read_text())
    assert process.returncode == 130
    assert "cut short" in output
    assert not results["complete"]
    assert len(results["workloads"][0]["samples"]) == 1
    assert not survivors(mock_command.journal())


def test_nothing_listening_is_one_line():
    result = booster("bench", f"gone=http://127.0.0.1:{free_port()}")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: gone: cannot connect to 127.0.0.1")


def test_a_server_without_models_names_the_flag(bench, mock):
    assert "--model" in bench(mock(models=[]).url).error


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["localhost:8080"], "neither a URL"),
        (["booster serve --port 8080"], "{port}"),
        (["booster 'serve {port}"], "No closing quotation"),
        (["OLLAMA_HOST=127.0.0.1:{port} ollama serve"], "env KEY=VALUE"),
        (["http://"], "needs a host"),
        (["http://127.0.0.1:port"], "not a valid URL"),
        (["http://me:secret@127.0.0.1:9"], "no password"),
        (["URL"], "two servers are called a"),
        (["--model", "b=x"], "there are: a"),
        (["--api-key-env", "a=NOT_SET_ANYWHERE"], "is not set"),
        (["-w", "chats"], "there are: chat, depth"),
        (["-w", "chat=0"], "from 1"),
        (["-w", "restart"], "given as a command"),
        (["--chart", "chart.png"], "chart.svg"),
        (["--markdown", "no/folder/x.md"], "cannot be written"),
        (["--json", "."], "is a folder"),
    ],
)
def test_bad_flags_fail_before_any_request(bench, mock, tmp_path, monkeypatch, arguments, problem):
    monkeypatch.chdir(tmp_path)
    server = mock()
    named = f"a={server.url}"
    assert problem in bench(named, *(named if one == "URL" else one for one in arguments)).error
    assert not server.requests
    assert not list(tmp_path.iterdir())
