"""Compares a CPU's kernels with the portable ones, step by step, and times them.

All instruction sets compute the same integers, so their results may differ only by the rounding of
floats. Both get the same inputs, so errors do not add up from layer to layer.
"""

import time
from collections.abc import Iterator

import numpy as np

from booster_core import Span

from .._device.model import DeviceModel
from .._device.shard import Floats, Shard
from .._graph import operations as ops
from .._graph.values import Value
from .._native.launcher import CpuLauncher
from .._plan.batch import Batch
from .._plan.plan import Step
from .._plan.pools import pages_for
from . import WrongResult

# The root mean square error allowed in a row, as a share of the row's own. Rounding now and then
# moves an int8 input or cached key by one step, which this allows for.
_TOLERANCE = 0.01
# A matmul takes these as a matrix of rows and a remainder, as two rows, and as a single one.
_PASS_ROWS = (19, 2, 1)
_TIMED_ROWS = 48


def check_cpu(
    model: DeviceModel, shard: Shard, portable: CpuLauncher, max_rows: int, vocabulary: int
) -> None:
    """Check the first step of each kind. Raises WrongResult."""
    steps = shard.plan.steps
    checked = {step.signature: number for number, step in reversed(list(enumerate(steps)))}

    def run_steps(own: Shard, batch: Batch, start: int, stop: int) -> None:
        for number in range(start, stop):
            if own is shard and number in checked.values():
                _check_step(shard, portable, batch, number)
            else:
                own.run(batch, number, number + 1)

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


def _check_step(shard: Shard, portable: CpuLauncher, batch: Batch, number: int) -> None:
    step = shard.plan.steps[number]
    count = batch.count(step.rows)

    def read(value: Value) -> Floats:
        return shard.read(value.activation, count * value.rows_per_token)

    def read_results() -> list[Floats]:
        return [read(value)[:, value.start : value.start + value.width] for value in results]

    results = list(_float_results(step))
    before = {op.target.activation: read(op.target) for op in step.operations if op.target}
    portable.run(number, number + 1)
    expected = read_results()
    for activation, values in before.items():  # some operations overwrite their inputs
        shard.write(activation, values)
    shard.run(batch, number, number + 1)
    for actual, truth in zip(read_results(), expected, strict=True):
        with np.errstate(all="ignore"):
            sizes = np.linalg.norm(truth.astype(np.float64), axis=1)
            errors = np.linalg.norm(actual.astype(np.float64) - truth, axis=1)
        if (np.isfinite(sizes) & ~(errors <= _TOLERANCE * sizes)).any():
            operation = step.operations[0]
            kind = f" of {operation.matrix.type}" if isinstance(operation, ops.Matmul) else ""
            name = f"{type(operation).__name__}{kind} of the {shard.variant}"
            raise WrongResult(shard, f"{name} differs from the portable one ({batch.rows} rows)")


def _float_results(step: Step) -> Iterator[Value]:
    """A matmul with an epilogue stores no result of its own. Integers are left to their readers."""
    is_matmul = isinstance(step.operations[0], ops.Matmul)
    for operation in step.operations[-1:] if is_matmul else step.operations:
        if operation.target and not isinstance(
            operation, ops.Quantize | ops.Route | ops.SortByExpert
        ):
            yield operation.target
