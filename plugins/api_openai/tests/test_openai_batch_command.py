"""`booster batch` as a process: killed, interrupted, run twice, and on real models."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from support.plugins import install_plugin
from support.server import BOOSTER, booster, wait_until
from support.tiny_models import write_tiny_model

RESULTS = Path("in.results.jsonl")
COUNT = 40


def write_input(*requests):
    lines = [
        json.dumps({"custom_id": str(n), "method": "POST", "url": f"/v1/{path}", "body": body})
        for n, (path, body) in enumerate(requests)
    ]
    Path("in.jsonl").write_text("\n".join(lines))


def bodies():
    results = [json.loads(line) for line in RESULTS.read_text().splitlines()]
    results.sort(key=lambda result: int(result["custom_id"]))
    return [(int(result["custom_id"]), result["response"]["body"]) for result in results]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The arguments that run COUNT short completions on the fake backend."""
    install_plugin(tmp_path, monkeypatch, "faults", module="support.fault_plugin")
    model = write_tiny_model(tmp_path / "tiny.gguf")
    write_input(*[("completions", {"prompt": str(n), "max_tokens": 8}) for n in range(COUNT)])
    return ["batch", "in.jsonl", "--model", str(model), "--backend", "slow", "--sequences", "2"]


@contextmanager
def midway(command):
    """A run that has written some results, and is slowed down to a step a second."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*BOOSTER, *command], **pipes) as process:
        try:
            wait_until(lambda: process.poll() or (RESULTS.exists() and RESULTS.read_text()), 60)
            Path("tiny.brake").touch()
            yield process
        finally:
            process.kill()
            Path("tiny.brake").unlink(missing_ok=True)


def test_a_run_excludes_a_second_and_resumes_after_a_kill(command):
    with midway(command) as first:
        assert not psutil.Process(first.pid).net_connections("inet")
        second = booster(*command)
    assert (second.returncode, "another `booster batch` is writing" in second.stderr) == (1, True)
    kept = RESULTS.read_text()
    assert 0 < len(bodies()) < COUNT
    RESULTS.write_text(kept + kept[:70])
    third = booster(*command)
    assert (third.returncode, "\x1b" in third.stderr) == (0, False)
    assert f"Answered 40 of 40 lines, {len(kept.splitlines())} of them earlier" in third.stdout
    assert RESULTS.read_text().startswith(kept)
    assert [number for number, _ in bodies()] == list(range(COUNT))


@pytest.mark.long
def test_ctrl_c_says_what_is_left(command):
    with midway(command) as process:
        process.send_signal(signal.SIGINT)
        shown = process.communicate(timeout=60)[0]
    assert (process.returncode, "Traceback" in shown, "failed:" in shown) == (130, False, False)
    assert f"{COUNT - len(bodies())} left. Run the same command" in shown


@pytest.mark.long
def test_a_prompt_that_aborts_the_worker_fails_alone(command):
    write_input(*[("completions", {"prompt": text, "max_tokens": 50}) for text in "a!b"])
    ended = booster(*command)
    assert (ended.returncode, [number for number, _ in bodies()]) == (3, [0, 2])
    assert "line 2: " in ended.stderr


@pytest.mark.long
def test_memory_does_not_grow_with_the_file(command):
    def peak_bytes(count):
        body = {"prompt": "a" * 1_000_000, "temperature": 9}  # it is read whole, and then refused
        write_input(*[("completions", body)] * count)
        peak = 0
        with psutil.Popen([*BOOSTER, *command], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        assert len(Path("in.results.errors.jsonl").read_text().splitlines()) == count
        return peak

    assert peak_bytes(300) < peak_bytes(20) + 50e6


@pytest.mark.long
def test_a_terminal_gets_a_bar_and_no_escape_codes_from_the_file(command, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    hostile = {"prompt": "a", "logit_bias": {"\x1b]0;title\x07": 1}}
    write_input(("completions", hostile), ("completions", {"prompt": "a", "max_tokens": 2}))
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*BOOSTER, *command], stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # Linux raises when the other end closes
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert (process.returncode, b"2/2" in shown, b"lines done" in shown) == (3, True, False)
    assert (b"title" in shown, b"\x1b]0;" in shown) == (True, False)


@pytest.mark.long
def test_each_url_answers_in_the_sdks_type_and_as_the_server_does(
    server, smollm2, minilm, reranker, specialists_home, strictly, monkeypatch
):
    monkeypatch.setenv("BOOSTER_HOME", str(specialists_home))
    question = "What is the capital of France?"
    greedy = {"model": "gpt-4o-mini", "temperature": 0}
    chat = greedy | {"messages": [{"role": "user", "content": question}], "max_tokens": 7}
    write_input(
        ("chat/completions", chat),
        ("embeddings", {"model": "minilm", "input": ["A cat", "A dog"]}),
        ("completions", greedy | {"prompt": "The capital of France is", "max_tokens": 1}),
        ("responses", greedy | {"input": question, "max_output_tokens": 16, "store": True}),
        ("rerank", {"query": "What purrs?", "documents": ["Dogs bark.", "Cats purr."]}),
    )

    def stored_responses():  # other tests' servers share this home
        return {path: path.read_bytes() for path in specialists_home.glob("responses-*")}

    before = stored_responses()
    ended = booster("batch", "in.jsonl", "--model", smollm2, "--silent")
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")
    chatted, embedded, completed, responded, ranked = (body for _, body in bodies())
    served = server.call("POST", "/v1/chat/completions", chat | {"model": "smollm2"})[1]
    assert ChatCompletion.model_validate(chatted).choices[0].message.content.endswith("Paris.")
    assert chatted["choices"] == served["choices"]
    assert len(strictly(CreateEmbeddingResponse, embedded).data) == 2
    assert Completion.model_validate(completed).choices[0].text == " Paris"
    assert "Paris" in Response.model_validate(responded).output_text
    assert ranked["results"][0]["index"] == 1
    assert stored_responses() == before


@pytest.mark.long
def test_the_docs_example_runs(smollm2):
    page = (Path(__file__).parents[3] / "docs/batch.md").read_text()
    Path("questions.jsonl").write_text(re.search(r"(?s)```json\n(.*?)```", page)[1])
    arguments = re.search("(?m)^booster (batch .*)", page)[1].split()
    assert booster(*arguments[:-1], smollm2).returncode == 0
    assert "Paris" in Path("questions.results.jsonl").read_text()
