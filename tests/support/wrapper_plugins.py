"""Engine wrappers for tests: sound ones, which are off until they get options, and faulty ones."""

import asyncio
from contextlib import aclosing, asynccontextmanager, suppress

from pydantic import BaseModel

from booster_core import (
    BoosterError,
    EngineWrapper,
    Finished,
    Forbidden,
    GenerateRequest,
    Reasoning,
    Started,
    Text,
    hookimpl,
)


class Options(BaseModel):
    word: str = ""


class WithWord(EngineWrapper):
    def __init__(self, engine, word):
        super().__init__(engine)
        self.word = word


class Filter(WithWord):
    """Refuses a request that holds its word."""

    async def generate(self, request):
        request = GenerateRequest.of(request)
        if self.word in repr((request.prompt, request.messages)):
            raise Forbidden("the filter refuses this prompt", fix="reword it")
        async with aclosing(self.engine.generate(request)) as events:
            async for event in events:
                yield event


class Signer(WithWord):
    """Ends each answer with its word."""

    async def generate(self, request):
        async with aclosing(self.engine.generate(request)) as events:
            async for event in events:
                if isinstance(event, Finished):
                    yield Text(choice=event.choice, text=self.word)
                yield event


class Unready(WithWord):
    def __init__(self, engine, word):
        raise FileNotFoundError(word)


class LeavesOpen(EngineWrapper):
    async def generate(self, request):
        async for event in self.engine.generate(request):
            yield event


class DropsReasoning(EngineWrapper):
    async def generate(self, request):
        async for event in self.engine.generate(request):
            if not isinstance(event, Reasoning):
                yield event


class SwallowsErrors(EngineWrapper):
    async def generate(self, request):
        with suppress(BoosterError, asyncio.CancelledError):
            async for event in self.engine.generate(request):
                yield event


class StartsEarly(EngineWrapper):
    async def generate(self, request):
        yield Started(model="early", prompt_tokens=1)
        async for event in self.engine.generate(request):
            yield event


class HoldsAllBack(EngineWrapper):
    async def generate(self, request):
        for event in [event async for event in self.engine.generate(request)]:
            yield event


class RebuildsRequests(EngineWrapper):
    def generate(self, request):
        return self.engine.generate(GenerateRequest(messages=request.messages, n=request.n))


class SharesACache(EngineWrapper):
    cached = None

    async def embed(self, request):
        self.cached = self.cached or await self.engine.embed(request)
        return self.cached


class ForgetsToForward(EngineWrapper):
    async def __aenter__(self):
        return self

    async def close(self):
        pass

    async def forget(self, records):
        pass

    async def count_tokens(self, request):
        await self.engine.count_tokens(request)


class LeavesATask(EngineWrapper):
    @asynccontextmanager
    async def running(self):
        self.task = asyncio.create_task(asyncio.sleep(60))
        yield


FAULTY = (
    *(LeavesOpen, DropsReasoning, SwallowsErrors, StartsEarly, HoldsAllBack),
    *(RebuildsRequests, SharesACache, ForgetsToForward, LeavesATask),
)


def _factory(kind):
    def make(setup):
        if not setup.options.word:
            return setup.engine
        return kind(setup.engine) if kind in FAULTY else kind(setup.engine, setup.options.word)

    return make


@hookimpl
def register_engine_wrappers(register):
    kinds = {"filter": Filter, "signer_a": Signer, "signer_b": Signer, "unready": Unready}
    for name, kind in (kinds | {kind.__name__.lower(): kind for kind in FAULTY}).items():
        register(name, _factory(kind), options=Options)
