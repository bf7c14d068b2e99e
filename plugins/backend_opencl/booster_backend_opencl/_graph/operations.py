"""The operations that models are made of.

Each class is also a structure in the kernels, with the same name and fields. A field that is None
here is 0 there. `kernels/operations` has the code that runs them.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, dataclass_transform

from .._model.reader import Vector
from .._model.types import InputQuant
from .values import KvCache, Matrix, State, Value


class Function(IntEnum):
    """The elementwise function of an `Activate`."""

    IDENTITY = 0
    SILU = 1
    GELU = 2
    """The tanh approximation."""
    EXACT_GELU = 3
    SIGMOID = 4
    SOFTPLUS = 5
    EXPONENTIAL = 6
    SOFT_CAP = 7
    """limit * tanh(x / limit)"""
    CLAMPED_SWIGLU = 8
    """For gpt-oss: x * sigmoid(1.702 x) * (factor + 1), with x and factor clamped to the limit."""


class Index(IntEnum):
    """The property of a token that selects its row in an embedding table."""

    TOKEN = 0
    POSITION = 1
    SEGMENT = 2


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class _Dataclass:
    """Makes each of its subclasses a frozen dataclass, which compares by identity."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False)(cls)


class Operation(_Dataclass):
    """The base class. An operation reads its other `Value` fields and writes `target`."""

    target: Value | None = None

    row_wise: ClassVar[bool] = False
    """Whether a row of the target needs only the same row of the inputs. Several such operations
    can run on a row one after another, with no wait for the other rows."""
    in_place: ClassVar[bool] = False
    """Whether the target may take the memory of the `source`."""
    writes_state: ClassVar[bool] = False
    """Whether the operation writes to the KV cache or a state, and so must see every token."""

    @property
    def inputs(self) -> dict[str, Value]:
        named = {name: value for name, value in vars(self).items() if name != "target"}
        return {name: value for name, value in named.items() if isinstance(value, Value)}


class Embed(Operation):
    """Looks up a row of the matrix, and scales it."""

    matrix: Matrix
    index: Index
    scale: float
    first_row: int = 0
    """Where the matrix begins, if it is one piece of a table. Other indexes give zeros."""


class Matmul(Operation):
    """The matrix times each row, then times `gain`, plus `bias`."""

    source: Value
    matrix: Matrix
    routing: Value | None = None
    """In a mixture of experts, the result of `SortByExpert`."""
    fan_out: int = 1
    """How many rows of the target each row of the source gives."""
    quantized: Value | None = None
    """The source as `Quantize` wrote it, where the kernels do not read the source itself."""
    gain: Vector | None = None
    bias: Vector | None = None


class Quantize(Operation):
    """Quantizes a matmul's input to int8. On a GPU it packs every matmul's input."""

    row_wise = True
    source: Value
    input_quant: InputQuant
    zero_code: int = 0
    """On a CPU: the code that stands for 0 in the weights that will multiply the result."""


class Select(Operation):
    """Copies the next few output rows, whose logits the following operations compute."""

    row_wise = True
    source: Value


class Add(Operation):
    """source * scale + other * other_scale"""

    row_wise = in_place = True
    source: Value
    other: Value | None = None
    scale: float
    other_scale: float = 0


class Activate(Operation):
    """function(source) * factor * weight"""

    row_wise = in_place = True
    source: Value
    function: Function
    factor: Value | None
    weight: Vector | None
    limit: float
    broadcasts: bool
    """Whether the source is one number for each row, repeated in its first 16 columns."""


class Norm(Operation):
    """RMSNorm, or LayerNorm if it `subtracts_mean`."""

    row_wise = in_place = True
    source: Value
    weight: Vector
    bias: Vector | None = None
    subtracts_mean: bool = False
    epsilon: float


class HeadNorm(Operation):
    """RMSNorm of each head, which has `unpadded_size` numbers and then zeros up to `head_size`."""

    row_wise = in_place = True
    source: Value
    weight: Vector
    head_size: int
    unpadded_size: int
    epsilon: float


class RopeAngles(Operation):
    """The cosines and then the sines of each token's position times the frequencies."""

    row_wise = True
    frequencies: Vector
    long_frequencies: Vector | None
    """For the sequences that LongRoPE counts as long."""
    gains: Vector


class Rope(Operation):
    """Rotates dimension i of each head together with dimension i + head_size / 2."""

    row_wise = in_place = True
    source: Value
    angles: Value
    head_size: int


class KvHeadOperation(Operation):
    """A part of attention. KV heads are independent in it, so devices can divide them."""

    cache: KvCache
    kv_heads: int
    head_size: int
    window: int


class KvStore(KvHeadOperation):
    """Writes each token's keys and values to the KV cache."""

    row_wise = writes_state = True
    keys: Value
    values: Value


class Attention(KvHeadOperation):
    """Computes each query's partial result, for each chunk of keys or for all of them."""

    queries: Value
    queries_per_kv: int
    scale: float
    softcap: float = 0
    temperature_scale: float = 0
    temperature_period: int = 0
    """If not 0, the scale is multiplied by 1 + temperature_scale * log(1 + position // period)."""


class AttentionMerge(KvHeadOperation):
    """Merges `Attention`'s partial results, ends the softmax, and drops each head's padding."""

    row_wise = True
    partials: Value
    queries_per_kv: int
    unpadded_size: int
    sinks: Vector | None
    """For each head, the score of one more key, whose value is zero."""


class Route(Operation):
    """Chooses a token's top k experts. The target holds their weights, and then their indexes."""

    row_wise = True
    scores: Value
    bias: Vector | None
    """Added to the scores for choosing the experts, but not for their weights."""
    experts: int
    top_k: int
    softmax: bool
    """Whether the weights are a softmax of the chosen scores, or else the scores over their sum."""


class SortByExpert(Operation):
    """Groups the batch's rows by expert, so that a matmul reads an expert once for many rows."""

    choices: Value
    experts: int
    top_k: int


class Combine(Operation):
    """The weighted sum of a token's rows, one from each of its experts."""

    row_wise = True
    source: Value
    choices: Value
    top_k: int


class Convolve(Operation):
    """A causal, depthwise convolution over time. The state holds the last few inputs."""

    writes_state = True
    source: Value
    tap_weights: Vector
    """A row for each tap, the one for the oldest input first."""
    taps: int
    state: State


class DeltaRule(Operation):
    """The gated delta rule. Each head of values has a square matrix S, and for each token

    S = decay * S;  S += key * beta * (value - key S);  output = query S.

    Head h of the values takes head h % key_heads of the queries and keys.
    """

    writes_state = True
    queries: Value
    keys: Value
    values: Value
    decays: Value
    betas: Value
    head_size: int
    state: State


OPERATIONS = (
    *(Embed, Matmul, Quantize, Select, Add, Activate, Norm, HeadNorm, RopeAngles, Rope),
    *(KvStore, Attention, AttentionMerge, Route, SortByExpert, Combine, Convolve, DeltaRule),
)
"""An operation's index here is its opcode in the kernels."""
