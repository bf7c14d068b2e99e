"""The Engine as frontends get it: each call is its caller's, within the limits, and counted."""

import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing
from typing import Literal, TypeVar

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelFit, ModelInfo, ModelStats
from .._contracts.errors import InvalidRequest, Unauthorized
from .._contracts.events import Event, Finished, Started
from .._contracts.request import GenerateRequest, ModelRequest
from .._engine.offloading import offload
from .gate import ServerGate
from .guarded_library import GuardedLibrary
from .request_context import VISIT, Visit

Request = TypeVar("Request", bound=ModelRequest)

_NAME_CHARACTERS = 4096  # as long as a path can be


class GuardedEngine(Engine):
    def __init__(self, engine: Engine, gate: ServerGate) -> None:
        self._engine, self._gate, self._metrics = engine, gate, gate.metrics
        self.library = GuardedLibrary(engine.library, self._visit)

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        visit, began = self._visit(), time.perf_counter()
        request = await self._checked(GenerateRequest.of(request), visit)
        model, has_token, has_finished = "", False, False
        with ExitStack() as place:
            place.enter_context(self._queued(visit))
            async with aclosing(self._engine.generate(request)) as events:
                while True:
                    try:
                        event = await anext(events)
                    except StopAsyncIteration:
                        return
                    except Exception as error:
                        visit.error = error
                        raise
                    if isinstance(event, Started):
                        place.close()
                        model = visit.model = event.model
                    elif not has_token:
                        has_token, now = True, time.perf_counter()
                        self._metrics.count_first_token(model, now - began)
                        visit.first_token_s = visit.first_token_s or now - visit.began
                    if isinstance(event, Finished):
                        usage = event.usage
                        if not has_finished:
                            self._count(visit, model, usage.prompt_tokens, usage.cached_tokens)
                        has_finished, visit.error = True, None
                        visit.output_tokens += usage.output_tokens
                        self._metrics.count_answer(model, usage)
                    yield event

    async def check(self, request: GenerateRequest | str) -> None:
        with self._queued(visit := self._visit()):
            await self._engine.check(await self._checked(GenerateRequest.of(request), visit))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        with self._queued(visit := self._visit()):
            return await self._engine.count_tokens(
                await self._checked(GenerateRequest.of(request), visit)
            )

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        with self._queued(visit := self._visit()):
            result = await self._engine.embed(self._owned(EmbedRequest.of(request), visit))
        self._count(visit, result.model, result.prompt_tokens)
        return result

    async def rerank(self, request: RerankRequest) -> Ranking:
        with self._queued(visit := self._visit()):
            result = await self._engine.rerank(self._owned(request, visit))
        self._count(visit, result.model, result.prompt_tokens)
        return result

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        with self._translating("text_characters", len(text), "text"):
            return await self._engine.tokenize(text, _short(model), framed=framed)

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        with self._translating("token_ids", len(tokens), "tokens"):
            return await self._engine.pieces(tokens, _short(model))

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        with self._translating("token_ids", len(tokens), "tokens"):
            return await self._engine.detokenize(tokens, _short(model))

    async def models(self) -> list[ModelInfo]:
        self._visit()
        return await self._engine.models()

    async def model(self, name: str | None = None) -> ModelInfo:
        self._visit()
        return await self._engine.model(_short(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        self._visit()
        return await self._engine.describe(_short(name))

    async def fit(self, name: str | None = None) -> ModelFit:
        with self._queued(self._visit()):
            return await self._engine.fit(_short(name))

    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        with self._queued(self._visit()):
            return await self._engine.load(_short(name), context=context, keep_alive_s=keep_alive_s)

    async def unload(self, name: str | None = None) -> None:
        self._visit()
        await self._engine.unload(_short(name))

    async def forget(self, records: Collection[str]) -> None:
        """No caller is needed, since what expires is erased on nobody's behalf."""
        await self._engine.forget(records)

    async def stats(self) -> list[ModelStats]:
        if VISIT.get(None) is None:  # a public route may ask, for health
            self._visit()
        return await self._engine.stats()

    def _visit(self) -> Visit:
        visit = VISIT.get(None)
        if self._gate.has_keys and (visit is None or visit.standing == "stranger"):
            raise Unauthorized(
                "this server needs an API key, and this frontend asked for none; "
                "its author must use the Engine inside Gate.admit or Gate.acting_for"
            )
        return visit or Visit(id="", operation="", is_admin=True)

    def _owned(self, request: Request, visit: Visit) -> Request:
        """A frontend may divide a key's tenant further, and can never name another key's."""
        _short(request.model)
        if not self._gate.has_keys and not visit.tenant:
            return request
        tenant = f"{visit.tenant}/{request.tenant}" if request.tenant else visit.tenant
        return request.model_copy(update={"tenant": tenant})

    async def _checked(self, request: GenerateRequest, visit: Visit) -> GenerateRequest:
        if visit.standing != "background":
            limits = self._gate.limits
            limits.check("messages", len(request.messages or ()), "messages")
            limits.check("stop_strings", len(request.stop), "stop")
            _short(request.sampling.sampler, "sampling.sampler")
            limits.check("choices", request.n, "n")
            calls = [call for message in request.messages or () for call in message.tool_calls]
            limits.check("messages", len(calls), "messages", unit="tool calls")
            arguments = [call.arguments for call in calls]
            size_bytes = sum(map(len, arguments))
            await offload(limits.check_json, arguments, "messages", size_bytes=size_bytes)
        return self._owned(request, visit)

    def _translating(
        self, limit: Literal["text_characters", "token_ids"], count: int, field: str
    ) -> AbstractContextManager[None]:
        if (visit := self._visit()).standing != "background":
            self._gate.limits.check(limit, count, field)
        return self._queued(visit)

    def _queued(self, visit: Visit) -> AbstractContextManager[None]:
        is_owed = visit.standing == "background"
        return self._gate.quotas.place_in_queue(visit.tenant, is_owed=is_owed)

    def _count(self, visit: Visit, model: str, tokens: int, cached_tokens: int = 0) -> None:
        visit.model = model
        visit.prompt_tokens += tokens
        visit.cached_tokens += cached_tokens
        self._metrics.count_prompt(model, tokens, cached_tokens)


def _short(name: str | None, field: str = "model") -> str | None:
    """Names are parsed, compared and quoted on the event loop."""
    if name and len(name) > _NAME_CHARACTERS:
        raise InvalidRequest(
            f"{field}: a name may have at most {_NAME_CHARACTERS} characters; check the name", field
        )
    return name
