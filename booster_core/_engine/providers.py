"""Sends each request for a provider's model to that provider, and the rest to the real Engine."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelFit, ModelInfo
from .._contracts.errors import BoosterError, DeadlineExceeded, InvalidRequest, Unavailable
from .._contracts.events import Event
from .._contracts.model_file import Task
from .._contracts.provider import ModelProvider, ProvidedModel
from .._contracts.request import GenerateRequest, ModelRequest, Preset
from .._contracts.wrapper import EngineWrapper
from .._models.names import fold_name

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
Request = TypeVar("Request", bound=ModelRequest)


@dataclass(frozen=True)
class _Provided:
    """A model, with the provider that serves it."""

    provider_name: str
    provider: ModelProvider
    model: ProvidedModel
    created: int

    @property
    def info(self) -> ModelInfo:
        model = self.model
        return ModelInfo(
            name=model.name,
            title=model.name,
            context=model.context,
            overflow=None,
            created=self.created,
            digest=hashlib.sha256(f"{self.provider_name}/{model.name}".encode()).hexdigest(),
            size_bytes=0,
            architecture=self.provider_name,
            parameters=0,
            quant="",
            preset=Preset(),
            task=model.task,
            takes_images=model.takes_images,
            format=self.provider_name,
        )

    def named_request(self, request: Request, task: Task) -> Request:
        """The request with this model's own name in it. A model for another task refuses it."""
        if self.model.task != task:
            raise self.info.wrong_task(task, "name another model")
        return request.model_copy(update={"model": self.model.name})


class ProviderRouter(EngineWrapper):
    """A provider's name wins over a local one, but only when it is given in full.

    So text leaves this machine only for a model that its sender named. The one exception is a
    server with no model of its own for a task, whose default is the first provided one.
    """

    def __init__(self, engine: Engine, providers: Mapping[str, ModelProvider]) -> None:
        super().__init__(engine)
        self._providers = providers
        self._created = int(time.time())
        self._timeouts: set[asyncio.Timeout] = set()
        self._is_closed = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._is_closed = False
        async with AsyncExitStack() as stack:
            for provider in self._providers.values():
                await stack.enter_async_context(provider.running())
            yield

    async def close(self) -> None:
        self._is_closed = True
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)
        await super().close()

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        request = GenerateRequest.of(request)
        if not (found := await self._find(request.model)):
            async with aclosing(self.engine.generate(request)) as events:
                async for event in events:
                    yield event
            return
        named = found.named_request(request, "generate")
        async with aclosing(found.provider.generate(named)) as events:
            while next_event := await self._call(found, named, partial(anext, events, None)):
                yield next_event

    async def check(self, request: GenerateRequest | str) -> None:
        request = GenerateRequest.of(request)
        if not (found := await self._find(request.model)):
            return await super().check(request)
        named = found.named_request(request, "generate")
        return await self._call(found, named, partial(found.provider.check, named))

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        request = EmbedRequest.of(request)
        if not (found := await self._find(request.model, "embed")):
            return await super().embed(request)
        named = found.named_request(request, "embed")
        return await self._call(found, named, partial(found.provider.embed, named))

    async def rerank(self, request: RerankRequest) -> Ranking:
        if not (found := await self._find(request.model, "rerank")):
            return await super().rerank(request)
        named = found.named_request(request, "rerank")
        return await self._call(found, named, partial(found.provider.rerank, named))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        await self._require_local(GenerateRequest.of(request).model)
        return await super().count_tokens(request)

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        await self._require_local(GenerateRequest.of(request).model)
        return await super().render_prompt(request)

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        await self._require_local(model)
        return await super().tokenize(text, model, framed=framed)

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        await self._require_local(model)
        return await super().pieces(tokens, model)

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        await self._require_local(model)
        return await super().detokenize(tokens, model)

    async def models(self) -> list[ModelInfo]:
        provided = self._provided()
        local = [info for info in await super().models() if fold_name(info.name) not in provided]
        return [*local, *(one.info for one in provided.values())]

    async def model(self, name: str | None = None) -> ModelInfo:
        found = await self._find(name)
        return found.info if found else await super().model(name)

    async def describe(self, name: str | None = None) -> ModelDetails:
        if not (found := await self._find(name)):
            return await super().describe(name)
        return ModelDetails(
            info=found.info,
            metadata={},
            tensors={},
            adapters=0,
            takes_suffix=found.model.takes_suffix,
            reasons=found.model.reasons,
        )

    async def fit(self, name: str | None = None) -> ModelFit:
        return ModelFit(fits=True) if await self._find(name) else await super().fit(name)

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        if found := await self._find(name):
            return found.info
        return await super().load(name, context=context, keep_alive_s=keep_alive_s)

    async def unload(self, name: str | None = None) -> None:
        if not await self._find(name):
            await super().unload(name)

    def _provided(self) -> dict[str, _Provided]:
        """By folded name. If two providers have one name, the first keeps it."""
        found: dict[str, _Provided] = {}
        for name, provider in self._providers.items():
            for model in provider.models():
                provided = _Provided(name, provider, model, self._created)
                found.setdefault(fold_name(model.name), provided)
        return found

    async def _find(self, name: str | None, task: Task = "generate") -> _Provided | None:
        provided = self._provided()
        if name and name != "default":
            return provided.get(fold_name(name))
        first = next((one for one in provided.values() if one.model.task == task), None)
        if first and not any(info.task == task for info in await super().models()):
            return first
        return None

    async def _require_local(self, name: str | None) -> None:
        if found := await self._find(name):
            problem = f"{found.model.name} is served by {found.provider_name}"
            raise InvalidRequest(
                f"{problem}, so its tokenizer and its template are not here", "model"
            )

    async def _call(
        self, found: _Provided, request: ModelRequest, work: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Wait for a provider, until the request's deadline passes or the Engine closes."""
        stopping = "the server is shutting down"
        if self._is_closed:
            raise Unavailable(stopping)
        timeout = asyncio.timeout(request.deadline and request.deadline - time.time())
        try:
            async with timeout:
                self._timeouts.add(timeout)
                return await work()
        except BoosterError:
            raise
        except Exception:
            if timeout.expired() and self._is_closed:
                raise Unavailable(stopping) from None
            if timeout.expired():
                raise DeadlineExceeded("the request's deadline passed") from None
            logger.exception("the model provider %s failed", found.provider_name)
            raise Unavailable(f"{found.model.name} failed; the server's log says why") from None
        finally:
            self._timeouts.discard(timeout)
