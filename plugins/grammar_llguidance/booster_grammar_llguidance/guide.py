"""Holds an answer to its grammars, a token at a time."""

from collections.abc import Collection
from functools import reduce

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from booster_core._contracts.backend import Logits
from booster_core._contracts.errors import InvalidRequest

from .grammars import Grammars, tidy

ANSWER = "answer"
"""The name of a constraint's matcher. No control token may stand in the text that it holds."""

# In JSON, a number ends after this many digits in a row if it can. Small models count on for ever.
_MOST_DIGITS = 40


class Guide:
    """A token is allowed if any of the matchers allows it. Those that do not are dropped."""

    def __init__(
        self,
        grammars: Grammars,
        matchers: dict[str, LLMatcher],
        end_tokens: Collection[int],
        markers: Collection[int],
        *,
        is_json: bool,
    ) -> None:
        self._grammars = grammars
        self._is_json = is_json
        self._digits = 0
        self.matchers = matchers
        self._end_tokens = list(end_tokens)
        self._markers = list(markers)

    def restrict(self, logits: Logits) -> None:
        barred = reduce(np.logical_and, (self._barred(name, len(logits)) for name in self.matchers))
        barred[self._end_tokens] = barred[-1]
        if self._is_json and self._digits >= _MOST_DIGITS:
            self._end_number(barred[:-1])
        np.putmask(logits, barred[:-1], -np.inf)

    def take(self, token: int, piece: bytes) -> None:
        digits = len(piece) - len(piece.rstrip(b"0123456789"))
        self._digits = digits + self._digits * (digits == len(piece))
        fitting = {name: m for name, m in self.matchers.items() if m.consume_token(token)}
        if token in self._markers and len(fitting) > 1:
            fitting.pop(ANSWER, None)
        if not fitting:
            raise _stuck(next(iter(self.matchers.values())))
        self.matchers = fitting

    def forced(self) -> list[int]:
        """The tokens that must come next."""
        first, *others = self.matchers.values()
        return [] if others else first.compute_ff_tokens()

    @property
    def complete(self) -> bool:
        """Whether nothing more can follow."""
        return all(
            matcher.is_stopped() and not matcher.is_error() for matcher in self.matchers.values()
        )

    def _barred(self, name: str, tokens: int) -> NDArray[np.bool_]:
        """For each token, and lastly for the end, whether this matcher rules it out."""
        matcher = self.matchers[name]
        bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        if matcher.is_error():
            raise _stuck(matcher)
        barred = np.unpackbits(~bits, count=tokens + 1, bitorder="little").view(np.bool_)
        if name == ANSWER:
            barred[self._markers] = True
        return barred

    def _end_number(self, barred: NDArray[np.bool_]) -> None:
        is_in_string = not barred[self._grammars.encode("x")].all()
        if not is_in_string and not (without := barred | self._grammars.begins_with_digit).all():
            barred[:] = without


def _stuck(matcher: LLMatcher) -> InvalidRequest:
    cause = tidy(matcher.get_error())
    return InvalidRequest(f"the grammar cannot be followed further: {cause}; simplify it")
