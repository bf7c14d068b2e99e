"""The Engine that frontends get. It wraps the real one, so that no frontend can skip a guard."""

import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing
from typing import Any, TypeVar

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.engine import Engine, ModelDetails, ModelFit, ModelInfo, ModelStats
from .._contracts.errors import Forbidden, InvalidRequest, Unauthorized
from .._contracts.events import Event, Finished, PromptLogprobs, Started
from .._contracts.importer import Progress
from .._contracts.library import Library, UnfinishedPull
from .._contracts.limits import CountLimit
from .._contracts.request import GenerateRequest, ModelRequest
from .._engine.offloading import offload
from .gate import ServerGate
from .request_context import REQUEST_CONTEXT, RequestContext

Request = TypeVar("Request", bound=ModelRequest)

_MAX_NAME_CHARACTERS = 4096  # as long as a path can be


class GuardedEngine(Engine):
    """Serves only admitted callers, each as its key's tenant, within the limits, and counted."""

    def __init__(self, engine: Engine, gate: ServerGate) -> None:
        self._engine, self._gate, self._metrics = engine, gate, gate.metrics
        self.library = GuardedLibrary(engine.library, self._admitted)

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        context = self._admitted()
        started_at = time.perf_counter()
        request = await self._checked(request)
        model = ""
        has_first_token = has_counted_prompt = False
        with context.noting_errors(), ExitStack() as place_in_queue:
            place_in_queue.enter_context(self._queued())
            async with aclosing(self._engine.generate(request)) as events:
                async for event in events:
                    if isinstance(event, Started):
                        place_in_queue.close()
                        model = context.model = event.model
                    elif not has_first_token and not isinstance(event, PromptLogprobs):
                        has_first_token = True
                        self._metrics.count_first_token(context, model, started_at)
                    if isinstance(event, Finished):
                        usage = event.usage
                        if not has_counted_prompt:  # several choices share one prompt
                            has_counted_prompt = True
                            self._metrics.count_prompt(
                                context, model, usage.prompt_tokens, usage.cached_tokens
                            )
                        self._metrics.count_answer(context, model, usage)
                        context.has_failed = False
                    yield event

    async def check(self, request: GenerateRequest | str) -> None:
        with self._queued(), self._admitted().noting_errors():
            await self._engine.check(await self._checked(request))

    async def count_tokens(self, request: GenerateRequest | str) -> int:
        with self._queued():
            return await self._engine.count_tokens(await self._checked(request))

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        with self._queued():
            return await self._engine.render_prompt(await self._checked(request))

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        with self._queued():
            result = await self._engine.embed(self._with_tenant(EmbedRequest.of(request)))
        self._metrics.count_prompt(self._admitted(), result.model, result.prompt_tokens)
        return result

    async def rerank(self, request: RerankRequest) -> Ranking:
        with self._queued():
            result = await self._engine.rerank(self._with_tenant(request))
        self._metrics.count_prompt(self._admitted(), result.model, result.prompt_tokens)
        return result

    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        with self._queued_within("text_characters", len(text), "text"):
            return await self._engine.tokenize(text, _checked_name(model), framed=framed)

    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        with self._queued_within("token_ids", len(tokens), "tokens"):
            return await self._engine.pieces(tokens, _checked_name(model))

    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        with self._queued_within("token_ids", len(tokens), "tokens"):
            return await self._engine.detokenize(tokens, _checked_name(model))

    async def models(self) -> list[ModelInfo]:
        self._admitted()
        return await self._engine.models()

    async def model(self, name: str | None = None) -> ModelInfo:
        self._admitted()
        return await self._engine.model(_checked_name(name))

    async def describe(self, name: str | None = None) -> ModelDetails:
        self._admitted()
        return await self._engine.describe(_checked_name(name))

    async def fit(self, name: str | None = None) -> ModelFit:
        with self._queued():
            return await self._engine.fit(_checked_name(name))

    async def load(self, name: str | None = None, **options: Any) -> ModelInfo:
        with self._queued():
            return await self._engine.load(_checked_name(name), **options)

    async def unload(self, name: str | None = None) -> None:
        self._admitted()
        await self._engine.unload(_checked_name(name))

    async def forget(self, records: Collection[str]) -> None:
        """No caller is needed, since expired records are erased on nobody's behalf."""
        await self._engine.forget(records)

    async def stats(self) -> list[ModelStats]:
        if REQUEST_CONTEXT.get(None) is None:  # a public route has a context, and may ask too
            self._admitted()
        return await self._engine.stats()

    def _admitted(self) -> RequestContext:
        """The running request's context, or Unauthorized if the gate has not admitted it."""
        context = REQUEST_CONTEXT.get(None)
        if self._gate.has_keys and not (context and context.is_admitted):
            raise Unauthorized(
                "this server needs an API key, and this frontend asked for none; "
                "its author must use the Engine inside Gate.admit or Gate.acting_for"
            )
        return context or RequestContext(is_admin=True)

    def _queued(self) -> AbstractContextManager[None]:
        """Hold a place in the server's queue, for an admitted request."""
        return self._gate.quotas.place_in_queue(self._admitted())

    def _queued_within(
        self, limit: CountLimit, count: int, field: str
    ) -> AbstractContextManager[None]:
        if not self._admitted().is_background:
            self._gate.limits.check(limit, count, field)
        return self._queued()

    async def _checked(self, request: GenerateRequest | str) -> GenerateRequest:
        request = GenerateRequest.of(request)
        if not self._admitted().is_background:
            limits = self._gate.limits
            messages = request.messages or ()
            limits.check("messages", len(messages), "messages")
            limits.check("stop_strings", len(request.stop), "stop")
            _checked_name(request.sampling.sampler, "sampling.sampler")
            limits.check("choices", request.n, "n")
            arguments = [call.arguments for message in messages for call in message.tool_calls]
            limits.check("messages", len(arguments), "messages", unit="tool calls")
            size_bytes = sum(map(len, arguments))
            await offload(limits.check_json, arguments, "messages", size_bytes=size_bytes)
        return self._with_tenant(request)

    def _with_tenant(self, request: Request) -> Request:
        """A frontend may divide a key's tenant further, and can never name another key's."""
        _checked_name(request.model)
        tenant = self._admitted().tenant
        if not self._gate.has_keys and not tenant:
            return request
        if request.tenant:
            tenant = f"{tenant}/{request.tenant}"
        return request.model_copy(update={"tenant": tenant})


