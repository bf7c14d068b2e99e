"""Turns a CPU's steps into kernel launches, each of which may run many steps."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyopencl as cl

from .._graph import operations as ops
from .._graph.sizes import CPU_PANEL_ROWS
from .._plan.batch import Batch
from .binding import BoundStep
from .source import KernelVariant

# A CPU thread that gives up spinning sleeps for the rest of its launch. So a launch ends once it
# has read this many bytes of weights.
_LAUNCH_BYTES = 48 << 20
# From this context length on, an attention task outlasts a thread's spinning, so it ends a launch.
_LONG_CONTEXT_TOKENS = 4096


class CpuLauncher:
    """Launches the one kernel `run`, with a work-item for each thread."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        program: cl.Program,
        steps: Sequence[BoundStep],
        variant: KernelVariant,
        threads: int,
    ) -> None:
        self._queue, self._program, self._steps = queue, program, steps
        self._variant, self._threads = variant, threads
        operations = sum(len(bound.step.operations) for bound in steps)
        self._stride = -(-operations // 16) * 16  # so that threads share no cache line
        self.counters = (threads + 1) * self._stride
        """The number of task counters, all zero, that the kernels need after the batch."""
        self._first_scalar_arg = len(steps[0].buffers)
        self._kernel, self._launches = cache(self._new_kernel), cache(self._plan_launches)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        # Prefill is not fused: a launch costs little beside its steps, and spinning would be long.
        fuses = self._variant.name == "x86" and batch.rows <= CPU_PANEL_ROWS
        is_long = batch.longest >= _LONG_CONTEXT_TOKENS
        for kernel, first, end in self._launches(start, stop, fuses, is_long):
            kernel.set_arg(self._first_scalar_arg, first)
            kernel.set_arg(self._first_scalar_arg + 1, end)
            cl.enqueue_nd_range_kernel(self._queue, kernel, (self._threads,), (1,))

    def _plan_launches(
        self, start: int, stop: int, fuses: bool, is_long: bool
    ) -> list[tuple[cl.Kernel, np.int32, np.int32]]:
        launches: list[tuple[cl.Kernel, np.int32, np.int32]] = []
        launch_bytes = 0
        for bound in self._steps[start:stop]:
            kernel = self._kernel(bound.buffers)
            operations = bound.step.operations
            kernel.set_arg(self._first_scalar_arg + 2, np.int32(self._stride))
            first = np.int32(bound.op_index)
            if fuses and launches and launches[-1][0] is kernel and launch_bytes < _LAUNCH_BYTES:
                first = launches.pop()[1]
            else:
                launch_bytes = 0
            launches.append((kernel, first, np.int32(bound.op_index + len(operations))))
            if isinstance(operations[0], ops.Matmul):
                matrix = operations[0].matrix
                expert_bytes = matrix.size_bytes // matrix.weights[0].experts
                launch_bytes += expert_bytes * bound.step.rows_per_token
            elif is_long and isinstance(operations[0], ops.AttentionMerge):
                launch_bytes += _LAUNCH_BYTES
        return launches

    def _new_kernel(self, buffers: tuple[cl.Buffer, ...]) -> cl.Kernel:
        """A kernel object keeps its buffer arguments between passes."""
        kernel = cl.Kernel(self._program, "run")
        for index, buffer in enumerate(buffers):
            kernel.set_arg(index, buffer)
        return kernel
