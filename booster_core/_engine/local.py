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
from .._errors import DeadlineExceeded, InvalidSettings, ModelNotFound
from .._models.names import match_name
from .._validation import brief
from .._worker.protocol import Ask, Generate
from .runner import Runner

ModelSpec = ModelSettings | str | os.PathLike[str]


class LocalEngine(Engine):
    """Runs each model in a process of its own, from `async with` to the end of that block.

    A model is a GGUF path, a stored name or a ModelSettings. The first is the default.
    """

    def __init__(self, *models: ModelSpec) -> None:
        self._settings = [
            model if isinstance(model, ModelSettings) else ModelSettings(model=os.fspath(model))
            for model in models
        ]
        self._runners: dict[str, Runner] | None = None

    async def __aenter__(self) -> Self:
        if self._runners is not None:
            raise RuntimeError("this engine is running already")
        runners: dict[str, Runner] = {}
        for runner in map(Runner, self._settings):
            if runners.setdefault(runner.name, runner) is not runner:
                raise InvalidSettings(
                    f"two models are named {runner.name!r}; give one another name"
                )
        self._runners = runners
        try:
            # One after another, since each sizes its cache from the memory that is left.
            for runner in runners.values():
                await runner.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
        self._runners = None

    async def close(self) -> None:
        """Stop all models now. Unfinished and later requests get Unavailable."""
        await asyncio.gather(*(runner.close() for runner in (self._runners or {}).values()))

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        request = as_request(request)
        process = await self._runner(request.model).process()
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
        return [runner.info for runner in self._running().values()]

    async def model(self, name: str | None = None) -> ModelInfo:
        return self._runner(name).info

    async def stats(self) -> list[ModelStats]:
        return [await runner.stats() for runner in self._running().values()]

    def _running(self) -> dict[str, Runner]:
        if self._runners is None:
            raise RuntimeError("use the engine inside `async with LocalEngine(...) as engine`")
        return self._runners

    def _runner(self, name: str | None) -> Runner:
        runners = self._running()
        matches = match_name(name, runners) if name else []
        if not matches and name in (None, "", "default"):
            matches = list(runners)[:1]
        if len(matches) == 1:
            return runners[matches[0]]
        problem = "fits several models" if matches else "was not found"
        known = ", ".join(matches or runners) or "none"
        raise ModelNotFound(f"the model {brief(name)} {problem}; name one of these: {known}")
