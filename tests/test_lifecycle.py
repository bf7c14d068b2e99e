"""Stored models load when they are asked for, and make room for each other."""

import asyncio
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import psutil
import pytest

from booster_cmd_models.pull import pull
from booster_core import (
    DeadlineExceeded,
    GenerateRequest,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    LocalEngine,
    ModelNotFound,
    ModelSettings,
    Sampling,
    SyncEngine,
    Unavailable,
)
from booster_core._engine import memory_budget
from booster_core._models.store import Store
from support.core import open_store
from support.server import Server, booster, wait_until
from support.tiny_models import write_tiny_model

ONE_MB, TWO_MB = 300, 450  # a tiny model's worker is reckoned at about 170
QUICK = {"backend": "llamacpp", "threads": 1, "prefix_disk_mb": 0}
ENDLESS = Sampling(logit_bias={100: 100})


@pytest.fixture(autouse=True)
def _stored(tmp_path, _own_home):
    for number, name in enumerate("abc"):
        path = write_tiny_model(tmp_path / f"{name}.gguf", context=4096 + number)
        pull(str(path), open_store(), name=name)


def ask(model, **more):
    return GenerateRequest(
        **{"model": model, "prompt": "x", "max_tokens": 2, "sampling": ENDLESS} | more
    )


def run(test, *models, defaults=(), **options):
    async def within():
        async with LocalEngine(*models, defaults=QUICK | dict(defaults), **options) as engine:
            await test(engine)

    asyncio.run(within())


async def loaded(engine):
    return sorted(info.name for info in await engine.models() if info.loaded)


@asynccontextmanager
async def answering(engine, name):
    """The model's process stands still in the block, with an answer to write."""
    before = set(psutil.Process().children())
    await engine.load(name)
    (worker,) = set(psutil.Process().children()) - before
    worker.suspend()
    try:
        answer = asyncio.create_task(engine.answer(ask(name)))
        await asyncio.sleep(0)
        yield answer
    finally:
        worker.resume()


async def until_one_is_leaving(engine):
    while not any(pod.is_being_evicted for pod in engine._manager.pods.values()):
        await asyncio.sleep(0.01)


def loads(caplog):
    return [message.split()[0] for message in caplog.messages if " is loaded" in message]


def test_a_model_loads_once_however_many_ask(caplog):
    async def test(engine):
        assert await loaded(engine) == []
        assert (await engine.describe("b")).info.context == 4097
        answers = await asyncio.gather(
            *(engine.answer(ask(name)) for name in ["b", "B:latest"] * 5)
        )
        assert {answer.model for answer in answers} == {"b"}
        assert await loaded(engine) == loads(caplog) == ["b"]

    caplog.set_level(logging.INFO, "booster_core")
    run(test)


def test_an_idle_model_unloads_and_its_process_ends():
    async def test(engine):
        before = set(psutil.Process().children())
        assert (await engine.load("a", keep_alive_s=-1)).loaded.expires is None
        (worker,) = set(psutil.Process().children()) - before
        assert (await engine.load("a", keep_alive_s=90)).loaded.expires == pytest.approx(
            time.time() + 90, abs=30
        )
        await engine.answer(ask("a", keep_alive_s=0.05))
        await asyncio.to_thread(wait_until, lambda: not worker.is_running())
        assert await loaded(engine) == []
        assert (await engine.load("a")).loaded.expires == pytest.approx(time.time() + 300, abs=30)

    run(test)


def test_a_model_that_was_given_stays_unless_it_is_stopped():
    async def test(engine):
        assert (await engine.model()).loaded.expires is None
        await engine.unload()
        assert await loaded(engine) == []
        assert (await engine.answer(ask(None))).model == "a"

    run(test, "a", keep_alive_s=0)


def test_unloading_waits_for_an_answer():
    async def test(engine):
        async with answering(engine, "a") as answer:
            await engine.unload("a")
            assert await loaded(engine) == ["a"]
        assert (await answer).usage.output_tokens == 2
        assert await loaded(engine) == []

    run(test)


def test_the_least_recently_used_makes_room():
    async def test(engine):
        for name in "abac":
            await engine.answer(ask(name))
        assert await loaded(engine) == ["a", "c"]

    run(test, memory_mb=TWO_MB, defaults={"cache_tokens": 256})


