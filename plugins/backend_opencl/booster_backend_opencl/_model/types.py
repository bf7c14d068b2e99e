"""The types of weights. Each is a row here, and a file of its name in `kernels/types`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]


@cache
def _moved_fields(bits: int) -> Words:
    """For each 16 bits, the word in which field 4 * i + j has gone to field i of byte j."""
    values, mask = np.arange(1 << 16, dtype=np.uint32), (1 << bits) - 1
    moved = np.zeros_like(values)
    for field in range(16 // bits):
        moved |= (values >> field * bits & mask) << (field % 4 * 8 + field // 4 * bits)
    return moved


def _spread(chosen: slice, bits: int = 1) -> Callable[[Words], None]:
    """Reorders the fields in some words of a block, so that a shift and a mask give four codes."""

    def rearrange(words: Words) -> None:
        own, moved = words[..., chosen, :], _moved_fields(bits)
        own[:] = moved[own & 0xFFFF] | moved[own >> 16] << 4

    return rearrange


def _gather_six_bits(words: Words) -> None:
    """Q6_K has the low and the high bits of its codes apart. Of each four groups, this makes three
    whole, and puts the codes of the fourth into the two spare bits of those."""
    nibble, pair = np.uint32(0x0F0F0F0F), np.uint32(0x30303030)
    stored = words[..., :48, :].copy()
    for side in range(2):
        even, odd = (stored[..., 16 * side + at : 16 * side + at + 8, :] for at in (0, 8))
        high = stored[..., 32 + 8 * side : 40 + 8 * side, :]
        spare = np.uint32(0xC0C0C0C0)
        words[..., 24 * side : 24 * side + 8, :] = even & nibble | high << 4 & pair | odd << 2 & spare
        words[..., 24 * side + 8 : 24 * side + 16, :] = odd & (nibble | spare) | high << 2 & pair
        words[..., 24 * side + 16 : 24 * side + 24, :] = even >> 4 & nibble | high & (pair | spare)


def _widen_exponents(rows: Bytes) -> Bytes:
    """An MXFP4 block begins with a byte e that stands for 2^(e - 128). It becomes a bfloat16."""
    blocks = rows.reshape(len(rows), -1, 17)
    widened = np.empty((*blocks.shape[:2], 18), np.uint8)
    widened[..., 2:] = blocks[..., 1:]
    widened.view("<u2")[..., 0] = (np.maximum(blocks[..., 0], 1).astype(np.uint16) - 1) << 7
    return widened.reshape(len(rows), -1)


class Rounding(IntEnum):
    """How a matmul's input is quantized, where the kernels multiply integers.

    Products of bytes are summed in shorts for as long as those cannot overflow. A scale that limits
    sums of inputs, and not only each one, makes that longer for less than a bit of precision.
    """

    TO_BYTE_PAIRS = 0
    """Each two neighbours add up to at most 128."""
    TO_BYTE_QUADS = 1
    """Any of the four that meet in a short add up to at most 136, for codes of up to 240."""
    TO_SHORTS = 2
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
    widen: Callable[[Bytes], Bytes] | None = None
    """For a block whose size in the file is odd."""
    rearrange: Callable[[Words], None] | None = None

    @property
    def rounding(self) -> Rounding:
        if self.signed:
            return Rounding.TO_SHORTS
        return Rounding.TO_BYTE_QUADS if self.largest_code > 127 else Rounding.TO_BYTE_PAIRS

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
    "Q1_0": WeightType(128, halves=1, words=4, largest_code=1, rearrange=_spread(slice(4))),
    "Q2_0": WeightType(64, halves=1, words=4, largest_code=3, rearrange=_spread(slice(4), bits=2)),
    "Q4_0": WeightType(32, halves=1, words=4, largest_code=15),
    "Q4_1": WeightType(32, halves=2, words=4, largest_code=15),
    "Q5_0": WeightType(32, halves=1, words=5, largest_code=31, rearrange=_spread(slice(1))),
    "Q5_1": WeightType(32, halves=2, words=5, largest_code=31, rearrange=_spread(slice(1))),
    "Q2_K": WeightType(256, halves=2, words=20, halves_last=True, largest_code=3, scales=2),
    "Q3_K": WeightType(256, halves=1, words=27, halves_last=True, largest_code=7, scales=2),
    "Q4_K": WeightType(256, halves=2, words=35, largest_code=15),
    "Q5_K": WeightType(256, halves=2, words=43, largest_code=31),
    "Q6_K": WeightType(256, halves=1, words=52, halves_last=True, largest_code=63, scales=2, rearrange=_gather_six_bits),
    "IQ1_S": WeightType(256, halves=1, words=12, largest_code=18),
    "IQ1_M": WeightType(256, halves=0, words=14, largest_code=18, scales=2),
    "IQ2_XXS": WeightType(256, halves=1, words=16, largest_code=86),
    "IQ2_XS": WeightType(256, halves=1, words=18, largest_code=86, scales=2),
    "IQ2_S": WeightType(
        256, halves=1, words=20, largest_code=86, scales=2, rearrange=_spread(slice(8, 16))
    ),
    "IQ3_XXS": WeightType(256, halves=1, words=24, largest_code=124),
    "IQ3_S": WeightType(256, halves=1, words=27, largest_code=30, rearrange=_spread(slice(18, 26))),
    "IQ4_NL": WeightType(32, halves=1, words=4, largest_code=240),
    "IQ4_XS": WeightType(256, halves=2, words=33, largest_code=240),
    "MXFP4": WeightType(32, halves=1, words=4, largest_code=24, widen=_widen_exponents),
    "TQ1_0": WeightType(256, halves=1, words=13, halves_last=True, largest_code=2),
    "TQ2_0": WeightType(256, halves=1, words=16, halves_last=True, largest_code=3),
}
