"""The operands of operations: activations, weight matrices, KV caches and recurrent states."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar

from .._model.weights import Weight


@dataclass(frozen=True, eq=False)
class Activation:
    """An intermediate result, with a row of floats for each token. It lives in scratch memory."""

    width: int
    rows_per_token: int = 1
    """Inside a mixture of experts, a token has a row for each expert that it chose."""
    extra_floats: int = 0
    """Room beyond the rows, for a kernel that has its own layout."""

    @property
    def stride(self) -> int:
        """An odd number of cache lines, so that a column does not fall into one set of a cache."""
        return (-(-self.width // 16) | 1) * 16


@dataclass(frozen=True)
class Value:
    """A range of columns of an activation, as an operation reads or writes it."""

    activation: Activation
    start: int
    width: int

    @staticmethod
    def new(width: int, *, rows_per_token: int = 1, extra_floats: int = 0) -> "Value":
        """All the columns of a new activation."""
        return Value(Activation(width, rows_per_token, extra_floats), 0, width)

    @property
    def rows_per_token(self) -> int:
        return self.activation.rows_per_token

    def columns(self, start: int, width: int) -> "Value":
        return Value(self.activation, self.start + start, width)


class Pairing(IntEnum):
    """Which two tiles of a matrix make a task on a CPU. The next task takes the next ones."""

    HALVES = 0
    """One from each half, so that a thread reads two streams."""
    NEIGHBOURS = 1
    """Two that lie together, so that it reads one stream."""
    INTERLEAVED_HALVES = 2
    """One from each of the matrix's two weights, whose tiles are stored in turns: one stream."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """Weights of one width, stacked for one fused matmul. Each expert's rows lie together."""

    weights: tuple[Weight, ...]
    pairing: Pairing = Pairing.HALVES

    @property
    def type(self) -> str:
        return self.weights[0].tensor.type

    @property
    def height(self) -> int:
        return sum(len(weight.rows) for weight in self.weights)

    @property
    def size_bytes(self) -> int:
        return self.weights[0].experts * self.height * self.weights[0].row_bytes

    @cached_property
    def identity(self) -> object:
        """Equal for matrices that can share memory, as a tied embedding and output do."""
        rows = tuple((weight.tensor, weight.rows.tobytes()) for weight in self.weights)
        return rows, self.pairing == Pairing.INTERLEAVED_HALVES


@dataclass(frozen=True, eq=False)
class KvCache:
    """One layer's keys and values. Later layers may attend to them too."""

    stage: int
    kv_heads: int
    head_size: int
    """Padded with zeros to a multiple of 32."""
    window: int
    """The sliding window in tokens, the query's own included. 0 means full attention."""


@dataclass(frozen=True, eq=False)
class State:
    """The fixed-size state that one convolution or recurrence keeps for each sequence."""

    floats: int
    token_floats: int
    """What each tentative token takes in the log that follows the state. See `_rollback.py`."""

    LOGGED_TOKENS: ClassVar[int] = 7
    """The length of the log, and so of a draft. Qwen3.5's log is about a third of its state."""

    @property
    def size_bytes(self) -> int:
        return 4 * (self.floats + self.LOGGED_TOKENS * self.token_floats)
