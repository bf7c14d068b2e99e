"""Where a sequence's media lie. The core counts cells, and llama.cpp positions.

They differ with M-RoPE, where all the cells of a piece have one position and cannot be parted. So a
sequence that ends inside a piece holds none of it, and the saved part that has a piece's last cell
has all of it.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple, Self

_MARK = struct.Struct("<IIII")
_COUNT = struct.Struct("<I")


class Mark(NamedTuple):
    start: int
    cells: int
    positions: int
    """How far the next token lies beyond the piece's start."""
    held: int
    """The positions that its cells take in the cache."""


@dataclass(frozen=True)
class Layout:
    marks: tuple[Mark, ...] = ()

    def whole(self, n: int) -> int:
        """The longest prefix, of at most `n` cells, that does not end inside a piece."""
        return next((m.start for m in self.marks if m.start < n < m.start + m.cells), n)

    def position(self, n: int) -> int:
        """Of what follows the first `n` cells."""
        n = self.whole(n)
        return n - sum(mark.cells - mark.positions for mark in self.marks if mark.start < n)

    def held(self, n: int) -> int:
        """One more than the last position that the first `n` cells take."""
        n = self.whole(n)
        gap = sum(m.positions - m.held for m in self.marks if m.start + m.cells == n)
        return self.position(n) - gap

    def cells(self, held: int) -> int:
        """The inverse of `held`."""
        shift = 0
        for mark in self.marks:
            if held + shift <= mark.start:
                break
            if held + shift <= mark.start + mark.positions:
                return mark.start + mark.cells
            shift += mark.cells - mark.positions
        return held + shift

    def between(self, start: int, end: int) -> Self:
        return type(self)(tuple(m for m in self.marks if start - m.cells < m.start < end))

    def joined(self, *marks: Mark) -> Self:
        return type(self)(tuple(sorted({*self.marks, *marks})))

    def pack(self) -> bytes:
        return b"".join(_MARK.pack(*mark) for mark in self.marks) + _COUNT.pack(len(self.marks))


def unpack(saved: memoryview) -> tuple[memoryview, list[Mark]]:
    """Parts saved state from the packed layout that follows it."""
    end = len(saved) - _COUNT.size
    start = end - _COUNT.unpack(saved[end:])[0] * _MARK.size if end >= 0 else -1
    if start < 0:
        raise ValueError("its list of images is cut short")
    return saved[:start], [Mark(*mark) for mark in _MARK.iter_unpack(saved[start:end])]
