"""The Engine for code without an event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator, Mapping
from concurrent.futures import Future
from contextlib import aclosing
from functools import wraps
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from .._contracts.events import Event
from .._contracts.request import GenerateRequest
from .._hooks.registry import Plugins
from .local import KEEP_ALIVE_S, LocalEngine, ModelSpec

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[LocalEngine, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["SyncEngine", Arguments], Result]:
    """Make a method of SyncEngine that takes the same arguments, and waits for the result."""

    @wraps(method)
    def wait(self: "SyncEngine", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._wait(method(self._engine, *args, **kwargs))

    return wait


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

    answer = _blocking(LocalEngine.answer)
    check = _blocking(LocalEngine.check)
    count_tokens = _blocking(LocalEngine.count_tokens)
    render_prompt = _blocking(LocalEngine.render_prompt)
    embed = _blocking(LocalEngine.embed)
    rerank = _blocking(LocalEngine.rerank)
    tokenize = _blocking(LocalEngine.tokenize)
    pieces = _blocking(LocalEngine.pieces)
    detokenize = _blocking(LocalEngine.detokenize)
    models = _blocking(LocalEngine.models)
    model = _blocking(LocalEngine.model)
    describe = _blocking(LocalEngine.describe)
    fit = _blocking(LocalEngine.fit)
    load = _blocking(LocalEngine.load)
    unload = _blocking(LocalEngine.unload)
    forget = _blocking(LocalEngine.forget)
    stats = _blocking(LocalEngine.stats)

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
