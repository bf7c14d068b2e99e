"""Workers that die or hang, and servers that start and stop, on the slow fake backend."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import aclosing, closing

import psutil
import pytest

from booster_core import GenerateRequest, LocalEngine, ModelSettings, Unavailable
from booster_core._engine import worker_process as process
from booster_core._engine.pod import Recovery
from booster_core._engine.worker_process import _cpu_times
from support.server import Server, is_gone, wait_until

SHORT = GenerateRequest(prompt="a", max_tokens=3)
ENDLESS = {"prompt": "a", "stream": True}


@pytest.fixture
def model(faults, tiny, tmp_path):
    (path := tmp_path / "m.gguf").write_bytes(tiny.read_bytes())
    return path


def on_engine(model, test, **settings):
    async def run():
        pod = ModelSettings(model=model, backend="slow", sequences=1, **settings)
        before = set(psutil.Process().children())
        async with LocalEngine(pod) as engine:
            (worker,) = set(psutil.Process().children()) - before
            await test(engine, worker)

    asyncio.run(run())


async def stats_when(engine, condition):
    async with asyncio.timeout(100):
        while not condition(stats := (await engine.stats())[0]):
            await asyncio.sleep(0.01)
    return stats


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "ended unexpectedly"), (signal.SIGSTOP, "no progress")]
)
def test_only_running_requests_fail_and_the_queue_keeps_its_order(model, number, cause):
    async def test(engine, worker):
        order = []

        async def queued(at):
            await engine.answer(SHORT)
            order.append(at)

        async with aclosing(engine.generate(GenerateRequest(prompt="a"))) as running:
            await anext(running)
            waiting = asyncio.gather(*map(queued, range(6)))
            await stats_when(engine, lambda stats: stats.waiting == 6)
            worker.send_signal(number)
            tokens = asyncio.create_task(engine.tokenize("ab"))
            with pytest.raises(Unavailable, match=cause):
                [event async for event in running]
        await waiting
        assert (order, await tokens) == (list(range(6)), [97, 98])
        assert (await engine.stats())[0].restarts == 1
        assert not worker.is_running()

    on_engine(model, test, hang_s=2)


@pytest.mark.parametrize(
    ("prompt", "cause", "restarts"),
    [
        ("!", "ended unexpectedly", 1),
        ("?", "no progress for 2 s", 1),
        ("abort while preparing", "ended unexpectedly", 3),
        pytest.param("wait for {folder}/never", "no progress for 2 s", 1, marks=pytest.mark.long),
    ],
)
def test_a_fatal_request_fails_alone(model, prompt, cause, restarts):
    async def test(engine, worker):
        fatal = GenerateRequest(prompt=prompt.format(folder=model.parent))
        asked = map(engine.answer, [fatal, SHORT, SHORT])
        error, *answers = await asyncio.gather(*asked, return_exceptions=True)
        assert isinstance(error, Unavailable)
        assert cause in str(error)
        assert [len(answer.text) for answer in answers] == [3, 3]
        assert (await engine.stats())[0].restarts == restarts

    on_engine(model, test, hang_s=2)


def test_a_long_answer_is_no_hang(model):
    async def test(engine, worker):
        answer = await engine.answer(GenerateRequest(prompt="a", max_tokens=500))
        assert answer.usage.output_s > 2
        assert (await engine.stats())[0].restarts == 0

    on_engine(model, test, hang_s=2)


def test_a_load_that_hangs_is_given_up(model):
    model.with_suffix(".hold").write_text("hang")
    with pytest.raises(Unavailable, match="no progress"):
        on_engine(model, None, hang_s=2)


def test_a_launcher_whose_child_works_is_making_progress():
    child = "print(flush=True)\nwhile True: pass"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with psutil.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        seen = set()
        try:
            wait_until(lambda: seen.add(str(_cpu_times(launcher.pid))) or len(seen) > 5, 30)
        finally:
            launcher.children()[0].kill()


def test_closing_kills_a_worker_that_is_stuck_in_its_load(model, monkeypatch):
    monkeypatch.setattr("booster_core._engine.worker_process._EXIT_TIMEOUT_S", 3600)

    async def test(engine, worker):
        model.with_suffix(".hold").touch()
        await engine.unload()
        before = set(psutil.Process().children())
        waiting = asyncio.create_task(engine.answer(SHORT))
        await asyncio.to_thread(wait_until, model.with_suffix(".held").exists)
        (loading,) = set(psutil.Process().children()) - before
        loading.suspend()
        await asyncio.wait_for(engine.close(), 30)
        with pytest.raises(Unavailable, match="was stopped"):
            await waiting
        assert not loading.is_running()

    on_engine(model, test)


def test_restarts_pause_longer_until_a_worker_has_run_for_a_minute():
    now = [0.0]
    recovery, pauses = Recovery(lambda: now[0]), []
    for ran_s in [1] * 9 + [60]:
        recovery.note_start()
        now[0] += ran_s
        recovery.note_death()
        pauses.append(recovery.pause_s)
    assert pauses == [0, 0.25, 0.5, 1, 2, 4, 8, 10, 10, 0]


def test_readiness_follows_a_dead_worker_until_it_is_back_unasked(model):
    with Server("--model", model, "--backend", "slow") as server:
        model.rename(away := model.with_suffix(".away"))
        psutil.Process(server.process.pid).children()[0].kill()
        wait_until(lambda: server.log.count("could not be restarted") >= 2)
        assert server.call("GET", "/health/ready")[0] == 503
        assert server.call("GET", "/health/live")[0] == 200
        away.rename(model)
        wait_until(lambda: server.call("GET", "/health/ready")[0] == 200)
        assert server.stats()["restarts"] == 1


def test_a_frozen_worker_holds_up_no_probe_and_dies_with_its_server(model):
    with Server("--model", model, "--backend", "slow") as server:
        (worker,) = psutil.Process(server.process.pid).children()
        worker.suspend()
        assert server.call("GET", "/health")[0] == 200
        server.process.kill()
        wait_until(lambda: is_gone(worker), 10)


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(process, "_HEARTBEAT_S", process._HEARTBEAT_S / 10)
    monkeypatch.setattr(process, "_FROZEN_S", process._FROZEN_S / 10)


@pytest.mark.long
def test_readiness_follows_a_frozen_worker_long_before_it_is_killed(model):
    with Server("--model", model, "--backend", "slow") as server:
        (worker,) = psutil.Process(server.process.pid).children()
        worker.suspend()
        wait_until(lambda: server.call("GET", "/health/ready")[0] == 503, 60)
        assert server.call("GET", "/health/live")[0] == 200
        assert server.stats()["frozen"]
        worker.resume()
        wait_until(lambda: server.call("GET", "/health/ready")[0] == 200, 60)
        assert server.stats()["restarts"] == 0


@pytest.mark.parametrize(("prompt", "is_frozen"), [("?", True), ("#", False)])
def test_a_step_that_never_ends_is_frozen_unless_it_computes(
    model, quick_heartbeat, prompt, is_frozen
):
    async def test(engine, worker):
        async with aclosing(engine.generate(GenerateRequest(prompt=prompt))) as events:
            await anext(events)
            if is_frozen:
                async with asyncio.timeout(30):
                    while not (await engine.stats())[0].frozen:
                        await asyncio.sleep(0.1)
            else:
                await asyncio.sleep(2)
                assert not (await engine.stats())[0].frozen
            worker.kill()

    on_engine(model, test)


@pytest.mark.parametrize("ending", ["loaded", "stopped"])
def test_while_models_load_it_is_live_and_not_ready_and_requests_wait(model, ending):
    (hold := model.with_suffix(".hold")).touch()
    server = Server("--model", model, "--backend", "slow", "--grpc-port", "off")
    try:
        wait_until(model.with_suffix(".held").exists)
        (listening,) = psutil.Process(server.process.pid).net_connections("tcp")
        server.port = listening.laddr.port
        with closing(
            server.send("POST", "/completions", {"prompt": "a", "max_tokens": 1})
        ) as early:
            paths = ["/health/live", "/health/ready", "/health"]
            assert [server.call("GET", path)[0] for path in paths] == [200, 503, 503]
            hold.unlink() if ending == "loaded" else server.process.terminate()
            assert early.getresponse().status == (200 if ending == "loaded" else 503)
        if ending == "stopped":
            assert server.process.wait(30) == 0
    finally:
        server.__exit__()


def test_sigterm_lets_answers_finish_and_ends_the_rest_clearly(model):
    with (
        Server("--model", model, "--backend", "slow", "--limit", "drain_s=4") as server,
        closing(server.send("POST", "/completions", ENDLESS)) as endless,
        closing(server.send("POST", "/completions", ENDLESS | {"max_tokens": 60})) as short,
    ):
        responses = [connection.getresponse() for connection in (short, endless)]
        server.process.terminate()
        ends = [response.read().strip().rpartition(b"data: ")[2] for response in responses]
        assert server.process.wait(30) == 0
    assert ends[0] == b"[DONE]"
    assert "was stopped" in json.loads(ends[1])["error"]["message"]
