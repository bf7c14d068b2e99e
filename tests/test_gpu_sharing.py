"""Models make room for each other on GPUs. Of a fake GPU of 800 MB, one model takes about 660."""

import asyncio
from contextlib import aclosing

import psutil
import pytest

from booster_core import GenerateRequest, LocalEngine, ModelSettings
from support import gpu_plugin
from support.tiny_models import write_tiny_model

ALL_LAYERS = "3 of 3 layers"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(test, *models, gpus_mb=(800,), **options):
        async def within():
            before = set(psutil.Process().children())
            async with asyncio.timeout(60), LocalEngine(*models, **options) as engine:
                await test(engine)
            assert set(psutil.Process().children()) <= before

        gpu_plugin.install(tmp_path, monkeypatch, gpus_mb=gpus_mb)
        asyncio.run(within())

    return run


@pytest.fixture
def model(tmp_path):
    def model(name, fault=None, experts=0, **settings):
        if fault:
            (tmp_path / f"{name}.fault").write_text(fault)
        usual = {"backend": "gpu", "cache_tokens": 1024, "threads": 1, "prefix_disk_mb": 0}
        path = write_tiny_model(tmp_path / f"{name}.gguf", context=4096, experts=experts)
        return ModelSettings(model=path, **usual | settings)

    return model


async def devices(engine):
    return {info.name: info.loaded.device for info in await engine.models() if info.loaded}


def loaded_are(**expected):
    async def test(engine):
        assert await devices(engine) == expected

    return test


def test_models_that_fit_a_gpu_together_both_stay(run, model):
    run(loaded_are(a=ALL_LAYERS, b=ALL_LAYERS), model("a"), model("b"), gpus_mb=[1500])


def test_an_idle_model_leaves_the_gpu_so_that_a_new_one_gets_more_layers(run, model):
    run(loaded_are(b=ALL_LAYERS), model("a"), model("b"), gpus_mb=[1200])


@pytest.mark.long
def test_an_idle_model_leaves_the_gpu_so_that_a_new_one_gets_more_experts(run, model):
    run(loaded_are(b=ALL_LAYERS), model("a"), model("b", experts=32), gpus_mb=[1370])


@pytest.mark.long
def test_freed_memory_counts_only_on_the_gpu_that_had_it(run, model):
    run(loaded_are(b=ALL_LAYERS), model("a"), model("b", cache_tokens=2048), gpus_mb=[800, 800])


@pytest.mark.parametrize("fault", ["fail unless alone", "abort when full"])
def test_a_load_fails_until_an_idle_model_has_left_the_gpu(run, model, fault):
    run(loaded_are(b=ALL_LAYERS), model("a"), model("b", fault), gpus_mb=[1500])


def test_a_busy_model_stays_on_the_gpu(run, model):
    async def test(engine):
        async with aclosing(engine.generate(GenerateRequest(model="b", prompt="a"))) as events:
            await anext(events)
            (worker,) = (pod.worker for pod in engine._manager.pods.values() if pod.worker)
            psutil.Process(worker.pid).suspend()
            try:
                await engine.load("a")
            finally:
                psutil.Process(worker.pid).resume()
            assert await devices(engine) == {"a": "0 of 3 layers", "b": ALL_LAYERS}

    run(test, model("a"), model("b"))


@pytest.mark.parametrize("fault", [None, "abort when full"])
@pytest.mark.long
def test_a_reload_waits_for_the_old_worker_and_gets_its_gpu_memory(run, model, tmp_path, fault):
    async def test(engine):
        (pod,) = engine._manager.pods.values()
        old = pod.worker
        async with aclosing(engine.generate(GenerateRequest(prompt="a", max_tokens=200))) as events:
            await anext(events)
            write_tiny_model(tmp_path / "new.gguf").replace(tmp_path / "a.gguf")
            assert (await engine.load()).loaded.device == ALL_LAYERS
            assert not old.alive
            assert [event async for event in events][-1].reason == "length"

    run(test, model("a", fault))


@pytest.mark.long
def test_a_worker_that_is_still_exiting_costs_the_next_no_layers(run, model):
    async def test(engine):
        (pod,) = engine._manager.pods.values()
        old = psutil.Process(pod.worker.pid)
        old.suspend()
        asyncio.get_running_loop().call_later(2, old.resume)
        pod.stop()
        assert (await engine.load()).loaded.device == ALL_LAYERS

    run(test, model("a"))


@pytest.mark.long
def test_room_is_made_for_a_fallback_from_the_gpu_to_the_cpu(run, model):
    async def test(engine):
        assert await devices(engine) == {"b": "CPU"}
        reason = (await engine.model("b")).loaded.reason
        assert reason.startswith("not gpu (its kernels are missing)")
        assert "from disk" not in reason

    on_cpu = model("a", gpus=[0], cache_tokens=256)
    run(test, on_cpu, model("b", "refuse", backend=None), memory_mb=600)
