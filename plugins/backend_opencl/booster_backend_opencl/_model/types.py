"""The types of weights. Each is a row here, and a file of its name in `kernels/types`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .rearranging import Bytes, Words, look_up_iq3_s, spread, widen_exponents


class Rounding(IntEnum):
    """How a matmul's input is quantized, where the kernels multiply integers.

    Products of bytes are summed in shorts for as long as those cannot overflow. A scale that limits
    sums of inputs, and not only each one, makes that longer for less than a bit of precision.
    """

    TO_BYTES = 0
    TO_BYTE_PAIRS = 1
    """Each two neighbours add up to at most 128, for codes of 6 and 7 bits."""
    TO_BYTE_QUADS = 2
    """Any of the four that meet in a short add up to at most 136, for codes of up to 240."""
    TO_SHORTS = 3
    """Twelve bits, for Q8_0's signed bytes, which are finer than a byte of input would be."""


@dataclass(frozen=True)
class WeightType:
    """A GGUF block, seen as 16-bit fields and 32-bit words."""

    values: int
    halves: int
    words: int
    halves_last: bool = False
    largest_code: int = 0
    """0 for floats."""
    signed: bool = False
    """Whether codes are signed bytes. Otherwise they count from 0, and an offset shifts them."""
    scales: int = 1
    """For each 32 weights."""
    points: int = 0
    """For a type that chooses its weights from a grid: how many points make 32 of them."""
    widen: Callable[[Bytes], Bytes] | None = None
    """For a type whose blocks are larger here than in the file."""
    rearrange: Callable[[Words], None] | None = None

    @property
    def rounding(self) -> Rounding:
        if self.signed:
            return Rounding.TO_SHORTS
        if self.largest_code > 127:
            return Rounding.TO_BYTE_QUADS
        return Rounding.TO_BYTE_PAIRS if self.largest_code > 31 else Rounding.TO_BYTES

    def row_bytes(self, width: int) -> int:
        return width // self.values * (2 * self.halves + 4 * self.words)

    def repack(self, rows: Bytes, tile: int) -> Bytes:
        """Interleave each `tile` rows of the file, as `kernels/lanes.cl` describes."""
        if self.widen:
            rows = self.widen(rows)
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
    "Q8_0": WeightType(32, halves=1, words=8, largest_code=127, signed=True),
    "Q1_0": WeightType(128, halves=1, words=4, largest_code=1, rearrange=spread(slice(4))),
    "Q2_0": WeightType(64, halves=1, words=4, largest_code=3, rearrange=spread(slice(4), bits=2)),
    "Q4_0": WeightType(32, halves=1, words=4, largest_code=15),
    "Q4_1": WeightType(32, halves=2, words=4, largest_code=15),
    "Q5_0": WeightType(32, halves=1, words=5, largest_code=31, rearrange=spread(slice(1))),
    "Q5_1": WeightType(32, halves=2, words=5, largest_code=31, rearrange=spread(slice(1))),
    "Q2_K": WeightType(256, halves=2, words=20, halves_last=True, largest_code=3, scales=2),
    "Q3_K": WeightType(256, halves=1, words=27, halves_last=True, largest_code=7, scales=2),
    "Q4_K": WeightType(256, halves=2, words=35, largest_code=15),
    "Q5_K": WeightType(256, halves=2, words=43, largest_code=31),
    "Q6_K": WeightType(256, halves=1, words=52, halves_last=True, largest_code=63, scales=2),
    "IQ1_S": WeightType(256, halves=1, words=12, largest_code=18, points=4),
    "IQ1_M": WeightType(256, halves=0, words=14, largest_code=18, points=4, scales=2),
    "IQ2_XXS": WeightType(256, halves=1, words=16, largest_code=86, points=4),
    "IQ2_XS": WeightType(256, halves=1, words=18, largest_code=86, points=4, scales=2),
    "IQ2_S": WeightType(
        256, halves=1, words=20, largest_code=86, points=4, scales=2, rearrange=spread(slice(8, 16))
    ),
    "IQ3_XXS": WeightType(256, halves=1, words=24, largest_code=124, points=8),
    "IQ3_S": WeightType(256, halves=1, words=33, largest_code=15, widen=look_up_iq3_s),
    "IQ4_NL": WeightType(32, halves=1, words=4, largest_code=240),
    "IQ4_XS": WeightType(256, halves=2, words=33, largest_code=240),
    "MXFP4": WeightType(32, halves=1, words=4, largest_code=24, widen=widen_exponents),
    "TQ1_0": WeightType(256, halves=1, words=13, halves_last=True, largest_code=2),
    "TQ2_0": WeightType(256, halves=1, words=16, halves_last=True, largest_code=3),
}
