"""Finds at POST time the faults that only a model's worker can see."""

import asyncio
from collections import deque
from contextlib import aclosing, suppress

from booster_core import Engine, GenerateRequest, ModelInfo, Unavailable

_PATIENCE_S = 0.25


class Screen:
    """The Engine refuses a request before queueing it, so a trial that is not refused soon is good.

    What slips through fails when it runs, with the same message.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._passed: deque[int] = deque(maxlen=256)  # so that a batch of like jobs is tried once

    async def check(self, request: GenerateRequest, model: ModelInfo) -> None:
        sampling = request.sampling.model_dump_json(exclude={"seed"}, exclude_none=True)
        key = hash((model.name, sampling))
        trial: dict[str, object] = {"max_tokens": 1}
        # A token has at least one byte, so a text with fewer bytes than the context fits.
        if sum(len(message.content.encode()) for message in request.messages or ()) < model.context:
            if sampling == "{}" or key in self._passed:
                return
            trial |= {"messages": None, "prompt_tokens": (0,)}
        with suppress(TimeoutError, Unavailable):
            events = self._engine.generate(request.model_copy(update=trial))
            async with asyncio.timeout(_PATIENCE_S), aclosing(events):
                await anext(events)
        self._passed.append(key)
