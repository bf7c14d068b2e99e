"""Remembers which token each stretch of an answer's text came from, while that text is held."""

from collections import deque
from dataclasses import dataclass

from .._contracts.events import Logprob


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    logprob: Logprob | None
    """None for a control token, which is read as markup and never reaches the caller."""


class Spans:
    def __init__(self) -> None:
        self._spans: deque[_Span] = deque()
        self._length = 0

    def add(self, text: str, logprob: Logprob | None, *, is_control: bool) -> None:
        start, self._length = self._length, self._length + len(text)
        if is_control or logprob:
            self._spans.append(_Span(start, self._length, None if is_control else logprob))

    def release(self, text: str, later: int) -> tuple[str, tuple[Logprob, ...]]:
        """The text without its control tokens, and the logprobs of the tokens that begin in it.

        `later` characters have come after it. Whatever came before it is forgotten.
        """
        end = self._length - later
        start = shown_from = end - len(text)
        pieces, logprobs = [], []
        while self._spans and (span := self._spans[0]).start < end:
            if span.logprob is None and span.end > start:
                pieces.append(text[shown_from - start : max(span.start - start, 0)])
                shown_from = span.end
                if span.end > end:
                    break
            elif span.logprob and (span.start >= start or span.end > start):
                logprobs.append(span.logprob)
            self._spans.popleft()
        return "".join(pieces) + text[shown_from - start :], tuple(logprobs)
