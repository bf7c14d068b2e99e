"""The Engine for code without an event loop."""

import asyncio
import threading
from collections.abc import Collection, Coroutine, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import ModelDetails, ModelFit, ModelInfo, ModelStats
from .._contracts.events import Answer, Event
from .._contracts.request import GenerateRequest
from .._hooks.registry import Plugins
from .local import KEEP_ALIVE_S, LocalEngine, ModelSpec

Result = TypeVar("Result")


class SyncEngine:
    """A LocalEngine with blocking methods, inside `with`. Threads may share one."""

    def __init__(
        self,
        *models: ModelSpec,
        defaults: Mapping[str, Any] | None = None,
        keep_alive_s: float = KEEP_ALIVE_S,
        memory_mb: int | None = None,
        plugins: Plugins | None = None,
    ) -> None:
        self._engine = LocalEngine(
            *models,
            defaults=defaults,
            keep_alive_s=keep_alive_s,
            memory_mb=memory_mb,
            plugins=plugins,
        )
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        if self._loop:
            raise RuntimeError("this engine is running already")
        ready: Future[asyncio.AbstractEventLoop] = Future()
        self._done = asyncio.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._live(ready),), daemon=True)
        self._thread.start()
        self._loop = ready.result()
        try:
            self._wait(self._engine.__aenter__())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._loop:
            self._wait(self._engine.__aexit__())
            loop, self._loop = self._loop, None
            loop.call_soon_threadsafe(self._done.set)
            self._thread.join()

    def generate(self, request: GenerateRequest | str) -> Generator[Event, None, None]:
        """Yield a request's events. Closing the generator, or Ctrl-C, stops the work."""
        events: SimpleQueue[Event | None] = SimpleQueue()

        async def relay() -> None:
            async with aclosing(self._engine.generate(request)) as source:
                async for event in source:
                    events.put(event)

        task = self._start(relay())
        task.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
            task.result()
        finally:
            task.cancel()

    def answer(self, request: GenerateRequest | str) -> Answer:
        return self._wait(self._engine.answer(request))

    def check(self, request: GenerateRequest | str) -> None:
        self._wait(self._engine.check(request))

    def count_tokens(self, request: GenerateRequest | str) -> int:
        return self._wait(self._engine.count_tokens(request))

    def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        return self._wait(self._engine.embed(request))

    def rerank(self, request: RerankRequest) -> Ranking:
        return self._wait(self._engine.rerank(request))

    def tokenize(self, text: str, model: str | None = None, *, framed: bool = False) -> list[int]:
        return self._wait(self._engine.tokenize(text, model, framed=framed))

    def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        return self._wait(self._engine.pieces(tokens, model))

    def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        return self._wait(self._engine.detokenize(tokens, model))

    def models(self) -> list[ModelInfo]:
        return self._wait(self._engine.models())

    def model(self, name: str | None = None) -> ModelInfo:
        return self._wait(self._engine.model(name))

    def describe(self, name: str | None = None) -> ModelDetails:
        return self._wait(self._engine.describe(name))

    def fit(self, name: str | None = None) -> ModelFit:
        return self._wait(self._engine.fit(name))

    def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        return self._wait(self._engine.load(name, context=context, keep_alive_s=keep_alive_s))

    def unload(self, name: str | None = None) -> None:
        self._wait(self._engine.unload(name))

    def forget(self, records: Collection[str]) -> None:
        self._wait(self._engine.forget(records))

    def stats(self) -> list[ModelStats]:
        return self._wait(self._engine.stats())

    async def _live(self, ready: Future[asyncio.AbstractEventLoop]) -> None:
        ready.set_result(asyncio.get_running_loop())
        await self._done.wait()

    def _start(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        if self._loop is None:
            work.close()
            raise RuntimeError("use the engine inside `with SyncEngine(...) as engine`")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        task = self._start(work)
        try:
            return task.result()
        finally:
            task.cancel()
