"""Turns steps into launches: many to one on a CPU, and one each on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyopencl as cl

from .._graph.batch import Batch
from .._graph.steps import Op, Step
from .source import BAND, FEW_ROWS, MANY_ROWS, Variant

# A thread that gives up waiting sleeps for the rest of its launch, so none should be long.
_LAUNCH_BYTES = 48 << 20
# At this depth attention has tasks that outlast a thread's patience, so a launch ends with it.
_DEEP_TOKENS = 4096


@dataclass(frozen=True)
class Bound:
    """A step, with the buffers that are its kernel's first arguments."""

    step: Step
    buffers: tuple[cl.Buffer, ...]


class Launcher:
    counters = 0
    """How many zeros the kernels need after the batch."""

    def __init__(self, queue: cl.CommandQueue, program: cl.Program, steps: Sequence[Bound]) -> None:
        self._queue, self._program, self._steps = queue, program, steps
        self._kernels: dict[tuple[str, tuple[cl.Buffer, ...]], cl.Kernel] = {}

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
        self._stride = -(-len(steps) // 16) * 16  # so that threads share no cache line
        self.counters = (threads + 1) * self._stride
        self._launches = cache(self._plan)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        # With many rows a launch costs nothing beside a step, and a wait can be long.
        fuses, deep = self._fuses and batch.rows <= BAND, batch.longest >= _DEEP_TOKENS
        for kernel, first, end in self._launches(start, stop, fuses, deep):
            kernel.set_arg(6, first)
            kernel.set_arg(7, end)
            cl.enqueue_nd_range_kernel(self._queue, kernel, (self._threads,), (1,))

    def _plan(
        self, start: int, stop: int, fuses: bool, deep: bool
    ) -> list[tuple[cl.Kernel, np.int32, np.int32]]:
        launches: list[tuple[cl.Kernel, np.int32, np.int32]] = []
        size = 0
        for at in range(start, stop):
            step, kernel = self._steps[at].step, self._kernel("run", self._steps[at].buffers)
            kernel.set_arg(8, np.int32(self._stride))
            first = np.int32(at)
            if fuses and launches and launches[-1][0] is kernel and size < _LAUNCH_BYTES:
                first = launches.pop()[1]
            else:
                size = 0
            launches.append((kernel, first, np.int32(at + 1)))
            size += step.weights.size_bytes if step.weights and step.op == Op.PRODUCT else 0
            size += _LAUNCH_BYTES * (deep and step.op == Op.MERGE)
        return launches


class GpuLauncher(Launcher):
    def __init__(
        self, queue: cl.CommandQueue, program: cl.Program, steps: Sequence[Bound], variant: Variant
    ) -> None:
        super().__init__(queue, program, steps)
        self._team, self._tile = variant.team, variant.tile

    def run(self, batch: Batch, start: int, stop: int) -> None:
        team = self._team
        for at in range(start, stop):
            bound = self._steps[at]
            if rows := batch.outputs if bound.step.of_outputs else batch.rows:
                name, across, down = self._teams(bound.step, rows, batch.splits)
                kernel = self._kernel(name, bound.buffers)
                kernel.set_arg(6, np.int32(at))
                cl.enqueue_nd_range_kernel(self._queue, kernel, (across * team, down), (team, 1))

    def _teams(self, step: Step, rows: int, splits: int) -> tuple[str, int, int]:
        if step.op == Op.ATTEND:
            return "attend", step.height * splits, rows
        if not step.weights:
            return f"{Op(step.op).name.lower()}_rows", rows, 1
        kind = step.weights.type
        if step.op == Op.EMBED:
            return f"embed_rows_{kind}", rows, 1
        if rows >= MANY_ROWS:
            return f"product_many_{kind}", -(-step.height // self._team), -(-rows // MANY_ROWS)
        name = "product_one" if rows == 1 else "product_few"
        return f"{name}_{kind}", step.height // self._tile, -(-rows // FEW_ROWS)
