"""Maps the token counts of the core to the positions of llama.cpp, in a sequence with images.

The two differ with M-RoPE, where all tokens of an image chunk share one cache position and cannot
be separated. So a prefix that ends inside a chunk holds none of it, and the saved part that has a
chunk's last token has all of it.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple, Self

_EXTENT = struct.Struct("<IIII")
_COUNT = struct.Struct("<I")


class ChunkExtent(NamedTuple):
    """Where one image chunk lies in its sequence. `start` counts tokens."""

    start: int
    tokens: int
    positions: int
    """How far the chunk advances the position of the next token."""
    cached_positions: int
    """How many positions the chunk's own tokens take in the KV cache."""

    @property
    def end(self) -> int:
        return self.start + self.tokens


@dataclass(frozen=True)
class PositionMap:
    """The image chunks of one sequence, in order."""

    chunks: tuple[ChunkExtent, ...] = ()

    def next_position(self, n: int) -> int:
        """The position of the token that follows the first `n`."""
        n = self._outside_chunks(n)
        return n - sum(chunk.tokens - chunk.positions for chunk in self.chunks if chunk.start < n)

    def cache_length(self, n: int) -> int:
        """One more than the last position that the first `n` tokens take in the KV cache."""
        n = self._outside_chunks(n)
        gap = sum(c.positions - c.cached_positions for c in self.chunks if c.end == n)
        return self.next_position(n) - gap

    def token_count(self, cache_length: int) -> int:
        """The inverse of `cache_length`."""
        count = cache_length
        for chunk in self.chunks:
            if count <= chunk.start:
                break
            if count <= chunk.start + chunk.positions:
                return chunk.end
            count += chunk.tokens - chunk.positions
        return count

    def between(self, start: int, end: int) -> Self:
        """Keep the chunks that overlap this range of tokens."""
        return type(self)(tuple(c for c in self.chunks if c.end > start and c.start < end))

    def with_chunks(self, *chunks: ChunkExtent) -> Self:
        return type(self)(tuple(sorted({*self.chunks, *chunks})))

    def pack(self) -> bytes:
        extents = b"".join(_EXTENT.pack(*chunk) for chunk in self.chunks)
        return extents + _COUNT.pack(len(self.chunks))

    def _outside_chunks(self, n: int) -> int:
        """The longest prefix, of at most `n` tokens, that does not end inside a chunk."""
        return next((chunk.start for chunk in self.chunks if chunk.start < n < chunk.end), n)


def split_saved_state(saved: memoryview) -> tuple[memoryview, list[ChunkExtent]]:
    """Separate llama.cpp's state from the packed PositionMap that follows it."""
    end = len(saved) - _COUNT.size
    start = end - _COUNT.unpack(saved[end:])[0] * _EXTENT.size if end >= 0 else -1
    if start < 0:
        raise ValueError("its list of images is cut short")
    return saved[:start], [ChunkExtent(*fields) for fields in _EXTENT.iter_unpack(saved[start:end])]
