"""Makes the steps of a CPU few, and each of them wide enough for many threads.

A matmul takes the gate or the residual that follows it. The row-wise operations that are left make
one task for each row, so a step of them is also cut into slices of columns where that is safe.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from .._graph import operations as ops
from .._graph.operations import Operation
from .._graph.values import Activation, Pairing, Value
from .._model.types import InputQuant
from .fusion import fuse_rows, gates_halves
from .plan import Step


class CpuFusion:
    """Fuses the steps of one CPU, which come with one operation each."""

    def __init__(self, steps: Sequence[Step], exchanged: Set[Activation], streams: int) -> None:
        """`steps` are all of the device's, and `exchanged` is what the host reads or writes. A
        thread should read the weights as that many `streams`."""
        self._streams = streams
        self._readers = Counter(exchanged)
        for step in steps:
            self._readers.update({value.activation for value in step.operations[0].inputs.values()})

    def fuse(self, steps: Sequence[Step]) -> list[Step]:
        fused: list[Step] = []
        for step in steps:
            if fused and fused[-1].rows == step.rows and self._is_epilogue(fused[-1], step):
                fused[-1].operations += step.operations
            else:
                fused.append(step)
        for step in fused:
            matmul = step.operations[0]
            if isinstance(matmul, ops.Matmul):
                matrix = replace(matmul.matrix, pairing=self._pairing(step))
                step.operations[0] = replace(matmul, matrix=matrix)
        return fuse_rows(fused)

    def _pairing(self, step: Step) -> Pairing:
        """A task with a gate must have the gates and also the values that they multiply."""
        if self._streams == 2:
            return Pairing.HALVES
        has_gate = isinstance(step.operations[-1], ops.Activate)
        return Pairing.INTERLEAVED_HALVES if has_gate else Pairing.NEIGHBOURS

    def _is_epilogue(self, before: Step, step: Step) -> bool:
        """Whether `store_results` in `kernels/cpu/matmul.cl` can do the step's operation."""
        matmul, operation = before.operations[-1], step.operations[0]
        if not (isinstance(matmul, ops.Matmul) and matmul.target):
            return False
        result = matmul.target
        if self._readers[result.activation] > 1:
            return False
        if isinstance(operation, ops.Activate):
            heights = [len(weight.rows) for weight in matmul.matrix.weights]
            return heights == [result.width // 2] * 2 and gates_halves(operation, result)
        if isinstance(operation, ops.Add) and operation.other:
            # The sum may overwrite the residual, so that must not be what the matmul still reads.
            residual = operation.other if operation.source == result else operation.source
            is_apart = residual.activation not in (result.activation, matmul.source.activation)
            return is_apart and result in (operation.source, operation.other)
        return False


def count_slices(step: Step, offsets: Mapping[Activation, int]) -> int:
    """The number of equal slices of a row that different threads can work on at once.

    Each operation takes the same fraction of its columns. That is safe if operands that share
    memory are the same columns, and if nothing writes an operand that every slice reads.
    """
    if not step.operations[0].row_wise:
        return 1

    def columns(value: Value) -> range:
        start = offsets[value.activation] + value.start
        return range(start, start + value.width)

    written = [columns(op.target) for op in step.operations if op.target]
    for operation in step.operations:
        for value in filter(None, (*operation.inputs.values(), operation.target)):
            own = columns(value)
            overlapping = [
                each for each in written if each.start < own.stop and own.start < each.stop
            ]
            is_sliced_alike = all(each == own for each in overlapping)
            if not is_sliced_alike or (overlapping and value == _read_whole(operation)):
                return 1
    return math.gcd(*map(_count_units, step.operations))


def _read_whole(operation: Operation) -> Value | None:
    match operation:
        case ops.Norm() | ops.Activate(broadcasts=True):
            return operation.source
        case ops.Rope():
            return operation.angles
        case ops.Combine():
            return operation.choices
    return None


def _count_units(operation: Operation) -> int:
    """The count of the operation's PARALLEL_FOR, or 1 if it must not be divided."""
    match operation:
        case ops.Quantize(input_quant=InputQuant.TO_INT8_BLOCKS):
            return operation.source.width // 256
        case ops.Quantize():
            return operation.source.width // 32
        case ops.HeadNorm() | ops.Rope():
            return operation.source.width // operation.head_size
        case ops.KvStore():
            return operation.kv_heads * operation.head_size // 32
        case ops.AttentionMerge():
            return operation.kv_heads * operation.queries_per_kv
        case ops.Select() | ops.Add() | ops.Activate() | ops.Norm() | ops.Combine():
            assert operation.target
            return operation.target.width // 16
    return 1
