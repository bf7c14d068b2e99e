"""Turns a GPU's steps into kernel launches.

Which kernel runs a step, and on what grid, depends on the shape of the batch. The launches for a
shape are made once, with all their arguments set, so a pass only enqueues them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from .._graph import operations as ops
from .._graph.sizes import CONVOLVED_TOKENS, MAX_SPLITS, SPARE_PARTIALS
from .._graph.values import Value
from .._plan.batch import Batch
from .._plan.fused import FusedAttention, FusedMatmul, MatmulPart
from .._plan.plan import RowSet
from .binding import BoundStep
from .context import DeviceContext
from .gpu_choices import RUN_ROWS, SHORTLIST, SORT, KernelChooser
from .gpu_kernels import GpuKernels, KernelSpec
from .packing import Packer

_MIN_SPLIT_TOKENS = 128  # the fewest keys that are worth a split of their own
_MAX_SPLIT_TOKENS = 2048  # so that a batch does not wait long for its one long sequence
_MAX_UNTILED_ROWS = 32  # up to this many rows attend one by one, and more of them in tiles


class BatchShape(NamedTuple):
    """All that the launches of a pass depend on."""

    rows: tuple[int, ...]
    """The count in each RowSet."""
    spans: int
    longest_span: int
    min_splits: int
    max_splits: int
    """How many splits the keys of the longest sequence need, and how many are of any use."""

    @staticmethod
    def of(batch: Batch) -> "BatchShape":
        rows = (batch.rows, batch.outputs, batch.count(RowSet.LOGIT_ROWS))
        least = min(_divide_up(batch.longest, _MAX_SPLIT_TOKENS), MAX_SPLITS)
        most = min(_divide_up(batch.longest, _MIN_SPLIT_TOKENS), MAX_SPLITS)
        return BatchShape(rows, batch.spans, batch.longest_span, least, most)


@dataclass(frozen=True)
class Launch:
    """A kernel with its arguments and its grid."""

    spec: KernelSpec
    enqueue: Callable[[], object]


class GpuLauncher:
    """Enqueues one GPU's steps."""

    def __init__(
        self,
        context: DeviceContext,
        kernels: GpuKernels,
        chooser: KernelChooser,
        steps: Sequence[BoundStep],
        packer: Packer,
    ) -> None:
        """`kernels` must have compiled all that the `chooser` may choose."""
        self._context, self.kernels, self._chooser, self._steps = context, kernels, chooser, steps
        self._busy_tasks = 2 * context.device.compute_units  # enough work-groups to fill the GPU
        # `attend_row` counts finished splits for each row and head. A batch of more than half of
        # SPARE_PARTIALS rows is never split.
        attentions = [b.step.fused for b in steps if isinstance(b.step.fused, FusedAttention)]
        heads = max((each.kv_heads * each.queries_per_kv for each in attentions), default=0)
        self._arrivals = context.upload(bytearray(4 * heads * SPARE_PARTIALS // 2 + 4))
        self._pack, self._with_one_part = cache(packer.pack), cache(_with_one_part)
        self._bound_kernels: dict[tuple[object, ...], cl.Kernel] = {}
        self._launches_of = lru_cache(64)(lambda shape: cache(partial(self._plan_launches, shape)))

    def run(self, batch: Batch, start: int, stop: int) -> None:
        for launch in self.launches(BatchShape.of(batch), start, stop):
            launch.enqueue()

    def launches(self, shape: BatchShape, start: int, stop: int) -> list[Launch]:
        """The launches for the steps from `start` up to `stop`."""
        return self._launches_of(shape)(start, stop)

    def shortlist_launch(self, logits: Value, size: int, results: cl.Buffer, rows: int) -> Launch:
        """The launch that shortlists the first `size` columns of the last step's result."""
        buffers = self._steps[-1].buffers
        return self._launch(SHORTLIST, (rows,), *buffers, self._pack(logits), size, results)

    def _plan_launches(self, shape: BatchShape, start: int, stop: int) -> list[Launch]:
        launches: list[Launch] = []
        for bound in self._steps[start:stop]:
            fused = bound.step.fused
            if isinstance(fused, FusedAttention):  # it stores every row, even if none attends
                launches += self._attention(bound, fused, shape)
            elif not shape.rows[bound.step.rows]:
                continue
            elif fused:
                launches += self._matmul(bound, fused, shape)
            else:
                launches += self._other(bound, shape)
        return launches

    def _matmul(self, bound: BoundStep, fused: FusedMatmul, shape: BatchShape) -> Iterator[Launch]:
        """A kernel with all the weight types takes all parts at once, and any other takes one."""
        spec = self._chooser.matmul(fused, shape.rows)
        rows = shape.rows[fused.rows] * fused.rows_per_token
        # Each expert's last panel may be a short one.
        spare_panels = fused.first.matrix.weights[0].experts - 1
        panels = min(_divide_up(rows, self._constant(spec, "PANEL_ROWS")) + spare_panels, rows)

        def launch(spec: KernelSpec, fused: FusedMatmul, matrices: Sequence[cl.Buffer]) -> Launch:
            columns = 32 * max(self._constant(spec, "TASK_TILES"), 2 if fused.gate else 1)
            tasks = sum(_divide_up(part.matrix.height, columns) for part in fused.parts)
            # The kernel takes three buffers, and does not read those of parts that are absent.
            first, second, third = islice(cycle(matrices), 3)
            buffers = (first, *bound.buffers[1:], second, third)
            return self._launch(spec, (panels, tasks), *buffers, self._pack(fused))

        if all(part.matrix.type in spec.types for part in fused.parts):
            yield launch(spec, fused, bound.matrices)
            return
        for part, matrices in zip(fused.parts, bound.matrices, strict=True):
            own = replace(spec, types=(part.matrix.type,))
            yield launch(own, self._with_one_part(fused, part), [matrices])

    def _attention(
        self, bound: BoundStep, fused: FusedAttention, shape: BatchShape
    ) -> Iterator[Launch]:
        store, by_row, by_tile = self._chooser.attention(fused)
        arguments = (*bound.buffers, self._pack(fused))
        all_rows, outputs = shape.rows[RowSet.ALL_ROWS], shape.rows[RowSet.OUTPUT_ROWS]
        rows = shape.rows[bound.step.rows]
        query_groups = _divide_up(fused.queries_per_kv, by_row.rows)
        # When each row is the one token of its sequence, no work-group needs another's key.
        is_decode = rows == all_rows == shape.spans
        stores_itself = is_decode and query_groups == 1 and fused.keys is not None
        if fused.keys and not stores_itself:
            yield self._launch(store, (fused.kv_heads, all_rows), *arguments)

        # The output rows come first. Beside a prompt they are mostly sequences that are decoding.
        if is_decode or rows <= _MAX_UNTILED_ROWS:
            untiled_rows = rows
        else:
            untiled_rows = outputs if outputs <= max(shape.spans, _MAX_UNTILED_ROWS) else 0
        if untiled_rows:
            tasks = fused.kv_heads * query_groups
            splits = max(self._busy_tasks // (tasks * untiled_rows), shape.min_splits)
            splits = min(splits, shape.max_splits, max(SPARE_PARTIALS // untiled_rows, 1))
            grid = (splits, tasks, untiled_rows)
            yield self._launch(by_row, grid, *arguments, self._arrivals, stores_itself)
        if untiled_rows < rows:
            queries = shape.longest_span * fused.queries_per_kv
            tiles = _divide_up(queries, self._constant(by_tile, "TILE_QUERIES"))
            grid = (tiles, fused.kv_heads, shape.spans)
            yield self._launch(by_tile, grid, *arguments, rows > outputs, not untiled_rows)
            operations = bound.step.operations
            if packings := sum(isinstance(op, ops.Quantize) for op in operations):
                first = bound.op_index + len(operations) - packings
                yield self._launch(RUN_ROWS, (rows,), *bound.buffers, first, packings)

    def _other(self, bound: BoundStep, shape: BatchShape) -> Iterator[Launch]:
        step, arguments = bound.step, (*bound.buffers, bound.op_index)
        spec, tokens = self._chooser.other(step), shape.rows[step.rows]
        match step.operations[0]:
            case ops.Embed():
                yield self._launch(spec, (tokens,), *arguments)
            case ops.SortByExpert(target=routing):
                if tokens > 1:
                    matmul = self._chooser.matmul(self._first_routed_by(routing), shape.rows)
                    yield self._launch(SORT, (1,), *arguments, self._constant(matmul, "PANEL_ROWS"))
            case ops.Convolve(source=source):
                across = _divide_up(source.width, self._constant(spec, "WORK_GROUP_SIZE"))
                down = _divide_up(shape.longest_span, CONVOLVED_TOKENS)
                yield self._launch(spec, (across, down, shape.spans), *arguments)
            case ops.DeltaRule(values=values):
                yield self._launch(spec, (values.width // 32, shape.spans), *arguments)
            case _:
                rows = tokens * step.rows_per_token
                yield self._launch(spec, (rows,), *arguments, len(step.operations))

    def _first_routed_by(self, routing: Value | None) -> FusedMatmul:
        matmuls = (bound.step.fused for bound in self._steps)
        return next(m for m in matmuls if isinstance(m, FusedMatmul) and m.routing is routing)

    def _constant(self, spec: KernelSpec, name: str) -> int:
        return self.kernels.compiled[spec].constants[name]

    def _launch(self, spec: KernelSpec, grid: Sequence[int], *arguments: Any) -> Launch:
        """`grid` counts work-groups."""
        kernel = self._bound_kernels.get((spec, *arguments))
        if kernel is None:
            kernel = cl.Kernel(self.kernels.compiled[spec].program, spec.name)
            for index, value in enumerate(arguments):
                kernel.set_arg(index, np.int32(value) if isinstance(value, int) else value)
            self._bound_kernels[spec, *arguments] = kernel
        size = self._constant(spec, "WORK_GROUP_SIZE")
        local_size = (size, 1, 1)[: len(grid)]
        return Launch(spec, self._context.prepare(kernel, (grid[0] * size, *grid[1:]), local_size))


def _with_one_part(fused: FusedMatmul, part: MatmulPart) -> FusedMatmul:
    return replace(fused, first=part, second=None, third=None)


def _divide_up(count: int, unit: int) -> int:
    return -(-count // unit)
