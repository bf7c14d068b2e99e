"""Hang-ups, crashes and deadlines, on a fake backend that never ends an answer by itself."""

import json
import re
import signal
import time
from contextlib import closing

import psutil
import pytest

from booster_core import (
    BoosterError,
    DeadlineExceeded,
    GenerateRequest,
    InvalidRequest,
    ModelSettings,
    Sampling,
    SyncEngine,
    Unavailable,
)
from booster_core._system.resources import usable_cores
from support.server import Server, is_gone, wait_until

SHORT = GenerateRequest(prompt="a", max_tokens=3)


@pytest.fixture
def engine(faults, tiny):
    with SyncEngine(ModelSettings(model=tiny, backend="slow")) as engine:
        yield engine


@pytest.fixture
def slow_server(faults, tiny):
    with Server("--model", tiny, "--backend", "slow", "--sequences", 1) as server:
        yield server


def test_closing_the_events_stops_the_work(engine):
    with closing(engine.generate(GenerateRequest(prompt="a", n=40))) as events:
        next(events)
        assert engine.stats()[0].waiting == 24
    wait_until(lambda: engine.stats()[0].running + engine.stats()[0].waiting == 0, 10)


def test_a_deadline_ends_the_work(engine):
    with pytest.raises(DeadlineExceeded):
        engine.answer(GenerateRequest(prompt="a", deadline=time.time() + 0.2))
    wait_until(lambda: engine.stats()[0].running == 0, 10)


def test_a_native_abort_is_an_error_and_then_a_restart(engine):
    with pytest.raises(Unavailable, match=r"ended unexpectedly \(Abort"):
        engine.answer(GenerateRequest(prompt="!"))
    assert len(engine.answer(SHORT).text) == 3


def test_a_pod_that_cannot_restart_is_passed_over(faults, tiny, tmp_path):
    (path := tmp_path / "m.gguf").write_bytes(tiny.read_bytes())
    with SyncEngine(
        *(ModelSettings(model=path, backend="slow", pod=pod) for pod in "ab")
    ) as engine:
        path.unlink()
        for problem in ("ended unexpectedly", "could not be restarted"):
            with pytest.raises(Unavailable, match=problem):
                engine.answer(GenerateRequest(prompt="!", model="a"))
        assert len(engine.answer(SHORT).text) == 3


@pytest.mark.parametrize("pods", [1, 2])
def test_workers_stop_spinning_when_they_must_share_cores(tiny, pods, monkeypatch, capfd):
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")  # OpenMP prints its settings as it loads
    settings = ModelSettings(model=tiny, backend="llamacpp", threads=usable_cores())
    with SyncEngine(*[settings] * pods):
        pass
    counts = re.findall(r"GOMP_SPINCOUNT = '(\d+)'", capfd.readouterr().err)
    assert [count == "300" for count in counts] == [pods > 1] * pods


def test_a_faulty_sampler_costs_only_its_own_request(engine):
    with closing(engine.generate(GenerateRequest(prompt="b", max_tokens=50))) as other:
        next(other)
        with pytest.raises(BoosterError, match="chose 1000000"):
            engine.answer(GenerateRequest(prompt="a", sampling=Sampling(sampler="broken")))
        assert list(other)[-1].usage.output_tokens == 50


def test_a_setting_that_the_sampler_lacks_is_refused_unless_it_is_off(engine):
    with pytest.raises(InvalidRequest, match="'broken' has no top_k"):
        engine.answer(GenerateRequest(prompt="a", sampling=Sampling(sampler="broken", top_k=5)))
    off = Sampling(sampler="broken", top_k=0, presence_penalty=0)
    assert engine.answer(GenerateRequest(prompt="a", max_tokens=1, sampling=off)).text


def test_leaving_the_block_ends_the_worker(faults, tiny):
    before = set(psutil.Process().children())
    with SyncEngine(ModelSettings(model=tiny, backend="slow")):
        (worker,) = set(psutil.Process().children()) - before
    assert not worker.is_running()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_frees_its_slot(slow_server, stream):
    with closing(slow_server.send("POST", "/v1/completions", {"prompt": "a", "stream": stream})):
        wait_until(lambda: slow_server.stats()["running"] == 1)
    wait_until(lambda: slow_server.stats()["running"] == 0, 10)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_while_queued_leaves_the_queue(slow_server, stream):
    with closing(slow_server.send("POST", "/v1/completions", {"prompt": "a"})):
        wait_until(lambda: slow_server.stats()["running"] == 1)
        with closing(
            slow_server.send("POST", "/v1/completions", {"prompt": ["b", "c"], "stream": stream})
        ):
            wait_until(lambda: slow_server.stats()["waiting"] == 2)
        wait_until(lambda: slow_server.stats()["waiting"] == 0, 10)


def test_a_worker_killed_midway_ends_the_stream_with_an_error(slow_server):
    with closing(
        slow_server.send("POST", "/v1/completions", {"prompt": "a", "stream": True})
    ) as connection:
        response = connection.getresponse()
        psutil.Process(slow_server.process.pid).children()[0].kill()
        last = response.read().strip().rpartition(b"data: ")[2]
    assert "ended unexpectedly" in json.loads(last)["error"]["message"]
    assert slow_server.call("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1})[0] == 200


@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGTERM, 0),
        pytest.param(signal.SIGINT, 0, marks=pytest.mark.long),
        (signal.SIGKILL, -9),
    ],
)
def test_no_worker_outlives_its_server(slow_server, number, status):
    (worker,) = psutil.Process(slow_server.process.pid).children()
    with closing(slow_server.send("POST", "/v1/completions", {"prompt": "a", "stream": True})):
        wait_until(lambda: slow_server.stats()["running"] == 1)
        slow_server.process.send_signal(number)
        assert slow_server.process.wait(30) == status
    wait_until(lambda: is_gone(worker), 10)


def test_streams_go_on_while_a_large_prompt_is_tokenized(slow_server, tmp_path):
    """The fake tokenizer holds a large prompt until the file that it names exists."""
    gate = tmp_path / "gate"
    large = {"prompt": f"wait for {gate} {'a ' * 250_000}"}
    with closing(slow_server.send("POST", "/v1/completions", large)) as connection:
        wait_until(gate.with_suffix(".reached").exists)
        assert (
            slow_server.call("POST", "/v1/completions", {"prompt": "a", "max_tokens": 20})[0] == 200
        )
        gate.touch()
        assert connection.getresponse().status == 400
