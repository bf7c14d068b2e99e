"""The planner's result: what each device holds and runs, and when devices exchange activations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from .._graph.operations import Embed, Matmul, Operation
from .._graph.values import Activation, KvCache, Matrix, State, Value
from .fused import STRUCTURES, FusedAttention, FusedMatmul


class RowSet(IntEnum):
    """The rows of a batch that a step works on. Each set is a prefix of the set before it."""

    ALL_ROWS = 0
    OUTPUT_ROWS = 1
    """The rows that need logits. Work that no later token depends on is done only for these."""
    LOGIT_ROWS = 2
    """The few output rows whose logits are being computed."""


@dataclass(eq=False)
class Step:
    """The work between two barriers: one operation, or several that are fused."""

    operations: list[Operation]
    rows: RowSet
    rows_per_token: int
    fused: FusedMatmul | FusedAttention | None = None
    """On a GPU: a matmul or an attention with the operations around it, for its kernel."""
    slices: int = 1
    """On a CPU: into how many independent slices each row can be cut."""

    @property
    def operands(self) -> list[Value]:
        """The values that it reads or writes in memory. Those within a fused kernel have none."""
        holders = [self.fused] if self.fused else self.operations
        return [value for holder in holders for value in _values_in(holder)]

    @property
    def signature(self) -> tuple[object, ...]:
        """Equal for steps that run the same kernels on the same sizes."""
        fields = [(type(op).__name__, *map(_describe, vars(op).values())) for op in self.operations]
        return int(self.rows), *fields


def _values_in(holder: object) -> Iterator[Value]:
    for member in vars(holder).values():
        if isinstance(member, Value):
            yield member
        elif isinstance(member, STRUCTURES):
            yield from _values_in(member)


def _describe(field: object) -> object:
    if isinstance(field, Value):
        return field.width
    if isinstance(field, Matrix):
        return field.type, field.height
    return field if isinstance(field, int) else field is None


@dataclass(eq=False)
class DevicePlan:
    """One device's steps, and the memory that they need."""

    steps: list[Step] = field(default_factory=list)
    kv_heads: dict[KvCache, range] = field(default_factory=dict)
    """The heads that this device holds of each KV cache."""
    states: list[State] = field(default_factory=list)
    offsets: dict[Activation, int] = field(default_factory=dict)
    """Where each activation is in scratch memory, counted in floats."""
    scratch_bytes: int = 0

    @property
    def operations(self) -> Iterator[Operation]:
        return (operation for step in self.steps for operation in step.operations)

    @property
    def matrices(self) -> list[Matrix]:
        """The distinct matrices. A tied embedding and output count once."""
        used = (op.matrix for op in self.operations if isinstance(op, Embed | Matmul))
        return list({matrix.identity: matrix for matrix in used}.values())

    @property
    def weight_bytes(self) -> int:
        operands = (value for op in self.operations for value in vars(op).values())
        vector_bytes = sum(value.nbytes for value in operands if isinstance(value, np.ndarray))
        return sum(matrix.size_bytes for matrix in self.matrices) + vector_bytes


@dataclass(frozen=True)
class Exchange:
    """An all-gather of one activation through the host.

    Each device first runs its steps up to its entry in `stops`. The host then adds up the columns
    that each source device holds, and sends the sum to the target devices.
    """

    stops: list[int]
    activation: Activation
    rows: RowSet
    sources: list[tuple[int, range]]
    targets: list[int]


@dataclass(frozen=True)
class ExecutionPlan:
    """A forward pass over all devices, for batches of up to `max_rows` tokens."""

    max_rows: int
    device_plans: list[DevicePlan]
    exchanges: list[Exchange]
    """The last exchange has no targets: it brings the result to the host."""
    logits_from: tuple[int, list[int]]
    """The exchange, and each device's step, at which the pass restarts for more rows of logits."""
    head_exchanges: list[Exchange]
    """Those of an MTP head's pass, whose steps follow the model's. The last two have no targets:
    they bring its logits and its hidden state to the host."""