def test_the_machines_own_memory_is_the_budget_by_default(monkeypatch):
    async def test(engine):
        await engine.load("a")
        (first,) = engine._manager.pods.values()
        monkeypatch.setattr(
            memory_budget, "free_memory_bytes", lambda: 1 if first.loaded else 1 << 32
        )
        await engine.load("b")
        assert await loaded(engine) == ["b"]

    run(test)


def test_a_model_that_is_answering_is_waited_for_but_takes_no_more_work(caplog):
    async def test(engine):
        async with answering(engine, "a") as first:
            other = asyncio.create_task(engine.answer(ask("b")))
            await until_one_is_leaving(engine)
            again = asyncio.create_task(engine.answer(ask("a")))
            with pytest.raises(DeadlineExceeded):
                await engine.answer(ask("c", deadline=time.time() + 0.1))
            assert await loaded(engine) == ["a"]
        await asyncio.gather(first, other, again)
        assert loads(caplog) == ["a", "b", "a"]

    caplog.set_level(logging.INFO, "booster_core")
    run(test, memory_mb=ONE_MB)


def test_a_model_stays_if_the_one_that_wanted_its_room_is_given_up(caplog):
    async def test(engine):
        async with answering(engine, "a") as first:
            other = asyncio.create_task(engine.answer(ask("b")))
            await until_one_is_leaving(engine)
            other.cancel()
            await engine.load("a")
        await first
        assert loads(caplog) == ["a"]

    caplog.set_level(logging.INFO, "booster_core")
    run(test, memory_mb=ONE_MB)


def test_a_load_outlives_a_caller_who_gives_up_while_its_worker_starts():
    async def test(engine):
        before = set(psutil.Process().children())
        call = asyncio.create_task(engine.load("a"))
        async with asyncio.timeout(20):
            while set(psutil.Process().children()) <= before:
                await asyncio.sleep(0.01)
            call.cancel()
            while not await loaded(engine):
                await asyncio.sleep(0.01)

    run(test)


def test_a_slow_reader_does_not_keep_a_model_loaded():
    async def test(engine):
        async with aclosing(engine.generate(ask("a"))) as events:
            await anext(events)
            await engine.answer(ask("b"))
            assert [event async for event in events][-1].usage.output_tokens == 2

    run(test, memory_mb=ONE_MB)


def test_closing_ends_those_who_wait_for_a_load():
    async def test(engine):
        waiting = [asyncio.create_task(engine.answer(ask(name))) for name in "ab"]
        await asyncio.sleep(0.05)
        await engine.close()
        assert {type(e) for e in await asyncio.gather(*waiting, return_exceptions=True)} == {
            Unavailable
        }

    run(test)


def test_a_model_past_the_budget_is_refused_and_unloads_nothing():
    async def test(engine):
        await engine.load("a")
        with pytest.raises(InvalidSettings, match=r"big needs about \d+ MB, .* raise --memory-mb"):
            await engine.load("big", context=2**20)
        assert await loaded(engine) == ["a"]

    big = write_tiny_model(open_store().root / "big.gguf", context=2**20)
    pull(str(big), open_store(), name="big")
    run(test, memory_mb=ONE_MB)


def test_a_context_past_the_machines_memory_is_refused_and_unloads_nothing():
    async def test(engine):
        await engine.load("huge")
        with pytest.raises(InvalidSettings, match="can be freed; ask for a smaller one"):
            await engine.load("huge", context=2**30)
        assert await loaded(engine) == ["huge"]

    huge = write_tiny_model(open_store().root / "huge.gguf", context=2**30)
    pull(str(huge), open_store(), name="huge")
    run(test)


def test_a_damaged_model_fails_its_own_requests_only():
    async def test(engine):
        bad, good = await asyncio.gather(
            *map(engine.answer, map(ask, "ab")), return_exceptions=True
        )
        assert isinstance(bad, InvalidModel)
        assert good.model == "b"
        assert {info.name for info in await engine.models()} == {"b", "c"}

    open_store().find("a").path.write_bytes(b"GGUF")
    run(test)


