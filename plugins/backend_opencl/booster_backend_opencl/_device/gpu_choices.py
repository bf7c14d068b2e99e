"""Chooses the GPU kernel for a step, by the step's sizes and the batch's."""

import math
from collections.abc import Sequence
from dataclasses import replace

from .._graph import operations as ops
from .._graph.sizes import MAX_LOGIT_ROWS
from .._options import CacheType
from .._plan.fused import FusedAttention, FusedMatmul
from .._plan.plan import RowSet, Step
from .gpu_kernels import KernelSpec
from .source import KernelVariant

RUN_ROWS, SORT = KernelSpec("run_rows"), KernelSpec("sort_by_expert")
SHORTLIST = KernelSpec("shortlist", 1024)

_FEW_ROWS = 4
_MAX_FEW_ROWS = 32  # up to here, reading the weights again from the cache costs less than tiling
_MAX_FEW_EXPERT_ROWS = 12
_FEW_TENSOR_ROWS = 16
_TENSOR_PANEL_ROWS = (128, 64, 32)
_SHORT_MATRIX_ROWS = 256  # such as a router, which would give a tiled matmul too few tasks


class KernelChooser:
    """The choices for one device's steps."""

    def __init__(
        self,
        steps: Sequence[Step],
        variant: KernelVariant,
        cache_type: CacheType,
        compute_units: int,
    ) -> None:
        self._steps, self._variant = steps, variant
        self._cache_type, self._units = cache_type, compute_units
        matmuls = [step.fused for step in steps if isinstance(step.fused, FusedMatmul)]
        self._types = tuple(sorted({part.matrix.type for each in matmuls for part in each.parts}))

    def all_kernels(self, max_rows: int) -> list[KernelSpec]:
        """Every kernel that a batch of up to `max_rows` tokens may need."""
        specs = [RUN_ROWS]
        for step in {step.signature: step for step in self._steps}.values():
            if isinstance(step.fused, FusedMatmul):
                specs += sorted(self._all_matmuls(step.fused, max_rows), key=repr)
            elif step.fused:
                specs += self.attention(step.fused)
            else:
                specs.append(self.other(step))
        if self._steps[-1].rows == RowSet.LOGIT_ROWS:
            specs.append(SHORTLIST)
        return list(dict.fromkeys(specs))

    def matmul(self, fused: FusedMatmul, rows: Sequence[int]) -> KernelSpec:
        """`rows` has the batch's count in each RowSet. A tiled kernel is for the first part's type.

        The matmuls of one mixture of experts must all get the same size of panel.
        """
        tokens = rows[fused.rows]
        # A matrix with few tiles needs more warps on each to keep the memory busy.
        is_small = fused.width // 32 * fused.rows_per_token < 2 * self._units
        if fused.routing:
            is_few = _rows_per_expert(fused, tokens) <= _MAX_FEW_EXPERT_ROWS
        else:
            is_few = tokens <= _MAX_FEW_ROWS or fused.width <= _SHORT_MATRIX_ROWS
        if self._variant.uses_tensor_cores(rows[RowSet.ALL_ROWS]):
            if is_few:
                size = 512 if is_small and not fused.routing else 256
                return KernelSpec("tensor_few", size, self._types, rows=_FEW_TENSOR_ROWS)
            panel_rows = self._tensor_panel_rows(fused, tokens)
            return KernelSpec("tensor_many", 128, (fused.first.matrix.type,), rows=panel_rows)
        if tokens == 1:
            return KernelSpec("matmul_few", 512 if is_small else 256, self._types, rows=1)
        if is_few:
            return KernelSpec("matmul_few", 256, self._types, rows=_FEW_ROWS)
        return KernelSpec("matmul_many", 256, (fused.first.matrix.type,))

    def attention(self, fused: FusedAttention) -> tuple[KernelSpec, KernelSpec, KernelSpec]:
        """The kernels that store keys and values, attend for one row, and attend for a tile."""
        head_size = fused.cache.head_size
        most = 8 if head_size <= 256 else 4  # each query takes local memory
        queries = min(1 << (fused.queries_per_kv - 1).bit_length(), most)
        by_tile = KernelSpec("attend_tile", head_size=head_size)
        if self._variant.min_tensor_rows and self._cache_type == "f16" and head_size <= 256:
            by_tile = KernelSpec("tensor_attend", 128, head_size=head_size)
        return (
            KernelSpec("store_kv", 128, head_size=head_size),
            KernelSpec("attend_row", rows=queries, head_size=head_size),
            by_tile,
        )

    def other(self, step: Step) -> KernelSpec:
        """The kernel of a step that is no matmul and no attention."""
        match step.operations[0]:
            case ops.Embed(matrix=matrix):
                return KernelSpec("embed", 128, (matrix.type,))
            case ops.SortByExpert():
                return SORT
            case ops.Convolve():
                return KernelSpec("convolve")
            case ops.DeltaRule(head_size=head_size):
                return KernelSpec("delta_rule", 128, head_size=head_size)
            case _:
                return RUN_ROWS

    def _tensor_panel_rows(self, fused: FusedMatmul, tokens: int) -> int:
        """The largest panel that is mostly full, and that leaves a task for every compute unit."""
        smallest = _TENSOR_PANEL_ROWS[-1]
        if fused.routing:
            rows = _rows_per_expert(fused, tokens)
            return next((size for size in _TENSOR_PANEL_ROWS if rows > size / 2), smallest)
        panel_tasks = fused.first.matrix.height / 128  # a task takes four tiles of 32 rows
        for size in _TENSOR_PANEL_ROWS:
            if tokens > size / 2 and panel_tasks * math.ceil(tokens / size) > 0.9 * self._units:
                return size
        return smallest

    def _all_matmuls(self, fused: FusedMatmul, max_rows: int) -> set[KernelSpec]:
        specs = set()
        for count in range(1, max_rows + 1):
            for batch_rows in (count, max_rows):  # a step may take few rows of a large batch
                specs.add(self.matmul(fused, (batch_rows, count, min(count, MAX_LOGIT_ROWS))))
        for_one_type = {spec for spec in specs if spec.types != self._types}
        types = {part.matrix.type for part in fused.parts}
        return specs | {replace(spec, types=(name,)) for spec in for_one_type for name in types}


def _rows_per_expert(fused: FusedMatmul, tokens: int) -> float:
    return tokens * fused.rows_per_token / fused.first.matrix.weights[0].experts