class GuardedLibrary(Library):
    """Only an admin key may change models or, on a server without one, each model's owner."""

    def __init__(self, library: Library, get_context: Callable[[], RequestContext]) -> None:
        self._library, self._get_context = library, get_context

    def pull(self, reference: str, **options: Any) -> AsyncGenerator[Progress, None]:
        return self._for_caller().pull(reference, **options)

    async def unfinished(self) -> Sequence[UnfinishedPull]:
        return await self._for_caller().unfinished()

    async def discard(self, name: str) -> None:
        await self._for_caller().discard(name)

    def create(self, name: str, **options: Any) -> AsyncGenerator[Progress, None]:
        return self._for_caller().create(name, **options)

    async def remove(self, name: str) -> None:
        await self._for_caller().remove(name)

    async def has_upload(self, digest: str) -> bool:
        return await self._for_caller().has_upload(digest)

    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        await self._for_caller().upload(digest, chunks)

    def _for_caller(self) -> Library:
        context = self._get_context()
        if not context.is_admin:
            raise Forbidden("this key may use models but not change them; send an admin key")
        return self._library.for_owner(context.tenant, only_own=context.changes_only_own)


def _checked_name(name: str | None, field: str = "model") -> str | None:
    """Refuse a huge name, because names are parsed, compared and quoted on the event loop."""
    if name and len(name) > _MAX_NAME_CHARACTERS:
        problem = f"a name may have at most {_MAX_NAME_CHARACTERS} characters; check the name"
        raise InvalidRequest(f"{field}: {problem}", field)
    return name
