"""The arguments of the GPU kernels that do several operations in one launch.

Each class is also a structure in the kernels, like an operation. `fusion.py` fills them in.
"""

from dataclasses import dataclass

from .._graph.operations import Function
from .._graph.values import KvCache, Matrix, Value
from .._model.reader import Vector


@dataclass(frozen=True, kw_only=True, eq=False)
class PackedInput:
    """Where a kernel packs its result for the matmuls that read it, in one form or in both."""

    as_int8: Value | None = None
    as_float: Value | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class MatmulPart:
    """The rows of a fused matmul that have one weight type."""

    matrix: Matrix
    tile_size: int
    """The size of a tile of the matrix, in units of 64 bytes."""
    gain: Vector | None
    bias: Vector | None
    first_column: int
    grid: Vector | None
    """The bits of an IQ type's grid. A GPU reads constant memory one address at a time, so the
    matmuls take the grid from global memory."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FusedMatmul:
    """A matmul with its epilogue: a gate, a residual, the next RMSNorm, and packing, in that order.

    An RMSNorm needs a whole row, which no work-group has. So the epilogue only multiplies by the
    norm's weight, and leaves the sum of squares of each group of 32. The matmuls that follow are
    linear, so they can divide their results by the root mean square instead.
    """

    first: MatmulPart
    second: MatmulPart | None = None
    third: MatmulPart | None = None
    rows: int
    rows_per_token: int
    input: Value
    input_squares: Value | None
    """The sums of squares of the input, if it still lacks its norm's division."""
    epsilon: float
    routing: Value | None
    choices: Value | None
    fan_out: int
    gate: Function = Function.IDENTITY
    """Any other function is applied to the first half of the columns, times the second half."""
    limit: float = 0
    scale: float = 1
    residual: Value | None = None
    residual_scale: float = 0
    width: int
    result: Value | None = None
    """Where the row goes before any norm, if anything reads it as floats."""
    norm_weight: Vector | None = None
    squares: Value | None = None
    packed: PackedInput = PackedInput()

    @property
    def parts(self) -> list[MatmulPart]:
        return [part for part in (self.first, self.second, self.third) if part]


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadInput:
    """Queries, keys or values, with the `HeadNorm` and then the `Rope` that they still need."""

    source: Value
    norm_weight: Vector | None = None
    unpadded_size: int = 0
    epsilon: float = 0
    angles: Value | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class FusedAttention:
    """A `KvStore`, an `Attention` and its `AttentionMerge`, whose fields these are."""

    queries: HeadInput
    keys: HeadInput | None
    values: HeadInput | None
    """Keys and values are None if an earlier step has stored them."""
    cache: KvCache
    kv_heads: int
    window: int
    queries_per_kv: int
    unpadded_size: int
    scale: float
    softcap: float
    temperature_scale: float
    temperature_period: int
    sinks: Vector | None
    partials: Value
    result: Value
    packed: PackedInput


STRUCTURES = (PackedInput, MatmulPart, FusedMatmul, HeadInput, FusedAttention)
