"""The operations that models are made of.

Each class is also a structure in the kernels, with the same name and fields. A field that is None
here is 0 there. `kernels/operations` has a file for each family of them.
"""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import ClassVar

from .._model.tensors import Vector
from .._model.types import Rounding
from .values import KvCache, Matrix, State, Value


class Function(IntEnum):
    IDENTITY = 0
    SILU = 1
    GELU = 2
    """In its tanh form."""
    EXACT_GELU = 3
    SIGMOID = 4
    SOFTPLUS = 5
    EXPONENTIAL = 6
    SOFT_CAP = 7
    """limit * tanh(x / limit)"""
    CLAMPED_SWIGLU = 8
    """gpt-oss's: x * sigmoid(1.702 x) * (factor + 1), with x and the factor within the limit."""


class Index(IntEnum):
    """What of a token chooses its row in a table."""

    TOKEN = 0
    POSITION = 1
    SEGMENT = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation:
    target: Value | None = None

    by_rows: ClassVar[bool] = False
    """Whether a row of the target needs only the same row of the inputs. Several such operations
    can run on a row one after another, with no wait for the other rows."""
    in_place: ClassVar[bool] = False
    """Whether the target may take the memory of the `source`."""
    writes_state: ClassVar[bool] = False
    """Whether it writes to the cache or a state, and so must see every token."""

    @property
    def inputs(self) -> dict[str, Value]:
        named = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: it for name, it in named if isinstance(it, Value) and name != "target"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Embed(Operation):
    """Looks up a row of the matrix, and scales it."""

    matrix: Matrix
    index: Index
    scale: float
    first: int = 0
    """The index of the matrix's first row. An index that it does not hold gives zeros."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Matmul(Operation):
    """The matrix times each row, then times `gain`, plus `bias`."""

    source: Value
    matrix: Matrix
    routing: Value | None = None
    """For experts, what `Sort` wrote."""
    spread: int = 1
    """How many rows of the target each row of the source gives."""
    rounded: Value | None = None
    """The source as `Round` wrote it, where the kernels multiply integers."""
    gain: Vector | None = None
    bias: Vector | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Round(Operation):
    """Quantizes a matmul's input to bytes, or to shorts."""

    by_rows = True
    source: Value
    rounding: Rounding


@dataclass(frozen=True, kw_only=True, eq=False)
class Select(Operation):
    """Copies the output rows whose logits are due, which are a few at a time."""

    by_rows = True
    source: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Operation):
    """source * scale + other * other_scale"""

    by_rows = in_place = True
    source: Value
    other: Value | None
    scale: float
    other_scale: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Activate(Operation):
    """function(source) * factor * weight"""

    by_rows = in_place = True
    source: Value
    function: Function
    factor: Value | None
    weight: Vector | None
    limit: float
    broadcasts: bool
    """Whether the source is one number for each row, repeated in its first 16 columns."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Norm(Operation):
    """RMSNorm, or LayerNorm if it `centers`."""

    by_rows = in_place = True
    source: Value
    weight: Vector
    bias: Vector | None
    centers: bool
    epsilon: float


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadNorm(Operation):
    """RMSNorm of each head, which has `values` numbers and zeros up to `head`."""

    by_rows = in_place = True
    source: Value
    weight: Vector
    head: int
    values: int
    epsilon: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Angles(Operation):
    """The cosines and then the sines of each token's position times the frequencies."""

    by_rows = True
    frequencies: Vector
    long_frequencies: Vector | None
    """For the sequences that LongRoPE counts as long."""
    gains: Vector


@dataclass(frozen=True, kw_only=True, eq=False)
class Rotate(Operation):
    """RoPE: in each head, value i turns with value i + head / 2."""

    by_rows = in_place = True
    source: Value
    angles: Value
    head: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ByKvHeads(Operation):
    """A part of attention, which treats each KV head apart from the others."""

    cache: KvCache
    kv_heads: int
    head: int
    window: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Store(ByKvHeads):
    by_rows = writes_state = True
    keys: Value
    values: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class Attend(ByKvHeads):
    """Gives each query's weighted sum of values, for each chunk of keys or for all of them."""

    queries: Value
    group: int
    """The queries that share a KV head."""
    scale: float
    cap: float
    growth: float
    period: int
    """If not 0, the scale is multiplied by 1 + growth * log(1 + position // period)."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Merge(ByKvHeads):
    """Joins what `Attend` gave, divides by the sum of the weights, and drops a head's padding."""

    by_rows = True
    partials: Value
    group: int
    values: int
    sinks: Vector | None
    """For each head, the score of one more key, whose value is zero."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Route(Operation):
    """Chooses a token's best experts. The target has their weights, and then their numbers."""

    by_rows = True
    scores: Value
    bias: Vector | None
    """It counts for the choice, and not for the weights."""
    experts: int
    used: int
    softmax: bool
    """Whether the weights are a softmax of the chosen scores, and not their shares of their sum."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sort(Operation):
    """Groups the batch's choices by expert, so that a matmul reads each expert once for many."""

    choices: Value
    experts: int
    used: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Combine(Operation):
    """The weighted sum of a token's rows, one from each of its experts."""

    by_rows = True
    source: Value
    choices: Value
    used: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolve(Operation):
    """A causal convolution over time, of each column apart. The state is the last few inputs."""

    writes_state = True
    source: Value
    kernel_rows: Vector
    """A row for each tap, the one for the oldest input first."""
    taps: int
    state: State


@dataclass(frozen=True, kw_only=True, eq=False)
class DeltaRule(Operation):
    """The gated delta rule. Each head of values has a square matrix S, and for each token

    S = decay * S;  S += key * rate * (value - key S);  output = query S.

    Head h of the values takes head h % key_heads of the queries and keys.
    """

    writes_state = True
    queries: Value
    keys: Value
    values: Value
    decays: Value
    rates: Value
    head: int
    state: State


OPERATIONS = (
    *(Embed, Matmul, Round, Select, Add, Activate, Norm, HeadNorm, Angles, Rotate),
    *(Store, Attend, Merge, Route, Sort, Combine, Convolve, DeltaRule),
)
