"""What loading changes in some types' blocks, so that they decode quicker. No value changes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .codebooks import grid_ranks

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


def spread(chosen: slice, bits: int = 1) -> Callable[[Words], None]:
    """Reorders the fields in some words of a block, so that a shift and a mask give four codes."""

    def rearrange(words: Words) -> None:
        own, moved = words[..., chosen, :], _moved_fields(bits)
        own[:] = moved[own & 0xFFFF] | moved[own >> 16] << 4

    return rearrange


def widen_exponents(rows: Bytes) -> Bytes:
    """An MXFP4 block begins with a byte e that stands for 2^(e - 128). It becomes a bfloat16."""
    blocks = rows.reshape(len(rows), -1, 17)
    widened = np.empty((*blocks.shape[:2], 18), np.uint8)
    widened[..., 2:] = blocks[..., 1:]
    widened.view("<u2")[..., 0] = (np.maximum(blocks[..., 0], 1).astype(np.uint16) - 1) << 7
    return widened.reshape(len(rows), -1)


def look_up_iq3_s(rows: Bytes) -> Bytes:
    """IQ3_S's weights are the odd numbers from -15 to 15, which become nibbles. That takes 134
    bytes for 110, and is three times as quick as looking them up in each pass."""
    blocks, (points, flips, ninth_bits) = rows.reshape(-1, 110), _iq3_s_tables()
    choices = ninth_bits.take(blocks[:, 66:74], axis=0).reshape(-1, 32)
    choices |= blocks.view("<u2")[:, 1:33]
    nibbles = points.take(choices)
    nibbles ^= flips.take(blocks[:, 74:106])
    widened = np.concatenate([blocks[:, :2], blocks[:, 106:], nibbles.view(np.uint8)], axis=1)
    return widened.reshape(len(rows), -1)


@cache
def _iq3_s_tables() -> tuple[Words, Words, NDArray[np.intp]]:
    """For eight weights, of which the first four are a word's low nibbles: their sizes, by two
    bytes that choose points and above them both ninth bits; what their byte of signs flips; and
    those ninth bits, for each four such choices that share a byte of them."""
    single = (grid_ranks("IQ3_S")[1] + 8).view("<u4").ravel()
    both, byte = np.arange(1 << 18), np.arange(256)
    first, second = both & 255 | both >> 8 & 256, both >> 8 & 255 | both >> 9 & 256
    signs = _moved_fields(1)[byte]
    flips = ((signs & 0x01010101) * 0x0F | (signs >> 1 & 0x01010101) * 0xF0).astype(np.uint32)
    ninth_bits = (byte[:, None] >> np.arange(0, 8, 2) & 3) << 16
    return single[first] | single[second] << 4, flips, ninth_bits
