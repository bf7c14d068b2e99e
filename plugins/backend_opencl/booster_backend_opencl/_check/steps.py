"""Runs a GPU's steps one by one, and compares the first of each kind with the reference.

The reference takes a step's inputs from the device. So errors do not add up from layer to layer,
the tolerance can be tight, and a fault is traced to its kernel.
"""

from collections.abc import Sequence

import numpy as np

from .._device.gpu_launcher import BatchShape
from .._device.gpu_shard import GpuShard
from .._graph import operations as ops
from .._graph.operations import Operation
from .._graph.sizes import PAGE_TOKENS
from .._graph.values import Activation, KvCache, Value
from .._model.types import TYPES, InputQuant
from .._plan.batch import Batch
from .._plan.fused import FusedAttention, FusedMatmul
from .._plan.plan import RowSet, Step
from . import WrongResult
from .reference import Array, Reference, Token, route

# The root mean square error allowed in a row, as a share of the row's own. Packing a row as int8
# costs at most 2.2%, and usually 0.5%.
TOLERANCE = 0.04


class StepChecker:
    """Checks one shard. It must see every pass, as the reference has KV caches of its own."""

    def __init__(self, shard: GpuShard) -> None:
        self._shard, self._reference = shard, Reference()
        steps = shard.plan.steps
        self._checked = set({step.signature: step for step in reversed(steps)}.values())
        caches = {cache for step in self._checked for cache in _caches(step, ops.Attention)}
        self._checked |= {step for step in steps if _caches(step, ops.KvStore) & caches}
        self._last_users = {value.activation: step for step in steps for value in step.operands}

    def run(self, batch: Batch, tokens: Sequence[Token], start: int, stop: int) -> None:
        """Like `Shard.run`. Raises WrongResult."""
        for number, step in enumerate(self._shard.plan.steps[start:stop], start):
            if step not in self._checked:
                self._shard.run(batch, number, number + 1)
                continue
            check = _StepCheck(self._shard, self._reference, step, batch, tokens)
            self._shard.run(batch, number, number + 1)
            with np.errstate(all="ignore"):
                error = check.worst_error(self._last_users)
            if not error <= TOLERANCE:
                launches = self._shard.launcher.launches(BatchShape.of(batch), number, number + 1)
                names = " and ".join(dict.fromkeys(launch.spec.name for launch in launches))
                types = [op.matrix.type for op in step.operations if isinstance(op, ops.Matmul)]
                where = " ".join([f"step {number},", *types, f"{batch.rows} rows"])
                fault = f"is off by {error:.0%}" if np.isfinite(error) else "gives no numbers"
                raise WrongResult(self._shard, f"{names} {fault} ({where})")