def test_a_request_cannot_name_a_file(tmp_path):
    with SyncEngine() as engine, pytest.raises(ModelNotFound, match="not found; name one of these"):
        engine.answer(ask(str(tmp_path / "a.gguf")))


def test_a_context_is_honoured_and_reloads_only_if_it_must(caplog):
    async def test(engine):
        assert (await engine.load("a", keep_alive_s=-1)).loaded.longest_context == 800
        for context, tokens in ((None, 100), (20, 20), (700, 700)):
            usage = (await engine.answer(ask("a", context=context, max_tokens=None))).usage
            assert usage.prompt_tokens + usage.output_tokens == tokens
        assert loads(caplog) == ["a"]
        await engine.answer(ask("a", context=10**6, prompt="x" * 2000))
        assert (await engine.model("a")).loaded.longest_context == 4096
        assert loads(caplog) == ["a", "a"]
        assert (await engine.model("a")).loaded.expires is None

    caplog.set_level(logging.INFO, "booster_core")
    run(test, defaults={"context": 100})


SLOW = {"backend": "slow", "sequences": 4}


@pytest.fixture
def roomy(faults, tmp_path):
    """A model on the slow backend, whose cache is the least that its load asks for."""
    path = write_tiny_model(tmp_path / "roomy.gguf", context=50_000)
    return ModelSettings(model=path, context=4000, **SLOW)


@asynccontextmanager
async def endless_answer(engine):
    async with aclosing(engine.generate(GenerateRequest(prompt="a"))) as events:
        await anext(events)
        yield events


async def until_waiting(engine, count):
    async with asyncio.timeout(20):
        while (await engine.stats())[0].waiting != count:
            await asyncio.sleep(0.01)


def short(**more):
    return GenerateRequest(prompt="b", max_tokens=2, **more)


def test_a_larger_context_loads_beside_the_answers_that_are_running(roomy, tmp_path):
    async def test(engine):
        (pod,) = engine._manager.pods.values()
        old = psutil.Process(pod.worker.pid)
        larger = (await engine.model()).loaded.longest_context + 1
        async with endless_answer(engine) as running, asyncio.timeout(30):
            (hold := tmp_path / "roomy.hold").touch()
            large = asyncio.create_task(engine.answer(short(context=larger)))
            await asyncio.to_thread(wait_until, hold.with_suffix(".held").exists, 20)
            await until_waiting(engine, 1)
            await engine.answer(short())
            hold.unlink()
            await large
            assert (await engine.model()).loaded.longest_context >= larger
            assert (await engine.stats())[0].running == 1
            for _ in range(50):
                await anext(running)
        await asyncio.to_thread(wait_until, lambda: not old.is_running(), 20)

    run(test, roomy)


def test_without_memory_for_both_the_reload_waits_only_for_two_rounds_of_answers(roomy):
    async def test(engine):
        larger = (await engine.model()).loaded.longest_context + 1
        async with AsyncExitStack() as second, asyncio.timeout(30):
            async with endless_answer(engine):
                large = asyncio.create_task(engine.answer(short(context=larger)))
                await until_waiting(engine, 1)
                await asyncio.sleep(0.3)
                await second.enter_async_context(endless_answer(engine))
            await until_one_is_leaving(engine)
            late = asyncio.create_task(engine.answer(short()))
            await until_waiting(engine, 2)
        await asyncio.gather(large, late)

    run(test, roomy, memory_mb=ONE_MB)


def test_listing_the_store_does_not_hold_up_the_event_loop(monkeypatch):
    async def test(engine):
        listing, real = threading.Event(), Store.list
        loop_has_run = threading.Event()

        def slow_list(store):
            listing.set()
            assert loop_has_run.wait(5)
            return real(store)

        monkeypatch.setattr(Store, "list", slow_list)
        callers = asyncio.gather(engine.models(), engine.model("b"), engine.stats())
        await asyncio.to_thread(listing.wait)
        loop_has_run.set()
        assert len((await callers)[0]) == 3

    run(test)


def test_a_context_past_a_cache_that_was_set_is_refused():
    with (
        SyncEngine(defaults={"cache_tokens": 256}) as engine,
        pytest.raises(InvalidRequest, match="raise --cache-tokens"),
    ):
        engine.answer(ask("a", context=257))


