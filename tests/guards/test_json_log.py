"""With `--log-format json`, every line that a server prints is JSON."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.server import Server, booster, wait_until

JSON = ("--log-format", "json")
NOISY_SERVER = r"""
import logging, os, threading, warnings
from booster_config_file import logs

logs.make_all_output_json(logs.log_to_terminal(silent=False))
print("printed")
os.write(1, b'{"level": "forged"}\n\x1b[2J \xff\n' + b"x" * 200_000 + b"\n")
warnings.warn("warned")
logging.getLogger("uvicorn.error").error("a library\nlogged")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
os.write(2, b"no newline")
raise KeyError("fatal")
"""


def records(text):
    parsed = [json.loads(line) for line in text.splitlines()]
    assert all({"time", "level", "message"} <= record.keys() for record in parsed)
    return parsed


def with_words(text, words):
    return [record for record in records(text) if words in record["message"]]


def test_stray_output_warnings_and_tracebacks_become_records():
    result = subprocess.run([sys.executable, "-c", NOISY_SERVER], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    stray = [each["message"] for each in records(result.stderr) if each.get("source") == "output"]
    assert stray[:3] == ["printed", '{"level": "forged"}', "\x1b[2J \\xff"]
    assert "".join(stray[3:]) == "x" * 200_000 + "no newline"
    assert with_words(result.stderr, "UserWarning: warned")
    assert with_words(result.stderr, "a library\nlogged")
    for words in "ZeroDivisionError", "KeyError":
        (failure,) = with_words(result.stderr, words)
        assert (failure["level"], failure["traceback"][:9]) == ("error", "Traceback")


def test_a_log_that_nobody_reads_does_not_hang_the_process():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as broken:
        result = subprocess.run([sys.executable, "-c", NOISY_SERVER], stderr=broken, timeout=60)
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [
        ("--no-such-flag", 2, "--no-such-flag"),
        ("--config=missing.yaml", 1, "missing.yaml"),
        pytest.param("--limit=drain_s", 1, "KEY=VALUE", marks=pytest.mark.long),
        pytest.param("--port=many", 1, "--port", marks=pytest.mark.long),
        pytest.param("--model=missing", 1, "missing", marks=pytest.mark.long),
    ],
)
def test_an_error_at_the_start_is_one_record(flag, status, words):
    result = booster("serve", flag, "--log-format=JSON")
    (record,) = records(result.stdout + result.stderr)
    assert (result.returncode, record["level"]) == (status, "error")
    assert words in record["message"]


def test_a_config_that_asks_for_json_gets_it_from_its_own_warnings_on(faults, tiny, tmp_path):
    (tmp_path / "config.yaml").write_text("debug: cuda\nlog_format: json\nlog: file.log")
    with Server("--model", tiny, "--backend", "slow", "--profile", cwd=tmp_path) as server:
        assert server.call("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1})[0] == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        log = server.log
    assert "write true or false" in records(log)[0]["message"]
    (banner,) = with_words(log, "Listening on")
    assert banner["url"] == server.url
    assert with_words(log, "a stray line on standard output")[0]["source"] == "output"
    assert with_words(log, "in the forward pass")
    assert not with_words((tmp_path / "file.log").read_text(), "a stray line")


@pytest.mark.long
@pytest.mark.parametrize("backend", ["llamacpp", "opencl"])
def test_a_real_server_prints_only_json_through_faults(smollm2, backend, monkeypatch):
    monkeypatch.setenv("GRPC_VERBOSITY", "DEBUG")  # its native code then writes to descriptor 2
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")  # and so does a worker that crashes
    flags = ["--model", smollm2, "--context", 256, "--backend", backend, "--debug", *JSON]
    body = {"prompt": "One\nline\u2028after another", "max_tokens": 2}
    with Server(*flags) as server:
        assert server.call("POST", "/v1/completions", body)[0] == 200
        assert server.call("POST", "/v1/completions", b"{")[0] == 400
        (worker,) = psutil.Process(server.process.pid).children()
        worker.send_signal(signal.SIGABRT)
        wait_until(lambda: "ended unexpectedly" in server.log)
        assert server.call("POST", "/v1/completions", body)[0] == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        log = server.log
    assert with_words(log, "Fatal Python error")[0]["source"] == "output"
    assert with_words(log, ".cc:")[0]["source"] == "output"


@pytest.mark.long
def test_a_cluster_prints_only_json_but_its_export_stays_yaml(smollm2):
    flags = ["--model", smollm2, "--context", 256, "--threads", 1, *JSON]
    assert "applications:" in booster("cluster", "export", *flags).stdout.splitlines()
    with Server(*flags, command=("cluster", "--port", "0")) as server:
        assert server.call("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1})[0] == 200
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert with_words(server.log, "Listening on")
