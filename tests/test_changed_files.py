"""A model's file changes while it is served."""

import asyncio
import os
import shutil
from contextlib import aclosing

import pytest

from booster_core import (
    BoosterError,
    GenerateRequest,
    LocalEngine,
    ModelSettings,
    Sampling,
    Unavailable,
)
from support.tiny_models import write_tiny_model

GREEDY = GenerateRequest(prompt="Hello", max_tokens=12, sampling=Sampling(temperature=0))


def on_engine(path, test, backend="llamacpp"):
    async def run():
        settings = ModelSettings(model=path, backend=backend, threads=1)
        async with LocalEngine(settings) as engine, asyncio.timeout(60):
            return await test(engine)

    return asyncio.run(run())


async def tokens(engine):
    request = GREEDY.model_copy(update={"return_tokens": True})
    return [event async for event in engine.generate(request)][-1].tokens


@pytest.fixture
def served(tiny, tmp_path):
    return shutil.copy(tiny, tmp_path / "served.gguf")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A model of another family and context, and what it answers."""
    path = write_tiny_model(tmp_path_factory.mktemp("other") / "o.gguf", "gemma2", context=777)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOOSTER_HOME", str(path.parent))
        return path, on_engine(path, tokens)


def move(source, target):
    shutil.copy(source, target.with_suffix(".new")).replace(target)


@pytest.mark.parametrize("replace", [shutil.copy, move], ids=["cp", "mv"])
def test_answers_and_listings_follow_the_new_file(served, other, replace):
    async def test(engine):
        before = await engine.model()
        assert await tokens(engine) != other[1]
        replace(other[0], served)
        (listed,) = await engine.models()
        assert (listed.architecture, listed.context) == ("gemma2", 777)
        assert (listed.size_bytes, listed.name) == (served.stat().st_size, before.name)
        assert listed.digest != before.digest
        assert await tokens(engine) == other[1]

    on_engine(served, test)


def test_other_weights_of_the_same_size_and_time_are_noticed(served):
    async def test(engine):
        before, status, data = await tokens(engine), served.stat(), served.read_bytes()
        with served.open("r+b") as file:
            file.seek(-len(data) // 8 // 4 * 4, os.SEEK_END)
            file.write(bytes(len(data) // 8 // 4 * 4))
        os.utime(served, ns=(status.st_atime_ns, status.st_mtime_ns))
        pid = next(iter(engine._manager.pods.values())).worker.pid
        assert await tokens(engine) != before
        assert next(iter(engine._manager.pods.values())).worker.pid != pid

    on_engine(served, test)


def test_a_file_that_is_half_copied_is_an_error_until_it_is_whole(served, other):
    async def test(engine):
        data = other[0].read_bytes()
        served.write_bytes(data[: len(data) // 2])
        with pytest.raises(BoosterError, match=r"served\.gguf"):
            await tokens(engine)
        served.write_bytes(data)
        assert await tokens(engine) == other[1]

    on_engine(served, test)


def test_an_answer_under_which_the_file_is_overwritten_fails_with_the_cause(faults, served, other):
    async def test(engine):
        async with aclosing(engine.generate(GenerateRequest(prompt="a"))) as events:
            await anext(events)
            shutil.copy(other[0], served)
            with pytest.raises(Unavailable, match=r"served\.gguf was overwritten.* mv"):
                async for _ in events:
                    pass

    on_engine(served, test, "slow")


@pytest.mark.parametrize("change", ["mv", "rm", "ln", "chmod"])
def test_an_answer_goes_on_if_its_own_bytes_stay(faults, served, other, change):
    async def test(engine):
        async with aclosing(engine.generate(GenerateRequest(prompt="a", max_tokens=40))) as events:
            await anext(events)
            {
                "mv": lambda: move(other[0], served),
                "rm": served.unlink,
                "ln": lambda: served.with_suffix(".link").hardlink_to(served),
                "chmod": lambda: served.chmod(0o400),
            }[change]()
            await engine.answer(GREEDY)
            assert [event async for event in events][-1].usage.output_tokens == 40
        assert (await engine.stats())[0].restarts == 0

    on_engine(served, test, "slow")
