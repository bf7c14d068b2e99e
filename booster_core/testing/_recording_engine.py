"""An Engine with no model, which gives fixed answers and records what is asked of it."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence
from typing import Self
from unittest.mock import create_autospec

import numpy as np

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelFit, ModelInfo, ModelStats
from .._contracts.errors import BoosterError
from .._contracts.events import Event, Finished, Reasoning, Started, Text, ToolCallPart, Usage
from .._contracts.gate import Caller, current_caller
from .._contracts.library import Library
from .._contracts.request import GenerateRequest, ModelRequest, Preset

MODEL = "recorded"
INFO = ModelInfo(
    name=MODEL,
    title=MODEL,
    context=512,
    overflow=None,
    created=0,
    digest="0" * 64,
    size_bytes=1,
    architecture="llama",
    parameters=1,
    quant="F32",
    preset=Preset(),
)
_USAGE = Usage(
    prompt_tokens=5, cached_tokens=2, output_tokens=4, queue_s=0.0, prompt_s=0.0, output_s=0.0
)


def events_of(request: GenerateRequest) -> list[Event]:
    """The answer to a request. Each choice reasons, writes text and calls a tool."""
    events: list[Event] = [Started(model=MODEL, prompt_tokens=_USAGE.prompt_tokens)]
    for choice in range(request.n):
        events += [
            Reasoning(choice=choice, text="It is a greeting."),
            Text(choice=choice, text="Good "),
            Text(choice=choice, text=f"morning, number {choice}."),
            ToolCallPart(choice=choice, index=0, id=f"call_{choice}", name="wave", arguments=""),
            ToolCallPart(choice=choice, index=0, id=f"call_{choice}", name="wave", arguments="{}"),
            Finished(choice=choice, reason="tool_calls", usage=_USAGE),
        ]
    return events


class RecordingEngine(Engine):
    """What the wrapper under test wraps. Tests steer it by its attributes."""

    def __init__(self) -> None:
        self.library = create_autospec(Library, instance=True)
        self.life: list[str] = []
        """Each `start`, `close` and `stop`, in order."""
        self.requests: list[tuple[ModelRequest, Caller]] = []
        self.forgotten: list[str] = []
        self.error: BoosterError | None = None
        """If this is set, requests fail with it."""
        self.stalls = False
        """If this is set, requests wait for ever."""
        self.good_events = 0
        """How many events a generation yields before it fails or stalls."""
        self.has_stalled = asyncio.Event()
        self.open_generations = 0
        # Garbage collection would otherwise close a generator that the wrapper left open.
        self._generators: list[AsyncGenerator[Event, None]] = []

    async def __aenter__(self) -> Self:
        self.life.append("start")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.life.append("stop")

    async def close(self) -> None:
        self.life.append("close")

    def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        self._generators.append(self._generate(GenerateRequest.of(request)))
        return self._generators[-1]

    async def _generate(self, request: GenerateRequest) -> AsyncGenerator[Event, None]:
        self.requests.append((request, current_caller()))
        self.open_generations += 1
        try:
            for count, event in enumerate(events_of(request)):
                if count == self.good_events:
                    await self._fail_or_stall()
                yield event
        finally:
            self.open_generations -= 1

    async def _fail_or_stall(self) -> None:
        await asyncio.sleep(0)  # so that requests at the same time take turns
        if self.error:
            raise self.error
        if self.stalls:
            self.has_stalled.set()
            await asyncio.Event().wait()

    async def _take(self, request: ModelRequest) -> None:
        self.requests.append((request, current_caller()))
        await self._fail_or_stall()

    async def check(self, request: GenerateRequest | str) -> None:
        await self._take(GenerateRequest.of(request))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        await self._take(GenerateRequest.of(request))
        return _USAGE.prompt_tokens

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        await self._take(GenerateRequest.of(request))
        return "The prompt."

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        request = EmbedRequest.of(request)
        await self._take(request)
        vectors = np.eye(len(request.texts or request.tokens), 4, dtype=np.float32)
        return Embeddings(model=MODEL, vectors=vectors, prompt_tokens=_USAGE.prompt_tokens)

    async def rerank(self, request: RerankRequest) -> Ranking:
        await self._take(request)
        scores = tuple(1 / (place + 2) for place in range(len(request.documents)))
        return Ranking(model=MODEL, scores=scores, prompt_tokens=_USAGE.prompt_tokens)

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        return list(text.encode())

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        return [bytes([token]) for token in tokens]

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        return bytes(tokens).decode(errors="replace")

    async def models(self) -> list[ModelInfo]:
        return [INFO]

    async def model(self, name: str | None = None) -> ModelInfo:
        return INFO

    async def describe(self, name: str | None = None) -> ModelDetails:
        return ModelDetails(info=INFO, metadata={}, tensors={}, adapters=0, takes_suffix=False)

    async def fit(self, name: str | None = None) -> ModelFit:
        return ModelFit(fits=True)

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        return INFO

    async def unload(self, name: str | None = None) -> None:
        return

    async def forget(self, records: Collection[str]) -> None:
        self.forgotten += records

    async def stats(self) -> list[ModelStats]:
        return [ModelStats(model=MODEL, pod=MODEL)]
