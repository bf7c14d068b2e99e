"""Holds an answer to its grammars, a token at a time."""

from collections.abc import Collection

import numpy as np
from llguidance import LLMatcher

from .._contracts.backend import Logits
from .._errors import BoosterError, InvalidRequest
from .grammars import tidy


class Guide:
    """A token is allowed if any of the matchers allows it. Those that do not are dropped."""

    def __init__(self, matchers: dict[str, LLMatcher], end_tokens: Collection[int]) -> None:
        self.matchers = matchers
        self._end_tokens = list(end_tokens)

    def restrict(self, logits: Logits, *, never: Collection[int], also: int | None) -> None:
        bits = np.zeros(1, np.uint8)
        for matcher in self.matchers.values():
            bits = bits | np.frombuffer(matcher.compute_bitmask(), np.uint8)
            if matcher.is_error():
                cause = tidy(matcher.get_error())
                raise InvalidRequest(f"the grammar cannot be followed further: {cause}")
        barred = np.unpackbits(~bits, count=len(logits) + 1, bitorder="little").view(np.bool_)
        barred[list(never)] = True
        barred[self._end_tokens] = barred[-1]
        if also is not None:
            barred[also] = False
        np.putmask(logits, barred[:-1], -np.inf)

    def take(self, token: int) -> None:
        self.matchers = {name: m for name, m in self.matchers.items() if m.consume_token(token)}
        if not self.matchers:
            raise BoosterError(f"the sampler chose the token {token}, which the grammar forbids")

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