def test_a_removed_model_unloads_and_a_replaced_one_is_loaded_anew():
    async def test(engine):
        await engine.load("b")
        await engine.library.remove("b")
        async for _ in engine.library.create("a", base="c"):
            pass
        assert await engine.stats() == []
        assert (await engine.load()).context == 4098

    run(test, "a")


def test_a_removed_models_pod_is_forgotten_unless_a_call_had_chosen_it():
    async def test(engine):
        def pods():
            return sorted(pod.model_name for pod in engine._manager.pods.values())

        async for _ in engine.library.create("twin", base="b"):
            pass
        await engine.fit("a")
        client, request = await engine._route(ask("twin"))
        assert pods() == ["a", "twin"]
        await engine.library.remove("twin")
        assert pods() == ["a"]
        async with client.lease(request):
            assert [pod.model for pod in await engine.stats()] == ["twin"]

    run(test)


def test_names_that_share_a_process_come_and_go_on_their_own():
    async def test(engine):
        async for _ in engine.library.create("twin", base="a"):
            pass
        await engine.unload("twin")
        await engine.answer(ask("twin", keep_alive_s=5))
        assert (await loaded(engine), len(await engine.stats())) == (["a", "twin"], 1)
        assert (await engine.model("a")).loaded.expires is None
        await engine.unload("twin")
        assert await loaded(engine) == ["a"]

    run(test, ModelSettings(model="a", **QUICK))


def test_a_new_model_changes_neither_the_default_nor_a_given_name(tmp_path):
    async def test(engine):
        default = (await engine.model()).name
        async for _ in engine.library.create("0", base="a"):
            pass
        assert (await engine.model()).name == default

    async def taken(engine):
        with pytest.raises(InvalidRequest, match="started with"):
            await anext(engine.library.create("A:latest", base="b"))
        with pytest.raises(ModelNotFound):
            await anext(engine.library.create("d", base="unknown"))
        assert [info.name for info in await engine.models()].count("a") == 1

    run(test)
    run(taken, ModelSettings(model=tmp_path / "a.gguf", aliases=["*"], **QUICK))


def test_a_large_cache_leaves_room_for_the_next_model(smollm2):
    async def test(engine):
        await engine.load("real")
        await engine.load("a")
        assert await loaded(engine) == ["a", "real"]
        assert (await engine.model("real")).loaded.context >= 4096

    pull(str(smollm2), open_store(), name="real")
    run(test, memory_mb=760)


def test_two_models_share_room_for_one_through_the_requests_of_four_clients(long):
    turns = 25 if long else 6

    def client(number):
        bodies = (
            {"model": "ab"[(number + turn) % 2], "prompt": "x", "max_tokens": 4}
            for turn in range(turns)
        )
        answers = [(body, *server.call("POST", "/v1/completions", body)) for body in bodies]
        assert len(server.call("GET", "/loaded")[1]["models"]) <= 1
        return [(status, answer.get("model") == body["model"]) for body, status, answer in answers]

    flags = ["--memory-mb", ONE_MB, "--backend", "llamacpp", "--threads", 1]
    with Server(*flags) as server, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(client, range(4))) == [[(200, True)] * turns] * 4


def test_ps_and_stop_and_jobs_work_on_a_server_that_starts_empty():
    with Server("--keep-alive", "2H", "--context", "8K") as server:
        assert "Loaded when asked for: " in server.log
        assert "No model is loaded" in booster("ps", "--port", server.port).stderr
        job = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
        body = {"id": job, "model": "c", "prompt": "x", "max_tokens": 2}
        assert server.call("POST", "/jobs", body)[0] == 200
        wait_until(lambda: server.call("GET", f"/jobs/{job}")[1]["status"] == "finished")
        row = booster("ps", "--port", server.port).stdout.splitlines()[1]
        assert row.startswith("c ")
        assert " 4098 " in row
        assert row.endswith("in 120 min")
        assert "was not found" in booster("stop", "d", "--port", server.port).stderr
        assert booster("stop", "c", "--port", server.port).stdout == "c is unloaded\n"
        assert json.loads(booster("ps", "--json", "--port", server.port).stdout) == []
    assert "no Booster server answers" in booster("ps", "--port", server.port).stderr
