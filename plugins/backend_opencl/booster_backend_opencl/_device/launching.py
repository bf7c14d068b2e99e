"""Turns steps into launches: many to one on a CPU, and one each on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyopencl as cl

from .._graph import operations as ops
from .._graph.sizes import BAND, FEW_ROWS, MANY_ROWS
from .._plan.batch import Batch
from .._plan.plan import Step
from .source import Variant

# A thread that gives up waiting sleeps for the rest of its launch, so none should be long.
_LAUNCH_BYTES = 48 << 20
# At this depth attention has tasks that outlast a thread's patience, so a launch ends with it.
_DEEP_TOKENS = 4096


@dataclass(frozen=True)
class Bound:
    """A step, with the buffers that are its kernel's first arguments."""

    step: Step
    at: int
    """Where its first operation is in the device's table of them."""
    buffers: tuple[cl.Buffer, ...]


class Launcher:
    counters = 0
    """How many zeros the kernels need after the batch."""

    def __init__(self, queue: cl.CommandQueue, program: cl.Program, steps: Sequence[Bound]) -> None:
        self._queue, self._program, self._steps = queue, program, steps
        self._kernels: dict[tuple[str, tuple[cl.Buffer, ...]], cl.Kernel] = {}
        self._after_buffers = len(steps[0].buffers)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        raise NotImplementedError

    def _kernel(self, name: str, buffers: tuple[cl.Buffer, ...]) -> cl.Kernel:
        if (kernel := self._kernels.get((name, buffers))) is None:
            kernel = self._kernels[name, buffers] = cl.Kernel(self._program, name)
            for index, buffer in enumerate(buffers):
                kernel.set_arg(index, buffer)
        return kernel


class CpuLauncher(Launcher):
    def __init__(
        self,
        queue: cl.CommandQueue,
        program: cl.Program,
        steps: Sequence[Bound],
        variant: Variant,
        threads: int,
    ) -> None:
        super().__init__(queue, program, steps)
        self._fuses, self._threads = variant.name == "x86", threads
        operations = sum(len(bound.step.operations) for bound in steps)
        self._stride = -(-operations // 16) * 16  # so that threads share no cache line
        self.counters = (threads + 1) * self._stride
        self._launches = cache(self._plan)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        # With many rows a launch costs nothing beside a step, and a wait can be long.
        fuses, deep = self._fuses and batch.rows <= BAND, batch.longest >= _DEEP_TOKENS
        for kernel, first, end in self._launches(start, stop, fuses, deep):
            kernel.set_arg(self._after_buffers, first)
            kernel.set_arg(self._after_buffers + 1, end)
            cl.enqueue_nd_range_kernel(self._queue, kernel, (self._threads,), (1,))

    def _plan(
        self, start: int, stop: int, fuses: bool, deep: bool
    ) -> list[tuple[cl.Kernel, np.int32, np.int32]]:
        launches: list[tuple[cl.Kernel, np.int32, np.int32]] = []
        size = 0
        for bound in self._steps[start:stop]:
            kernel, operations = self._kernel("run", bound.buffers), bound.step.operations
            kernel.set_arg(self._after_buffers + 2, np.int32(self._stride))
            first = np.int32(bound.at)
            if fuses and launches and launches[-1][0] is kernel and size < _LAUNCH_BYTES:
                first = launches.pop()[1]
            else:
                size = 0
            launches.append((kernel, first, np.int32(bound.at + len(operations))))
            if isinstance(operations[0], ops.Matmul):
                matrix = operations[0].matrix
                size += matrix.size_bytes // matrix.weights[0].experts * bound.step.copies
            elif deep and isinstance(operations[0], ops.Merge):
                size += _LAUNCH_BYTES
        return launches


class GpuLauncher(Launcher):
    def __init__(
        self, queue: cl.CommandQueue, program: cl.Program, steps: Sequence[Bound], variant: Variant
    ) -> None:
        super().__init__(queue, program, steps)
        self._team, self._tile = variant.team, variant.tile
        self._most_queries = variant.most_queries

    def run(self, batch: Batch, start: int, stop: int) -> None:
        team = self._team
        for bound in self._steps[start:stop]:
            if batch.count(bound.step.rows):
                name, across, down = self._teams(bound.step, batch)
                kernel = self._kernel(name, bound.buffers)
                kernel.set_arg(self._after_buffers, np.int32(bound.at))
                cl.enqueue_nd_range_kernel(self._queue, kernel, (across * team, down), (team, 1))

    def _teams(self, step: Step, batch: Batch) -> tuple[str, int, int]:
        """A kernel's name, and its grid of work-groups."""
        tokens = batch.count(step.rows)
        match step.operations[0]:
            case ops.Matmul() as matmul:
                return self._matmul_teams(matmul, tokens, tokens * step.copies)
            case ops.Embed(matrix=matrix):
                return f"embed_kernel_{matrix.type}", tokens, 1
            case ops.Attend(kv_heads=kv_heads, group=group):
                turns = -(-group // self._most_queries)
                return "attend_kernel", kv_heads * turns * batch.splits, tokens
            case ops.Sort():
                return "sort_kernel", 1, 1
            case ops.Convolve(source=source):
                return "convolve_kernel", batch.spans * -(-source.width // (16 * self._team)), 1
            case ops.DeltaRule(values=values):
                return "delta_rule_kernel", batch.spans * -(-values.width // self._team), 1
            case _:
                return "rows_kernel", tokens * step.copies, 1

    def _matmul_teams(self, matmul: ops.Matmul, tokens: int, rows: int) -> tuple[str, int, int]:
        """`band_rows` in `kernels/operations/experts.cl` makes the same choice."""
        matrix = matmul.matrix
        if tokens >= MANY_ROWS:
            name, band, across = "many", MANY_ROWS, -(-matrix.height // self._team)
        else:
            name, band = ("few", FEW_ROWS) if tokens > 1 else ("one", 1)
            across = matrix.height // self._tile
        # Each expert's last band may be a short one.
        bands = min(-(-rows // band) + matrix.weights[0].experts - 1, rows)
        return f"matmul_{name}_{matrix.type}", across, bands
