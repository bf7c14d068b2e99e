"""Compares a CPU's kernels with the portable ones, step by step, and times them.

Every instruction set computes the same integers and rounds floats alike, so the results should be
equal. Both kernels get the same inputs, so that a fault is traced to its step.
"""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from booster_core import Span

from .._device.model import DeviceModel
from .._device.shard import Floats, Shard
from .._graph import operations as ops
from .._graph.operations import Operation
from .._native.launcher import CpuLauncher
from .._plan.batch import Batch
from .._plan.plan import Step
from .._plan.pools import pages_for
from . import WrongResult

# The error allowed in the numbers that differ, as a share of their size.
_TOLERANCE = 0.002
# A matmul takes these as a matrix of rows and a remainder, as two rows, and as a single one.
_PASS_ROWS = (19, 2, 1)
_TIMED_ROWS = 48


def check_cpu(
    model: DeviceModel, shard: Shard, portable: CpuLauncher, max_rows: int, vocabulary: int
) -> None:
    """Check the first of each kind of step. Raises WrongResult.

    An MTP head's own pass is left out, as wrong guesses can cost only speed.
    """
    seen: set[object] = set()

    def run_steps(own: Shard, batch: Batch, start: int, stop: int) -> None:
        for numbers in _with_their_readers(own.plan.steps, start, stop):
            kind = (batch.rows, *(own.plan.steps[number].signature for number in numbers))
            if own is shard and kind not in seen:
                seen.add(kind)
                _check_steps(shard, portable, batch, numbers)
            else:
                own.run(batch, numbers.start, numbers.stop)

    for rows in _PASS_ROWS:
        model.run(_batch(min(rows, max_rows), vocabulary), run_steps)


def time_prompt(model: DeviceModel, max_rows: int, vocabulary: int) -> float:
    """The seconds that a short prompt takes, at best."""
    batch, times = _batch(min(_TIMED_ROWS, max_rows), vocabulary), []
    for _ in range(2):
        began = time.perf_counter()
        model.run(batch)
        times.append(time.perf_counter() - began)
    return min(times)


def _batch(rows: int, vocabulary: int) -> Batch:
    """It starts a sequence, so that a step writes the same cache and state if it runs again."""
    tokens = np.random.default_rng(rows).integers(vocabulary, size=rows).tolist()
    pages = range(pages_for(rows))
    return Batch([Span(seq=0, start=0, tokens=tokens, logits=1)], [(pages, pages)])


def _with_their_readers(steps: Sequence[Step], start: int, stop: int) -> Iterator[range]:
    """Row-wise steps leave quantized inputs and cached keys, which are no rows of floats. So they
    are checked together with the next other step, which reads those."""
    for number in range(start, stop):
        if not steps[number].operations[0].row_wise or number == stop - 1:
            yield range(start, number + 1)
            start = number + 1


def _check_steps(shard: Shard, portable: CpuLauncher, batch: Batch, numbers: range) -> None:
    steps = shard.plan.steps[numbers.start : numbers.stop]
    operands = {
        (value.activation, batch.count(step.rows) * value.rows_per_token)
        for step in steps
        for value in step.operands
    }

    def read_operands() -> list[Floats]:
        return [shard.read(activation, rows) for activation, rows in operands]

    before = read_operands()
    portable.run(numbers.start, numbers.stop)
    expected = read_operands()
    for (activation, _), values in zip(operands, before, strict=True):  # memory is reused
        shard.write(activation, values)
    shard.run(batch, numbers.start, numbers.stop)
    if not all(map(_is_close, read_operands(), expected)):
        names = ", ".join(dict.fromkeys(_name(op) for step in steps for op in step.operations))
        problem = f"for {names} differs from the portable one ({shard.variant}, {batch.rows} rows)"
        raise WrongResult(shard, problem)


def _is_close(actual: Floats, truth: Floats) -> bool:
    """Rows may hold integers and unused memory too, so words with equal bits are left out."""
    differs = actual.view(np.uint32) != truth.view(np.uint32)
    with np.errstate(all="ignore"):
        differs &= ~(np.isnan(actual) & np.isnan(truth))
        errors = np.abs(actual[differs] - truth[differs]).sum(dtype=np.float64)
        return bool(errors <= _TOLERANCE * np.abs(truth[differs]).sum(dtype=np.float64))


def _name(operation: Operation) -> str:
    kind = f" of {operation.matrix.type}" if isinstance(operation, ops.Matmul) else ""
    return type(operation).__name__ + kind
