"""The Engine for models on this machine."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Sequence
from typing import Self

from .._contracts.engine import Engine, ModelInfo, ModelStats, as_request
from .._contracts.events import Event, Finished
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._errors import DeadlineExceeded
from .._machine import usable_cores
from .._worker.protocol import Ask, Generate
from .router import Router
from .runner import Runner

ModelSpec = ModelSettings | str | os.PathLike[str]


class LocalEngine(Engine):
    """Runs each model in a process of its own, from `async with` to the end of that block.

    A model is a GGUF path, a stored name or a ModelSettings. The first is the default.
    Settings with one name are pods of one model, and share its load.
    """

    def __init__(self, *models: ModelSpec) -> None:
        self._settings = [
            model if isinstance(model, ModelSettings) else ModelSettings(model=os.fspath(model))
            for model in models
        ]
        self._router: Router | None = None

    async def __aenter__(self) -> Self:
        if self._router is not None:
            raise RuntimeError("this engine is running already")
        self._router = router = Router([Runner(settings) for settings in self._settings])
        _share_cores(router)
        try:
            # One after another, since each sizes its cache from the memory that is left.
            for runner in router.runners:
                await runner.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        self._router = None

    async def close(self) -> None:
        """Stop all models now. Unfinished and later requests get Unavailable."""
        if self._router:
            await asyncio.gather(*(runner.close() for runner in self._router.runners))

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        request = as_request(request)
        runner = self._running().choose(request)
        runner.load += request.n
        try:
            process = await runner.process()
            late = DeadlineExceeded("the request's deadline passed before its answer was complete")
            left_s = None if request.deadline is None else request.deadline - time.time()
            if left_s is not None and left_s <= 0:
                raise late
            with process.call(Generate(request)) as replies:
                if left_s is not None:
                    replies.abort_after(left_s, late)
                unfinished = request.n
                while unfinished:
                    event = await replies.next()
                    unfinished -= isinstance(event, Finished)
                    yield event
        finally:
            runner.load -= request.n

    async def check(self, request: GenerateRequest | str) -> None:
        request = as_request(request)
        process = await self._runner(request.model).process()
        await process.ask(Ask("check", request))

    async def tokenize(self, text: str, model: str | None = None) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not {type(text).__name__}")
        process = await self._runner(model).process()
        tokens: list[int] = await process.ask(Ask("tokenize", text))
        return tokens

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        process = await self._runner(model).process()
        text: str = await process.ask(Ask("detokenize", list(tokens)))
        return text

    async def models(self) -> list[ModelInfo]:
        return [pods[0].info for pods in self._running().models.values()]

    async def model(self, name: str | None = None) -> ModelInfo:
        return self._runner(name).info

    async def stats(self) -> list[ModelStats]:
        return [await runner.stats() for runner in self._running().runners]

    def _running(self) -> Router:
        if self._router is None:
            raise RuntimeError("use the engine inside `async with LocalEngine(...) as engine`")
        return self._router

    def _runner(self, name: str | None) -> Runner:
        return min(self._running().pods(name), key=lambda pod: pod.failing)


def _share_cores(router: Router) -> None:
    """The pods of one model run at the same time, so by default they divide the cores."""
    cores, total = usable_cores(), 0
    for pods in router.models.values():
        for pod in pods:
            threads = pod.settings.threads or max(cores // len(pods), 1)
            pod.settings = pod.settings.model_copy(update={"threads": threads})
            total += threads
    for pod in router.runners:
        pod.shares_cores = total > cores
