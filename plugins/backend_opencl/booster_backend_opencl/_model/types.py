"""The weight types, and how loading repacks their GGUF blocks. Repacking changes no weight.

Each type has a row in `TYPES`, and a decoder with its name in `kernels/types`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from .codebooks import grid_ranks

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]


class InputQuant(IntEnum):
    """How a matmul's input is quantized, where the kernels multiply integers."""

    TO_INT8 = 0
    """One scale for each 32 inputs."""
    TO_INT8_BLOCKS = 1
    """One scale for each 256, so that a CPU sums a whole block of weights as integers."""
    TO_INT8_QUADS = 2
    """One scale for each 32, at which any of the four inputs in one of AVX2's int16 sums add up to
    at most 136. Codes of up to 240 then cannot overflow it. That costs less than one bit."""
    TO_FLOAT = 3
    """Not quantized, but laid out for a GPU's matmul of float weights."""


@dataclass(frozen=True)
class WeightType:
    """The layout of a GGUF block, as 16-bit fields (mostly fp16 scales) and 32-bit words."""

    block_size: int
    fp16s: int
    words: int
    fp16s_last: bool = False
    max_code: int = 0
    """The largest integer that a decoder gives for a weight, or 0 for a float type."""
    zero_code: float | None = None
    """The code that stands for the weight 0, or None if a block stores its minimum instead."""
    sub_scales: bool = False
    """Whether the decoder gives each scale as the block's scale and a small integer factor."""
    signed: bool = False
    """Whether codes are signed bytes. Otherwise they count from 0, and an offset shifts them."""
    scales: int = 1
    """The number of scales for each 32 weights."""
    points: int = 0
    """For an IQ type with a grid: the number of grid points for each 32 weights."""
    widen: Callable[[Bytes], Bytes] | None = None
    """Converts the file's blocks to larger ones that are faster to decode."""
    transposed: slice | None = None
    """The words whose bit fields are reordered, so that a shift and a mask give four codes."""
    field_bits: int = 1

    @property
    def is_quantized(self) -> bool:
        return self.max_code > 0

    @property
    def input_quant(self) -> InputQuant:
        if self.sub_scales:
            return InputQuant.TO_INT8_BLOCKS
        return InputQuant.TO_INT8_QUADS if self.max_code > 127 else InputQuant.TO_INT8

    @property
    def biased_code(self) -> int:
        """The zero code for which `Quantize` prepares a bias. A CPU adds 128 to signed codes."""
        return 0 if self.sub_scales else int(self.zero_code or 0) + 128 * self.signed

    def row_bytes(self, width: int) -> int:
        return width // self.block_size * (2 * self.fp16s + 4 * self.words)

    def repack(self, rows: Bytes, tile: int) -> Bytes:
        """Interleave each `tile` rows of the file, as `kernels/blocks.cl` describes."""
        if self.widen:
            rows = self.widen(rows)
        fields = [("fp16s", "<u2", (self.fp16s,)), ("words", "<u4", (self.words,))]
        source = rows.view(fields[::-1] if self.fp16s_last else fields)
        source = source.reshape(len(rows) // tile, tile, -1)
        layout = [(name, kind, (*count, tile)) for name, kind, count in fields]
        packed = np.empty((len(source), source.shape[2]), layout)
        for name in ("fp16s", "words"):
            packed[name] = source[name].transpose(0, 2, 3, 1)
        if self.transposed:
            words, moved = packed["words"][..., self.transposed, :], _moved_fields(self.field_bits)
            words[:] = moved[words & 0xFFFF] | moved[words >> 16] << 4
        return packed.reshape(-1).view(np.uint8)


@cache
def _moved_fields(bits: int) -> Words:
    """A table from 16 bits to the word in which their field 4 * i + j is field i of byte j."""
    values, mask = np.arange(1 << 16, dtype=np.uint32), (1 << bits) - 1
    moved = np.zeros_like(values)
    for field in range(16 // bits):
        moved |= (values >> field * bits & mask) << (field % 4 * 8 + field // 4 * bits)
    return moved


def widen_exponents(rows: Bytes) -> Bytes:
    """An MXFP4 block begins with a byte e that stands for 2^(e - 128). It becomes a bfloat16."""
    blocks = rows.reshape(len(rows), -1, 17)
    widened = np.empty((*blocks.shape[:2], 18), np.uint8)
    widened[..., 2:] = blocks[..., 1:]
    widened.view("<u2")[..., 0] = (np.maximum(blocks[..., 0], 1).astype(np.uint16) - 1) << 7
    return widened.reshape(len(rows), -1)


def widen_iq3_s(rows: Bytes) -> Bytes:
    """Replace grid indexes with the weights, odd numbers from -15 to 15, as nibbles. A block grows
    from 110 bytes to 134, and decodes three times as fast."""
    blocks = rows.reshape(-1, 110)
    points, flips, ninth_bits = _iq3_s_tables()
    indexes = ninth_bits.take(blocks[:, 66:74], axis=0).reshape(-1, 32)
    indexes |= blocks.view("<u2")[:, 1:33]
    nibbles = points.take(indexes)
    nibbles ^= flips.take(blocks[:, 74:106])
    widened = np.concatenate([blocks[:, :2], blocks[:, 106:], nibbles.view(np.uint8)], axis=1)
    return widened.reshape(len(rows), -1)


@cache
def _iq3_s_tables() -> tuple[Words, Words, NDArray[np.intp]]:
    """Three tables that decode IQ3_S eight weights at a time, into the nibbles of a word.

    The first gives the magnitudes for two 9-bit grid indexes: their low bytes, then both high bits.
    The second gives the bits to flip for a byte of signs. The third splits a byte of high bits into
    four pairs, each shifted to its place in an index of the first table.
    """
    single = (grid_ranks("IQ3_S")[1] + 8).view("<u4").ravel()
    both, byte = np.arange(1 << 18), np.arange(256)
    first = both & 255 | both >> 8 & 256
    second = both >> 8 & 255 | both >> 9 & 256
    signs = _moved_fields(1)[byte]
    flips = ((signs & 0x01010101) * 0x0F | (signs >> 1 & 0x01010101) * 0xF0).astype(np.uint32)
    ninth_bits = (byte[:, None] >> np.arange(0, 8, 2) & 3) << 16
    return single[first] | single[second] << 4, flips, ninth_bits


_super_block = partial(WeightType, 256, sub_scales=True)

TYPES = {
    "F32": WeightType(32, fp16s=0, words=32),
    "F16": WeightType(32, fp16s=32, words=0),
    "BF16": WeightType(32, fp16s=32, words=0),
    "Q8_0": WeightType(32, fp16s=1, words=8, max_code=127, zero_code=0, signed=True),
    "Q1_0": WeightType(128, fp16s=1, words=4, max_code=2, zero_code=1, transposed=slice(4)),
    "Q2_0": WeightType(
        64, fp16s=1, words=4, max_code=3, zero_code=1, transposed=slice(4), field_bits=2
    ),
    "Q4_0": WeightType(32, fp16s=1, words=4, max_code=15, zero_code=8),
    "Q4_1": WeightType(32, fp16s=2, words=4, max_code=15),
    "Q5_0": WeightType(32, fp16s=1, words=5, max_code=31, zero_code=16, transposed=slice(1)),
    "Q5_1": WeightType(32, fp16s=2, words=5, max_code=31, transposed=slice(1)),
    "Q2_K": _super_block(fp16s=2, words=20, fp16s_last=True, max_code=3, scales=2),
    "Q3_K": _super_block(fp16s=1, words=27, fp16s_last=True, max_code=7, zero_code=4, scales=2),
    "Q4_K": _super_block(fp16s=2, words=35, max_code=15),
    "Q5_K": _super_block(fp16s=2, words=43, max_code=31),
    "Q6_K": _super_block(fp16s=1, words=52, fp16s_last=True, max_code=63, zero_code=32, scales=2),
    "IQ1_S": _super_block(fp16s=1, words=12, max_code=18, zero_code=9, points=4),
    "IQ1_M": _super_block(fp16s=0, words=14, max_code=18, zero_code=9, points=4, scales=2),
    "IQ2_XXS": _super_block(fp16s=1, words=16, max_code=86, zero_code=43, points=4),
    "IQ2_XS": _super_block(fp16s=1, words=18, max_code=86, zero_code=43, points=4, scales=2),
    "IQ2_S": _super_block(
        fp16s=1, words=20, max_code=86, zero_code=43, points=4, scales=2, transposed=slice(8, 16)
    ),
    "IQ3_XXS": _super_block(fp16s=1, words=24, max_code=124, zero_code=62, points=8),
    "IQ3_S": _super_block(fp16s=1, words=33, max_code=15, zero_code=7.5, widen=widen_iq3_s),
    "IQ4_NL": WeightType(32, fp16s=1, words=4, max_code=240, zero_code=127),
    "IQ4_XS": WeightType(256, fp16s=2, words=33, max_code=240, zero_code=127),
    "MXFP4": WeightType(32, fp16s=1, words=4, max_code=24, zero_code=12, widen=widen_exponents),
    "TQ1_0": _super_block(fp16s=1, words=13, fp16s_last=True, max_code=2, zero_code=1),
    "TQ2_0": _super_block(fp16s=1, words=16, fp16s_last=True, max_code=3, zero_code=1),
}
