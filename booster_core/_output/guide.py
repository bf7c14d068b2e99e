"""Holds an answer to its grammars, a token at a time."""

from collections.abc import Collection

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from .._contracts.backend import Logits
from .._errors import InvalidRequest
from .grammars import Grammars, tidy

# In JSON, a number ends after this many digits in a row if it can. Small models count on for ever.
_MOST_DIGITS = 40


class Guide:
    """A token is allowed if any of the matchers allows it. Those that do not are dropped."""

    def __init__(
        self,
        grammars: Grammars,
        matchers: dict[str, LLMatcher],
        end_tokens: Collection[int],
        *,
        is_json: bool,
    ) -> None:
        self._grammars = grammars
        self._is_json = is_json
        self._digits = 0
        self.matchers = matchers
        self._end_tokens = list(end_tokens)

    def restrict(self, logits: Logits, *, never: Collection[int], also: int | None) -> None:
        bits = np.zeros(1, np.uint8)
        for matcher in self.matchers.values():
            bits = bits | np.frombuffer(matcher.compute_bitmask(), np.uint8)
            if matcher.is_error():
                raise _stuck(matcher)
        barred = np.unpackbits(~bits, count=len(logits) + 1, bitorder="little").view(np.bool_)
        barred[list(never)] = True
        barred[self._end_tokens] = barred[-1]
        if self._is_json and self._digits >= _MOST_DIGITS:
            self._end_number(barred[:-1])
        if also is not None:
            barred[also] = False
        np.putmask(logits, barred[:-1], -np.inf)

    def take(self, token: int, piece: bytes) -> None:
        digits = len(piece) - len(piece.rstrip(b"0123456789"))
        self._digits = digits + self._digits * (digits == len(piece))
        fitting = {name: m for name, m in self.matchers.items() if m.consume_token(token)}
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

    def _end_number(self, barred: NDArray[np.bool_]) -> None:
        is_in_string = not barred[self._grammars.encode("x")].all()
        if not is_in_string and not (without := barred | self._grammars.begins_with_digit).all():
            barred[:] = without


def _stuck(matcher: LLMatcher) -> InvalidRequest:
    cause = tidy(matcher.get_error())
    return InvalidRequest(f"the grammar cannot be followed further: {cause}; simplify it")
