"""A step of the forward pass, as `kernels/step.cl` reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .._model.tensors import Piece

PAGE = 32
"""Tokens in a page of the cache. The CPU's attention is written for this many."""
CHUNK = 256
"""Keys that are weighed together."""
GELU = 1

Op = IntEnum("Op", "EMBED ANGLES FEED PRODUCT ROPE ATTEND MERGE GATE")


def token_bytes(head: int) -> int:
    """What one KV head of one layer caches of a token: a key and a value, in halves."""
    return 2 * 2 * head


@dataclass(frozen=True, eq=False)
class Matrix:
    """Pieces of one type, one under another."""

    pieces: tuple[Piece, ...]

    @property
    def type(self) -> str:
        return self.pieces[0].tensor.type

    @property
    def height(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    @property
    def size_bytes(self) -> int:
        return sum(piece.size_bytes for piece in self.pieces)


@dataclass(eq=False)
class Step:
    op: int
    type: int = 0
    of_outputs: int = 0
    source: int = 0
    source_stride: int = 0
    target: int = 0
    target_stride: int = 0
    width: int = 0
    height: int = 0
    matrix: int = 0
    first: int = 0
    gain: int = 0
    bias: int = 0
    norm: int = 0
    addend: int = 0
    addend_norm: int = 0
    query_norm: int = 0
    key_norm: int = 0
    frequencies: int = 0
    angles: int = 0
    window: int = 0
    period: int = 0
    slot: int = 0
    slots: int = 0
    operand: int = 0
    bytes: int = 0
    shorts: int = 0
    scale: float = 1.0
    cap: float = 0.0
    epsilon: float = 0.0
    growth: float = 0.0

    # The device turns these into `type`, `matrix`, `slot` and `slots`.
    weights: Matrix | None = field(default=None, kw_only=True)
    layer: int | None = field(default=None, kw_only=True)


def pack(steps: Sequence[Step]) -> NDArray[np.void]:
    layout = [(f.name, "<f4" if f.type is float else "<u4") for f in fields(Step) if not f.kw_only]
    return np.array([tuple(getattr(step, name) for name, _ in layout) for step in steps], layout)
