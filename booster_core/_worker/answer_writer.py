"""Stands between an answer's parser and its caller, and may end the text between two lines.

That is for code completion, which should stop where its block ends, or once its time is up.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from .._contracts.events import Event, Logprob, Text
from .._contracts.request import GenerateRequest


class AnswerWriter:
    """Emits the parts of one choice, up to the request's `min_indent` or `soft_timeout_s`."""

    def __init__(self, request: GenerateRequest, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._min_indent = request.min_indent
        self._timeout_s = request.soft_timeout_s or math.inf
        self._has_limits = bool(request.min_indent or request.soft_timeout_s)
        self._late_at: float | None = None
        # The white space so far at the start of a line. It is None once the line has anything
        # else, and in the first line, which continues the prompt's.
        self._indent: int | None = None
        self.is_cut = False
        self.unwritten_logprobs: list[Logprob] = []
        """Those of the tokens after the last part that was emitted."""

    def note_token(self, logprob: Logprob | None) -> None:
        """Call this for each token, before the parser reads it."""
        if self._late_at is None:
            self._late_at = time.perf_counter() + self._timeout_s
        if logprob:
            self.unwritten_logprobs.append(logprob)

    def write(self, event: Event) -> None:
        if self.is_cut:
            return
        if isinstance(event, Text) and self._has_limits:
            event = replace(event, text=self._within_limits(event.text))
            if not event.text:
                return
        if not isinstance(event, Text):
            self.unwritten_logprobs.clear()
        elif event.logprobs:
            self._drop_logprobs_through(event.logprobs[-1])
        self._emit(event)

    def _drop_logprobs_through(self, last_written: Logprob) -> None:
        for at, logprob in enumerate(self.unwritten_logprobs):
            if logprob is last_written:
                del self.unwritten_logprobs[: at + 1]
                return

    def _within_limits(self, text: str) -> str:
        is_late = self._late_at is not None and time.perf_counter() > self._late_at
        for at, character in enumerate(text):
            if self._indent is not None and character in " \t":
                self._indent += 1
            elif self._indent is not None and self._indent < self._min_indent:
                self.is_cut = True
                return text[:at]
            elif character != "\n":
                self._indent = None
            elif is_late:
                self.is_cut = True
                return text[: at + 1]
            else:
                self._indent = 0
        return text
