"""The core's side of `register_model_providers`, and that the suite catches a faulty provider."""

import asyncio
import time

import pytest

from booster_core import (
    DeadlineExceeded,
    Finished,
    GenerateRequest,
    LocalEngine,
    ModelProvider,
    ProvidedModel,
    Ranking,
    RerankRequest,
    Started,
    Text,
    Unavailable,
    Usage,
)
from booster_core._engine.providers import ProviderRouter
from booster_core.testing import ModelProviderSuite

USAGE = Usage(prompt_tokens=1, cached_tokens=0, output_tokens=1, queue_s=0, prompt_s=0, output_s=0)
STARTED = Started(model="Far", prompt_tokens=1)
TEXT = Text(choice=0, text="Hi")
FINISHED = Finished(choice=0, reason="stop", usage=USAGE)


class Scripted(ModelProvider):
    """In `script`, an event is yielded, an error is raised, and a number is a pause in seconds."""

    def __init__(self, *script):
        self.script = script

    def models(self):
        ranker = ProvidedModel(name="ranker", context=9, task="rerank")
        return [ProvidedModel(name="Far", context=9), ranker]

    async def generate(self, request):
        for step in self.script:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, int):
                await asyncio.sleep(step)
            else:
                yield step

    async def rerank(self, request):
        return Ranking(model=request.model, scores=(1.0, 0.0), prompt_tokens=2)


def routed(provider, call):
    async def run():
        async with ProviderRouter(LocalEngine(), {"scripted": provider}) as engine:
            return await call(engine)

    return asyncio.run(run())


def test_with_no_local_model_each_task_has_a_provided_default():
    provider = Scripted(STARTED, TEXT, FINISHED)
    assert routed(provider, lambda engine: engine.answer("Hello")).text == "Hi"
    asked = RerankRequest(query="a", documents=["a", "b"])
    assert routed(provider, lambda engine: engine.rerank(asked)).model == "ranker"


def test_a_deadline_ends_a_provider_that_waits():
    request = GenerateRequest(model="far", prompt="a", deadline=time.time() + 0.05)
    with pytest.raises(DeadlineExceeded):
        routed(Scripted(STARTED, 100), lambda engine: engine.answer(request))


@pytest.mark.parametrize("error", [KeyError("secret"), TimeoutError("secret")])
def test_a_providers_bug_fails_the_request_and_only_the_log_has_it(error, caplog):
    with pytest.raises(Unavailable, match=r"^Far failed; the server's log says why$"):
        routed(Scripted(STARTED, error), lambda engine: engine.answer("Hello"))
    assert "secret" in caplog.text


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ([TEXT, FINISHED], "Yield one Started first"),
        ([STARTED, TEXT], "Yield one Finished for each"),
        ([STARTED, FINISHED, TEXT], "the last event of its choice"),
    ],
)
def test_the_suite_catches_events_out_of_order(script, advice):
    suite = ModelProviderSuite()
    suite.test_each_model_does_its_task(Scripted(STARTED, TEXT, FINISHED))
    with pytest.raises(pytest.fail.Exception, match=advice):
        suite.test_each_model_does_its_task(Scripted(*script))