class _StepCheck:
    """One step in one pass. It is made before the step runs, and reads the step's inputs then."""

    def __init__(
        self,
        shard: GpuShard,
        reference: Reference,
        step: Step,
        batch: Batch,
        tokens: Sequence[Token],
    ) -> None:
        self._shard, self._reference, self._step = shard, reference, step
        self._batch, self._tokens = batch, tokens
        self._count = batch.count(step.rows)
        self._in_bf16 = shard.variant.uses_tensor_cores(batch.rows)
        self._held: dict[Activation, Array] = {}
        """The rows of each activation: as the device had them, or as the reference made them."""
        self._errors = [0.0]
        written = {op.target.activation for op in step.operations if op.target}
        for activation in {value.activation for value in step.operands} - written:
            tokens_held = self._count if step.rows == RowSet.LOGIT_ROWS else batch.rows
            self._held[activation] = self._read(activation, tokens_held)

    def worst_error(self, last_users: dict[Activation, Step]) -> float:
        """Compute the step, and compare those of its results that the device has kept."""
        step, fused = self._step, self._step.fused
        for operation in step.operations:
            # Keys and values are stored for all rows, even where few rows attend.
            is_for_all = isinstance(fused, FusedAttention) and not _follows_attention(operation)
            if count := self._batch.rows if is_for_all else self._count:
                self._compute(operation, self._tokens[:count])
        if not self._count:
            return 0
        if fused:
            results = [fused.result] if fused.result else []
        else:
            targets = [op.target for op in step.operations if not isinstance(op, _NOT_FLOATS)]
            results = [t for t in targets if t and not _is_temporary(t, step, last_users)]
        for value in results:
            self._compare(self._on_device(value), self._get(value, self._count))
        for operation in step.operations:
            if isinstance(operation, ops.Quantize) and operation.target:
                packed = self._on_device(operation.target)
                is_int8 = operation.input_quant == InputQuant.TO_INT8
                unpacked = self._unpack(packed, operation.source.width, is_int8)
                self._compare(unpacked, self._get(operation.source, self._count))
        return float(np.max(self._errors))

    def _compute(self, op: Operation, tokens: Sequence[Token]) -> None:
        fused, count = self._step.fused, len(tokens)
        if isinstance(op, ops.SortByExpert | ops.Attention | ops.Quantize):
            return  # the matmuls that follow check a sort, and a merge computes its attention
        if isinstance(op, ops.Matmul):
            assert isinstance(fused, FusedMatmul)
            self._set(op, self._matmul(op, fused))
        elif isinstance(op, ops.AttentionMerge):
            (attention,) = (o for o in self._step.operations if isinstance(o, ops.Attention))
            queries = self._get(attention.queries, count)
            self._set(op, self._reference.attend(attention, op, tokens, queries))
        elif isinstance(op, ops.KvStore):
            keys, values = self._get(op.keys, count), self._get(op.values, count)
            # A large key that is rounded the other way changes the scores far too much, so the
            # reference attends to the cache as the device has rounded it.
            stored = self._read_cache(op, tokens)
            for own, expected in zip(stored, (keys, values), strict=True):
                self._compare(own.reshape(count, -1), expected.clip(-65504, 65504))
            self._reference.store(op, tokens, *stored)
        elif isinstance(op, ops.Norm) and isinstance(fused, FusedMatmul):
            x = self._get(op.source, count)
            assert op.target
            squares = self._squares(self._read(op.target.activation, self._batch.rows), op.target)
            self._compare(squares, (x * x).reshape(count, -1, 32).sum(axis=2))
            self._set(op, x * op.weight)
        elif isinstance(op, ops.Route):
            assert op.target
            weights, chosen = np.split(self._on_device(op.target), 2, axis=1)
            chosen = chosen.view(np.int32)
            if not ((chosen >= 0) & (chosen < op.experts)).all():
                self._errors.append(np.inf)
                return
            expected, own_scores, best_scores = route(op, self._get(op.scores, count), chosen)
            self._compare(weights, expected)
            self._compare(own_scores, best_scores)
        else:
            inputs = {name: self._get(value, count) for name, value in op.inputs.items()}
            self._set(op, self._reference.run(op, tokens, inputs))

    def _matmul(self, op: ops.Matmul, fused: FusedMatmul) -> Array:
        is_int8 = TYPES[op.matrix.type].is_quantized
        x = self._unpack(self._get(fused.input, self._count), op.source.width, is_int8)
        if fused.input_squares:
            squares = self._squares(self._held[op.source.activation], op.source)
            x = x / np.sqrt(squares.sum(axis=1, keepdims=True) / op.source.width + fused.epsilon)
        experts = np.zeros(self._count, np.int32)
        if fused.choices:
            choices = self._get(fused.choices, self._count)
            experts = choices[:, fused.rows_per_token :].view(np.int32).ravel()
        return self._reference.matmul(op, x, experts, in_bf16=self._in_bf16)

    def _unpack(self, packed: Array, width: int, is_int8: bool) -> Array:
        """Undo `pack_group` of `kernels/gpu/inputs.cl`."""
        if self._in_bf16:
            return (packed.view(np.uint16)[:, :width].astype(np.uint32) << 16).view(np.float32)
        count = width // (32 if is_int8 else 8)
        strips = packed[:, : 12 * count].reshape(len(packed), count, 12)
        values: Array = strips[..., :8]
        if is_int8:
            values = values.view(np.int8) * strips[..., 8:9]
        return values.reshape(len(packed), width)

    def _read_cache(self, op: ops.KvStore, tokens: Sequence[Token]) -> tuple[Array, Array]:
        """The tokens' keys and values. `kernels/operations/kv_cache.cl` describes the layout."""
        layout = self._shard.layout
        page_slice = self._shard.pools[layout.pool_of(op.cache)].slices[op.cache]
        pages = {}
        for page in {token.page for token in tokens}:
            tiles = np.empty((op.kv_heads, 2, op.head_size // 32), layout.kv_tile)
            offset = page * page_slice.page_bytes + page_slice.offset_bytes
            self._shard.context.read(page_slice.buffer, offset, tiles)
            is_q8 = layout.cache_type == "q8_0"
            elements = tiles["elements"].view(np.int8 if is_q8 else np.float16).astype(np.float32)
            elements[:, 0] = elements[:, 0].swapaxes(2, 3).copy()  # a row for each token
            pages[page] = (
                elements * tiles["scales"].view(np.float16)[..., None] if is_q8 else elements
            )
        held = np.array(
            [pages[token.page][:, :, :, token.position % PAGE_TOKENS] for token in tokens]
        )
        keys, values = held.reshape(len(tokens), op.kv_heads, 2, -1).transpose(2, 0, 1, 3)
        return keys, values

    def _squares(self, memory: Array, normed: Value) -> Array:
        """The sums of squares that lie in the memory of a norm's result."""
        groups, rows = normed.width // 32, self._batch.rows
        return memory.ravel()[: groups * rows].reshape(groups, rows).T[: self._count]

    def _read(self, activation: Activation, tokens: int) -> Array:
        if not tokens:
            return np.empty((0, activation.stride), np.float32)
        return self._shard.read(activation, tokens * activation.rows_per_token)

    def _on_device(self, value: Value) -> Array:
        return self._read(value.activation, self._count)[:, value.start : value.start + value.width]

    def _get(self, value: Value, tokens: int) -> Array:
        rows = self._held[value.activation][: tokens * value.rows_per_token]
        return rows[:, value.start : value.start + value.width]

    def _set(self, operation: Operation, result: Array) -> None:
        target = operation.target
        assert target
        if target.activation not in self._held:
            self._held[target.activation] = np.zeros((len(result), target.activation.stride), "f4")
        self._held[target.activation][:, target.start : target.start + target.width] = result

    def _compare(self, actual: Array, expected: Array) -> None:
        is_known = np.isfinite(expected)
        differences = np.where(is_known, actual.astype(np.float64) - expected, 0)
        sizes = np.linalg.norm(np.where(is_known, expected.astype(np.float64), 0), axis=1)
        floor = 0.01 * np.median(sizes) + 1e-20  # a row may be all but zero
        self._errors.append(float(np.max(np.linalg.norm(differences, axis=1) / (sizes + floor))))


# Operations whose results are packed or hold indexes, so they cannot be compared as rows of floats.
_NOT_FLOATS = ops.Quantize | ops.Route | ops.SortByExpert


def _is_temporary(value: Value, step: Step, last_users: dict[Activation, Step]) -> bool:
    """Whether only this step reads the value, so that it may have overwritten it in place."""
    read = {each.activation for op in step.operations for each in op.inputs.values()}
    return last_users[value.activation] is step and value.activation in read


def _follows_attention(operation: Operation) -> bool:
    return isinstance(operation, ops.AttentionMerge | ops.Quantize)


def _caches(step: Step, kind: type[ops.KvHeadOperation]) -> set[KvCache]:
    return {operation.cache for operation in step.operations if isinstance(operation, kind)}
