"""The types of weights. Each is a row here, and a file of its name in `kernels/types`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]


@cache
def _moved_bits() -> Words:
    """For each 16 bits, the word in which bit 4 * i + j has gone to bit i of byte j."""
    bits = np.arange(1 << 16, dtype=np.uint32)
    return np.bitwise_or.reduce([(bits >> n & 1) << (n % 4 * 8 + n // 4) for n in range(16)])  # type: ignore[no-any-return]


def _spread_fifth_bits(words: Words) -> None:
    fifth = words[..., 0, :]
    fifth[:] = _moved_bits()[fifth & 0xFFFF] | _moved_bits()[fifth >> 16] << 4


@dataclass(frozen=True)
class WeightType:
    """A GGUF block, seen as 16-bit fields and 32-bit words."""

    values: int
    halves: int
    words: int
    halves_last: bool = False
    largest_code: int = 0
    """0 for floats."""
    scales: int = 1
    """For each 32 weights."""
    rearrange: Callable[[Words], None] | None = None

    def row_bytes(self, width: int) -> int:
        return width // self.values * (2 * self.halves + 4 * self.words)

    def repack(self, rows: NDArray[np.uint8], tile: int) -> NDArray[np.uint8]:
        """Interleave each `tile` rows of the file, as `kernels/lanes.cl` describes."""
        fields = [("halves", "<u2", (self.halves,)), ("words", "<u4", (self.words,))]
        source = rows.view(fields[::-1] if self.halves_last else fields)
        source = source.reshape(len(rows) // tile, tile, -1)
        layout = [(name, kind, (*count, tile)) for name, kind, count in fields]
        packed = np.empty((len(source), source.shape[2]), layout)
        for name in ("halves", "words"):
            packed[name] = source[name].transpose(0, 2, 3, 1)
        if self.rearrange:
            self.rearrange(packed["words"])
        return packed.reshape(-1).view(np.uint8)


TYPES = {
    "F32": WeightType(32, halves=0, words=32),
    "F16": WeightType(32, halves=32, words=0),
    "BF16": WeightType(32, halves=32, words=0),
    "Q8_0": WeightType(32, halves=1, words=8, largest_code=127),
    "Q4_0": WeightType(32, halves=1, words=4, largest_code=15),
    "Q5_0": WeightType(32, halves=1, words=5, largest_code=31, rearrange=_spread_fifth_bits),
    "Q4_K": WeightType(256, halves=2, words=35, largest_code=15),
    "Q5_K": WeightType(256, halves=2, words=43, largest_code=31),
    "Q6_K": WeightType(256, halves=1, words=52, halves_last=True, largest_code=63, scales=2),
    "TQ1_0": WeightType(256, halves=1, words=13, halves_last=True, largest_code=2),
    "TQ2_0": WeightType(256, halves=1, words=16, halves_last=True, largest_code=3),
}
