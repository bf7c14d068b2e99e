"""The engine wrapper, which opens a span around each generation, embedding and reranking."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from importlib.metadata import version

from opentelemetry.sdk.trace import TracerProvider

from booster_core import (
    Embeddings,
    EmbedRequest,
    Engine,
    EngineWrapper,
    Event,
    Forbidden,
    GenerateRequest,
    InvalidRequest,
    NotFound,
    Ranking,
    RerankRequest,
)

from . import _attributes, _text
from ._export import shut_down
from ._settings import Options
from ._span import RequestSpan
from ._timeline import Phase, Timeline


class TracingEngine(EngineWrapper):
    """Changes no request and no answer. Ending a span only queues it, so nothing here waits."""

    def __init__(self, engine: Engine, provider: TracerProvider, options: Options) -> None:
        super().__init__(engine)
        self._provider, self._options = provider, options
        self._tracer = provider.get_tracer("booster_trace_otel", version("booster-llm-trace-otel"))
        self._served_models: set[str] = set()
        """The names of models that have answered. A failed request's span may show one of these."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await shut_down(self._provider, self._options.flush_s)

    async def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        request = GenerateRequest.of(request)
        span = self._begin("chat" if request.messages else "text_completion", request)
        timeline = Timeline()
        transcript = _text.Transcript(request.n, span.text_characters)
        is_refused = False
        try:
            async with aclosing(self.engine.generate(request)) as events:
                async for event in events:
                    if span.is_recording:
                        timeline.note(event, span.elapsed_s())
                    if span.text_characters:
                        transcript.note(event)
                    yield event
        except BaseException as error:
            # A frontend may close the generator at its last event, which is no hang-up.
            if len(timeline.finished) < request.n or isinstance(error, Exception):
                span.note_error(error)
            is_refusal = isinstance(error, InvalidRequest | NotFound | Forbidden)
            is_refused = is_refusal and timeline.started is None
            raise
        finally:
            if span.is_recording:
                span.add(_attributes.of_request(request))
                self._note_answer(span, timeline, transcript, request.n)
                if not is_refused:  # a refused request never joined the queue
                    span.add_phases(timeline.phases(span.elapsed_s()))
            span.end()

    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        request = EmbedRequest.of(request)
        with self._encoding("embeddings", request) as span:
            span.add({"booster.input.count": len(request.texts or request.tokens)})
            result = await self.engine.embed(request)
            self._note_result(span, result)
            span.add({"gen_ai.embeddings.dimension.count": result.vectors.shape[-1]})
            return result

    async def rerank(self, request: RerankRequest) -> Ranking:
        with self._encoding("rerank", request) as span:
            span.add({"booster.input.count": len(request.documents)})
            result = await self.engine.rerank(request)
            self._note_result(span, result)
            return result

    def _begin(
        self, operation: str, request: GenerateRequest | EmbedRequest | RerankRequest
    ) -> RequestSpan:
        # A request that may not be written to disk here must not reach a collector's disk either.
        may_be_stored = not isinstance(request, GenerateRequest) or request.store
        takes_text = self._options.capture_text and may_be_stored
        characters = self._options.max_text_characters if takes_text else 0
        span = RequestSpan(self._tracer, operation, characters)
        if request.model and request.model in self._served_models:
            span.name_model(request.model)
        if span.text_characters:
            span.add(_text.of_request(request, span.text_characters))
        return span

    @contextmanager
    def _encoding(
        self, operation: str, request: EmbedRequest | RerankRequest
    ) -> Iterator[RequestSpan]:
        span = self._begin(operation, request)
        try:
            yield span
        except BaseException as error:
            span.note_error(error)
            raise
        finally:
            span.end()

    def _note_answer(
        self, span: RequestSpan, timeline: Timeline, transcript: _text.Transcript, choices: int
    ) -> None:
        if timeline.started is None:
            return
        self._note_model(span, timeline.started.model)
        span.add(_attributes.of_answer(timeline, choices))
        if span.text_characters:
            span.add(transcript.attributes(_attributes.finish_reasons(timeline, choices)))

    def _note_result(self, span: RequestSpan, result: Embeddings | Ranking) -> None:
        self._note_model(span, result.model)
        span.add({"gen_ai.usage.input_tokens": result.prompt_tokens})
        if result.load_s:
            span.add_phases([Phase("load", 0, min(result.load_s, span.elapsed_s()))])

    def _note_model(self, span: RequestSpan, model: str) -> None:
        self._served_models.add(model)
        span.name_model(model)
        span.add({"gen_ai.response.model": model})
