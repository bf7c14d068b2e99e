"""DRY's sequence breakers: strings, such as a line break, across which no repeat is counted."""

import re
from collections.abc import Sequence

import numpy as np


class Breakers:
    """One set of breakers, for one vocabulary."""

    def __init__(self, pieces: Sequence[bytes], texts: frozenset[str]) -> None:
        self._pieces = pieces
        breakers = [text.encode() for text in texts if text]
        self._long_breakers = [breaker for breaker in breakers if len(breaker) > 1]
        self._reach = max(map(len, breakers), default=1) - 1
        self.in_token = np.zeros(len(pieces), np.bool_)
        """Whether each token's own text holds a whole breaker."""
        if breakers:
            search = re.compile(b"|".join(map(re.escape, breakers))).search
            self.in_token[:] = [search(piece) is not None for piece in pieces]

    def read(self, before: bytes, token: int) -> tuple[bool, bytes]:
        """Whether a breaker ends in `token`, and the text to pass as `before` for the next one."""
        text = before + self._pieces[token]
        ends_here = bool(self.in_token[token]) or any(
            breaker in text[max(len(before) - len(breaker) + 1, 0) :]
            for breaker in self._long_breakers
        )
        return ends_here, text[max(len(text) - self._reach, 0) :]
