"""The span of one request to a model, with its children."""

import asyncio
import time
from collections.abc import Iterable

from opentelemetry.trace import SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from booster_core import current_caller

from . import _attributes, _text
from ._attributes import Attributes
from ._timeline import Phase


class RequestSpan:
    """It begins when it is made, inside the caller's trace if the caller sent a `traceparent`.

    It never becomes the current span, since a generator's steps may run in different contexts.
    """

    def __init__(self, tracer: Tracer, operation: str, text_characters: int) -> None:
        caller = current_caller()
        self._tracer, self._operation = tracer, operation
        self._began_ns, self._began_s = time.time_ns(), time.perf_counter()
        self._span = tracer.start_span(
            operation,
            TraceContextTextMapPropagator().extract(caller.headers),
            SpanKind.SERVER,
            _attributes.of_call(operation, caller),
            start_time=self._began_ns,
        )
        self.is_recording = self._span.is_recording()
        self.text_characters = text_characters if self.is_recording else 0
        """How much text an attribute may hold. With 0, the span holds none at all."""

    def elapsed_s(self) -> float:
        return time.perf_counter() - self._began_s

    def add(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def name_model(self, model: str) -> None:
        """`model` must be the Engine's own name for it, as a client's could be any text."""
        self._span.update_name(f"{self._operation} {model}")
        self.add({"gen_ai.request.model": model})

    def note_error(self, error: BaseException) -> None:
        """An error's message may quote the prompt, so it counts as text."""
        if isinstance(error, asyncio.CancelledError | GeneratorExit):
            self.add({"booster.cancelled": True})  # the client hung up, and nothing went wrong
            return
        self.add({"error.type": type(error).__name__})
        self._span.set_status(StatusCode.ERROR, _text.cut(str(error), self.text_characters) or None)

    def add_phases(self, phases: Iterable[Phase]) -> None:
        parent = set_span_in_context(self._span)
        for phase in phases:
            child = self._tracer.start_span(phase.name, parent, start_time=self._ns(phase.start_s))
            if phase.choice is not None:
                child.set_attribute("booster.choice", phase.choice)
            child.end(self._ns(phase.end_s))

    def end(self) -> None:
        self._span.end(self._ns(self.elapsed_s()))

    def _ns(self, elapsed_s: float) -> int:
        """Unix time, counted from the beginning, so that a step of the clock bends no span."""
        return self._began_ns + round(elapsed_s * 1e9)
