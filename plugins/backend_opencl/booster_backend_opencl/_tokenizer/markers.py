"""Finds markers: the control and added tokens, which are matched whole before all else."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby

_TAKEN = b"\xff"  # in no UTF-8 text, so in no marker
_SPACES = re.compile(rb"\s*")


class Markers:
    def __init__(self, ids: Mapping[bytes, int], stripping: Collection[int]) -> None:
        """The markers in `stripping` swallow the white space after them."""
        self._ids, self._stripping = ids, stripping
        # Of two that overlap the longer wins, even if it starts later. Hence a pass per length.
        ordered = sorted(ids, key=lambda text: (-len(text), text))
        self._passes = [_outline(list(texts)) for _, texts in groupby(ordered, key=len)]

    def split(self, text: bytes) -> Iterator[bytes | int]:
        """The markers' ids and the stretches of text between them, in order."""
        done = 0
        for start, end, token in sorted(self._find(bytearray(text))):
            if done < start:
                yield text[done:start]
            yield token
            done = end
        if done < len(text):
            yield text[done:]

    def _find(self, text: bytearray) -> Iterator[tuple[int, int, int]]:
        for outline in self._passes:
            at = 0
            while match := outline.search(text, at):
                start, at = match.span()
                if (token := self._ids.get(bytes(match[0]))) is None:
                    at = start + 1
                    continue
                if token in self._stripping and (spaces := _SPACES.match(text, at)):
                    at = spaces.end()
                text[start:at] = _TAKEN * (at - start)
                yield start, at, token


def _outline(texts: list[bytes]) -> re.Pattern[bytes]:
    """Matches these sorted texts of one length, and a few look-alikes.

    Listing the bytes that each position may hold keeps it small for thousands of numbered markers.
    """
    branches = (
        b"".join(b"[%s]" % re.escape(bytes(set(column))) for column in zip(*group, strict=True))
        for _, group in groupby(texts, key=lambda text: text[0])
    )
    return re.compile(b"|".join(branches))
