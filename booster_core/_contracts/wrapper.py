"""Engine wrappers observe or change every request of a server, whatever its protocol."""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, Self

from .embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .engine import Engine, ModelDetails, ModelFit, ModelInfo, ModelStats
from .events import Event
from .request import GenerateRequest


@dataclass(frozen=True, kw_only=True)
class EngineWrapperSetup:
    """What a wrapper's factory is given."""

    engine: Engine
    """The Engine to wrap, which may be another wrapper. It is not running yet."""
    options: Any
    """The config's `wrappers.NAME`, as the model that the wrapper registered."""
    server_id: str


class EngineWrapper(Engine):
    """Forwards every call to `engine`. Override those that you want to observe or change.

    `answer` is not forwarded. It calls this wrapper's own `generate`, so no request gets past that.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.library = engine.library
        self.__exits = AsyncExitStack()

    def running(self) -> AbstractAsyncContextManager[object]:
        """Entered once the wrapped Engine is up, and left after the last request has ended."""
        return nullcontext()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.engine)
            await stack.enter_async_context(self.running())
            stack.push_async_callback(self.close)
            self.__exits = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.__exits.aclose()

    async def close(self) -> None:
        await self.engine.close()

    def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        return self.engine.generate(request)

    async def check(self, request: GenerateRequest | str) -> None:
        await self.engine.check(request)

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        return await self.engine.count_tokens(request)

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        return await self.engine.render_prompt(request)

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        return await self.engine.embed(request)

    async def rerank(self, request: RerankRequest) -> Ranking:
        return await self.engine.rerank(request)

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        return await self.engine.tokenize(text, model, framed=framed)

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        return await self.engine.pieces(tokens, model)

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        return await self.engine.detokenize(tokens, model)

    async def models(self) -> list[ModelInfo]:
        return await self.engine.models()

    async def model(self, name: str | None = None) -> ModelInfo:
        return await self.engine.model(name)

    async def describe(self, name: str | None = None) -> ModelDetails:
        return await self.engine.describe(name)

    async def fit(self, name: str | None = None) -> ModelFit:
        return await self.engine.fit(name)

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        return await self.engine.load(name, context=context, keep_alive_s=keep_alive_s)

    async def unload(self, name: str | None = None) -> None:
        await self.engine.unload(name)

    async def forget(self, records: Collection[str]) -> None:
        await self.engine.forget(records)

    async def stats(self) -> list[ModelStats]:
        return await self.engine.stats()
