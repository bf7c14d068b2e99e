"""Turns steps into kernel launches: one for many steps on a CPU, and one for each on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyopencl as cl

from .._graph import operations as ops
from .._graph.sizes import CPU_PANEL_ROWS, FEW_ROWS, MANY_ROWS
from .._plan.batch import Batch
from .._plan.plan import Step
from .source import KernelVariant

# A CPU thread that gives up spinning sleeps for the rest of its launch. So a launch ends once it
# has read this many bytes of weights.
_LAUNCH_BYTES = 48 << 20
# From this context length on, an attention task outlasts a thread's spinning, so it ends a launch.
_LONG_CONTEXT_TOKENS = 4096


@dataclass(frozen=True)
class BoundStep:
    """A step, with the buffers that are its kernel's first arguments."""

    step: Step
    op_index: int
    """The index of the step's first operation in the device's table of operations."""
    buffers: tuple[cl.Buffer, ...]


@dataclass
class Launcher:
    """Enqueues one device's steps. Each kernel object keeps its buffer arguments between passes."""

    queue: cl.CommandQueue
    program: cl.Program
    steps: Sequence[BoundStep]
    variant: KernelVariant
    threads: int

    def __post_init__(self) -> None:
        self.counters = 0
        """The number of task counters, all zero, that the kernels need after the batch."""
        self._kernels: dict[tuple[str, tuple[cl.Buffer, ...]], cl.Kernel] = {}
        self._first_scalar_arg = len(self.steps[0].buffers)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        raise NotImplementedError

    def _kernel(self, name: str, buffers: tuple[cl.Buffer, ...]) -> cl.Kernel:
        kernel = self._kernels.get((name, buffers))
        if kernel is None:
            kernel = self._kernels[name, buffers] = cl.Kernel(self.program, name)
            for index, buffer in enumerate(buffers):
                kernel.set_arg(index, buffer)
        return kernel


class CpuLauncher(Launcher):
    """Launches the one kernel `run`, with a work-item for each thread."""

    def __post_init__(self) -> None:
        super().__post_init__()
        operations = sum(len(bound.step.operations) for bound in self.steps)
        self._stride = -(-operations // 16) * 16  # so that threads share no cache line
        self.counters = (self.threads + 1) * self._stride
        self._launches = cache(self._plan_launches)

    def run(self, batch: Batch, start: int, stop: int) -> None:
        # Prefill is not fused: a launch costs little beside its steps, and spinning would be long.
        fuses = self.variant.name == "x86" and batch.rows <= CPU_PANEL_ROWS
        is_long = batch.longest >= _LONG_CONTEXT_TOKENS
        for kernel, first, end in self._launches(start, stop, fuses, is_long):
            kernel.set_arg(self._first_scalar_arg, first)
            kernel.set_arg(self._first_scalar_arg + 1, end)
            cl.enqueue_nd_range_kernel(self.queue, kernel, (self.threads,), (1,))

    def _plan_launches(
        self, start: int, stop: int, fuses: bool, is_long: bool
    ) -> list[tuple[cl.Kernel, np.int32, np.int32]]:
        launches: list[tuple[cl.Kernel, np.int32, np.int32]] = []
        launch_bytes = 0
        for bound in self.steps[start:stop]:
            kernel = self._kernel("run", bound.buffers)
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


class GpuLauncher(Launcher):
    """Launches a kernel for each step, with a work-group for each task."""

    def run(self, batch: Batch, start: int, stop: int) -> None:
        size = self.variant.work_group_size
        for bound in self.steps[start:stop]:
            if batch.count(bound.step.rows):
                name, across, down = self._grid(bound.step, batch)
                kernel = self._kernel(name, bound.buffers)
                kernel.set_arg(self._first_scalar_arg, np.int32(bound.op_index))
                cl.enqueue_nd_range_kernel(self.queue, kernel, (across * size, down), (size, 1))

    def _grid(self, step: Step, batch: Batch) -> tuple[str, int, int]:
        """A kernel's name, and its grid of work-groups."""
        tokens = batch.count(step.rows)
        size = self.variant.work_group_size
        match step.operations[0]:
            case ops.Matmul() as matmul:
                return self._matmul_grid(matmul, tokens, tokens * step.rows_per_token)
            case ops.Embed(matrix=matrix):
                return f"embed_kernel_{matrix.type}", tokens, 1
            case ops.Attention(kv_heads=kv_heads, queries_per_kv=queries):
                passes = -(-queries // self.variant.max_queries)
                return "attention_kernel", kv_heads * passes * batch.splits, tokens
            case ops.SortByExpert():
                return "sort_kernel", 1, 1
            case ops.Convolve(source=source):
                return "convolve_kernel", batch.spans * -(-source.width // (16 * size)), 1
            case ops.DeltaRule(values=values):
                return "delta_rule_kernel", batch.spans * -(-values.width // size), 1
            case _:
                return "rows_kernel", tokens * step.rows_per_token, 1

    def _matmul_grid(self, matmul: ops.Matmul, tokens: int, rows: int) -> tuple[str, int, int]:
        """`panel_rows` in `kernels/operations/experts.cl` must choose the same panel size."""
        matrix = matmul.matrix
        if tokens >= MANY_ROWS:
            name, panel_rows = "many", MANY_ROWS
            across = -(-matrix.height // self.variant.work_group_size)
        else:
            name, panel_rows = ("few", FEW_ROWS) if tokens > 1 else ("one", 1)
            across = matrix.height // self.variant.tile_rows
        # Each expert's last panel may be a short one.
        panels = min(-(-rows // panel_rows) + matrix.weights[0].experts - 1, rows)
        return f"matmul_{name}_{matrix.type}", across, panels
