"""What each device has to hold and do, and when the devices must meet."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import IntEnum

import numpy as np

from .._graph.operations import Embed, Matmul, Operation
from .._graph.values import Activation, KvCache, Matrix, State
from .._model.tensors import Vector


class RowSet(IntEnum):
    """The rows of a batch that a step works on. Each set is the first rows of the one before."""

    ALL_ROWS = 0
    OUTPUT_ROWS = 1
    """Those that want logits. What no later token depends on is computed for them alone."""
    LOGIT_ROWS = 2
    """Those of them whose logits are computed now."""


@dataclass(eq=False)
class Step:
    """What a device does between two waits for all of its threads.

    It is one operation, or several that go `by_rows`, which a task then does in turn for its row.
    """

    operations: list[Operation]
    rows: RowSet
    copies: int


@dataclass(eq=False)
class Work:
    """One device's."""

    steps: list[Step] = field(default_factory=list)
    cached: dict[KvCache, range] = field(default_factory=dict)
    """The KV heads that it keeps of each cache."""
    states: list[State] = field(default_factory=list)
    places: dict[Activation, int] = field(default_factory=dict)
    """In scratch memory, counted in floats."""
    scratch_bytes: int = 0

    @property
    def operations(self) -> Iterator[Operation]:
        return (operation for step in self.steps for operation in step.operations)

    @property
    def matrices(self) -> list[Matrix]:
        """Each only once."""
        used = (op.matrix for op in self.operations if isinstance(op, Embed | Matmul))
        return list({matrix.contents: matrix for matrix in used}.values())

    @property
    def vectors(self) -> list[Vector]:
        held = (getattr(op, each.name) for op in self.operations for each in fields(op))
        return [value for value in held if isinstance(value, np.ndarray)]

    @property
    def weight_bytes(self) -> int:
        vector_bytes = sum(vector.nbytes for vector in self.vectors)
        return sum(matrix.size_bytes for matrix in self.matrices) + vector_bytes


@dataclass(frozen=True)
class Exchange:
    """Once each device has done the steps before its stop, the targets get the sum of the
    sources' columns."""

    stops: list[int]
    activation: Activation
    rows: RowSet
    sources: list[tuple[int, range]]
    targets: list[int]


@dataclass(frozen=True)
class Plan:
    rows: int
    """The most in a batch."""
    works: list[Work]
    exchanges: list[Exchange]
    """The last has no targets: it brings the result to the host."""
    logits_from: tuple[int, list[int]]
    """The first exchange, and each device's first step, that is repeated for more logits."""
