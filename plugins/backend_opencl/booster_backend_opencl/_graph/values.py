"""What operations work on: activations, matrices, and what a sequence keeps between passes."""

from dataclasses import dataclass
from functools import cached_property

from .._model.weights import Weight


@dataclass(frozen=True, eq=False)
class Activation:
    """A row of floats for each token of a batch. It gets its place in scratch memory later."""

    width: int
    copies: int = 1
    """Inside a mixture of experts, a token has a row for each expert that it chose."""
    extra_floats: int = 0
    """For those that a kernel lays out in its own way."""
    lasts: bool = False
    """Whether its memory must not be used again in the same pass."""

    @property
    def stride(self) -> int:
        """An odd number of cache lines, so that a column does not fall into one set of a cache."""
        return (-(-self.width // 16) | 1) * 16


@dataclass(frozen=True)
class Value:
    """Some columns of an activation."""

    activation: Activation
    start: int
    width: int

    @staticmethod
    def of(activation: Activation) -> "Value":
        return Value(activation, 0, activation.width)

    @property
    def copies(self) -> int:
        return self.activation.copies

    def columns(self, start: int, width: int) -> "Value":
        return Value(self.activation, self.start + start, width)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Weights of one width, one under another. With experts, each expert's lie together."""

    weights: tuple[Weight, ...]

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
    def contents(self) -> object:
        """Equal for matrices that can share memory, as a tied embedding and output do."""
        return tuple((weight.tensor, weight.rows.tobytes()) for weight in self.weights)


@dataclass(frozen=True, eq=False)
class KvCache:
    """One layer's keys and values. Later layers may attend to them too."""

    stage: int
    kv_heads: int
    head: int
    """A head's size, padded with zeros to a multiple of 32."""
    window: int
    """How many tokens a query sees, its own included. 0 is all of them."""


@dataclass(frozen=True, eq=False)
class State:
    """What one convolution or recurrence keeps of each sequence, however long that is."""

    floats: int
