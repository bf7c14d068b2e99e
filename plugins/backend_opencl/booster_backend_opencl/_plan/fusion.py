"""Fuses a device's operations into steps.

Consecutive row-wise operations make a step. A GPU pays several microseconds for each launch, so
there a matmul also takes the operations after it, and attention those before it. A layer of Llama
is then five steps: QKV, attention, its output, gate and up, and down.
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np

from .._graph import operations as ops
from .._graph.operations import Function, Operation
from .._graph.values import Activation, Value
from .._model.codebooks import codebooks
from .._model.reader import Vector
from .._model.types import TYPES, InputQuant
from .fused import FusedAttention, FusedMatmul, HeadInput, MatmulPart, PackedInput
from .plan import Step

_Op = TypeVar("_Op", bound=Operation)

_GATES = (Function.SILU, Function.GELU, Function.CLAMPED_SWIGLU)
_MAX_PARTS = 3


def fuse_rows(steps: Sequence[Step]) -> list[Step]:
    """Join consecutive steps of row-wise operations that work on the same rows."""
    fused: list[Step] = []
    for step in steps:
        last = fused[-1] if fused and _is_row_wise(fused[-1]) and _is_row_wise(step) else None
        if last and (last.rows, last.rows_per_token) == (step.rows, step.rows_per_token):
            last.operations += step.operations
        else:
            fused.append(step)
    return fused


def _is_row_wise(step: Step) -> bool:
    return not step.fused and step.operations[0].row_wise


class Fusion:
    """Fuses the steps of one GPU, which come with one operation each."""

    def __init__(self, steps: Sequence[Step], exchanged: Set[Activation]) -> None:
        """`steps` are all of the device's, and `exchanged` is what the host reads or writes."""
        self._exchanged = exchanged
        self._readers: dict[Activation, list[Operation]] = defaultdict(list)
        self._writers: dict[Value | None, Operation] = {}
        for step in steps:
            (operation,) = step.operations
            self._writers[operation.target] = operation
            for name, value in operation.inputs.items():
                if not (isinstance(operation, ops.Matmul) and name == "source"):  # it is packed
                    self._readers[value.activation].append(operation)
        self._deferred_norms: dict[Value | None, ops.Norm] = {}
        self._waiting: dict[Operation, Step] = {}
        """The operations of the steps in hand that are in no fused step yet, in their order."""

    def fuse(self, steps: Sequence[Step]) -> list[Step]:
        """Fuse some consecutive steps. The device's earlier steps must have been fused before."""
        self._waiting = {step.operations[0]: step for step in steps}
        attentions = [op for op in self._waiting if isinstance(op, ops.Attention)]
        fused_attentions: dict[Operation, Step] = {op: self._attention(op) for op in attentions}
        fused = []
        for operation in [step.operations[0] for step in steps]:
            if operation in fused_attentions:
                fused.append(fused_attentions.pop(operation))
            elif operation in self._waiting and isinstance(operation, ops.Matmul):
                later = [op for step in fused_attentions.values() for op in step.operations]
                fused.append(self._matmul(operation, later))
            elif operation in self._waiting:
                fused.append(self._waiting.pop(operation))
        return fuse_rows(fused)

    def _matmul(self, first: ops.Matmul, later: Sequence[Operation]) -> Step:
        """`later` are the operations that are yet to run, besides the waiting ones."""
        step = self._waiting[first]
        matmuls = self._take_parts(first)
        assert first.target
        assert first.quantized
        value = replace(first.target, width=sum(matmul.matrix.height for matmul in matmuls))
        parts = [_as_part(matmul, value) for matmul in matmuls]
        norm = self._deferred_norms.get(first.source)
        sort = self._writers[first.routing] if first.routing else None
        fused = FusedMatmul(
            first=parts[0],
            second=parts[1] if len(parts) > 1 else None,
            third=parts[2] if len(parts) > 2 else None,
            rows=step.rows,
            rows_per_token=step.rows_per_token,
            input=first.quantized,
            input_squares=first.source if norm else None,
            epsilon=norm.epsilon if norm else 0,
            routing=first.routing,
            choices=sort.choices if isinstance(sort, ops.SortByExpert) else None,
            fan_out=first.fan_out,
            width=value.width,
        )
        step.operations = list(matmuls)

        gate = self._only_reader(value, ops.Activate)
        if gate and gate.target and len(parts) == 1 and gates_halves(gate, value):
            value = gate.target
            fused = replace(fused, gate=gate.function, limit=gate.limit, width=value.width)
            self._take(step, gate)

        add = self._only_reader(value, ops.Add)
        if add and add.target and add.other and value in (add.source, add.other):
            terms = [(add.source, add.scale), (add.other, add.other_scale)]
            (_, scale), (residual, residual_scale) = terms if add.source == value else terms[::-1]
            unwritten = {op.target.activation for op in (*self._waiting, *later) if op.target}
            if residual.activation not in unwritten | {value.activation}:
                value = add.target
                fused = replace(
                    fused, scale=scale, residual=residual, residual_scale=residual_scale
                )
                self._take(step, add)

        to_pack = value
        if (norm := self._deferrable_norm(value)) and norm.target:
            to_pack = norm.target
            # The normed row is never written, so the sums of squares take its memory.
            fused = replace(fused, norm_weight=norm.weight, squares=norm.target)
            self._deferred_norms[norm.target] = norm
            self._take(step, norm)
        packed = self._take_packing(step, to_pack)
        readers = [op for op in self._readers[value.activation] if op not in step.operations]
        is_read = readers or value.activation in self._exchanged
        step.fused = replace(fused, packed=packed, result=value if is_read else None)
        return step

    def _take_parts(self, first: ops.Matmul) -> list[ops.Matmul]:
        """The matmuls into which the planner cut one, for the sake of its weights' types."""
        matmuls = [first]
        del self._waiting[first]
        for following in list(islice(self._waiting, _MAX_PARTS - 1)):
            last = matmuls[-1].target
            assert last
            if not (
                isinstance(following, ops.Matmul)
                and following.quantized == first.quantized
                and following.target == last.columns(last.width, following.matrix.height)
            ):
                break
            matmuls.append(following)
            del self._waiting[following]
        return matmuls

    def _deferrable_norm(self, value: Value) -> ops.Norm | None:
        """An RMSNorm of the value that only matmuls read, each kind through one packed copy."""
        for norm in self._readers[value.activation]:
            if not (isinstance(norm, ops.Norm) and norm.target and norm in self._waiting):
                continue
            is_plain = norm.bias is None and not norm.subtracts_mean and value.rows_per_token == 1
            is_kept = norm.target.activation in self._exchanged
            packings = list(self._packings(norm.target).values())
            is_only_packed = packings and packings == self._readers[norm.target.activation]
            if norm.source == value and is_plain and is_only_packed and not is_kept:
                return norm
        return None

    def _packings(self, value: Value) -> dict[InputQuant, ops.Quantize]:
        return {
            op.input_quant: op
            for op in self._readers[value.activation]
            if isinstance(op, ops.Quantize) and op.source == value and op in self._waiting
        }

    def _take_packing(self, step: Step, value: Value) -> PackedInput:
        targets = {}
        for input_quant, quantize in self._packings(value).items():
            targets[input_quant] = quantize.target
            self._take(step, quantize)
        return PackedInput(
            as_int8=targets.get(InputQuant.TO_INT8), as_float=targets.get(InputQuant.TO_FLOAT)
        )

    def _attention(self, attention: ops.Attention) -> Step:
        step = replace(self._waiting[attention], operations=[])
        stores = (op for op in self._waiting if isinstance(op, ops.KvStore))
        store = next((op for op in stores if op.cache is attention.cache), None)
        queries, keys, values = self._head_input(step, attention.queries), None, None
        if store:
            keys, values = self._head_input(step, store.keys), self._head_input(step, store.values)
            self._take(step, store)
        assert attention.target
        (merge,) = self._readers[attention.target.activation]
        assert isinstance(merge, ops.AttentionMerge)
        assert merge.target
        self._take(step, attention)
        self._take(step, merge)
        is_padded = merge.unpadded_size < merge.head_size  # its heads are then no whole groups
        step.fused = FusedAttention(
            queries=queries,
            keys=keys,
            values=values,
            cache=attention.cache,
            kv_heads=attention.kv_heads,
            window=attention.window,
            queries_per_kv=attention.queries_per_kv,
            unpadded_size=merge.unpadded_size,
            scale=attention.scale,
            softcap=attention.softcap,
            temperature_scale=attention.temperature_scale,
            temperature_period=attention.temperature_period,
            sinks=merge.sinks,
            partials=attention.target,
            result=merge.target,
            packed=PackedInput() if is_padded else self._take_packing(step, merge.target),
        )
        return step

    def _head_input(self, step: Step, value: Value) -> HeadInput:
        """Take the RoPE and the norm that lead to the value, unless others need their results."""
        rope = self._private_writer(value, ops.Rope)
        head = (
            HeadInput(source=rope.source, angles=rope.angles) if rope else HeadInput(source=value)
        )
        if norm := self._private_writer(head.source, ops.HeadNorm):
            head = HeadInput(
                source=norm.source,
                norm_weight=norm.weight,
                unpadded_size=norm.unpadded_size,
                epsilon=norm.epsilon,
                angles=head.angles,
            )
            self._take(step, norm)
        if rope:
            self._take(step, rope)
        return head

    def _only_reader(self, value: Value, kind: type[_Op]) -> _Op | None:
        readers = set(self._readers[value.activation])
        if len(readers) != 1 or value.activation in self._exchanged:
            return None
        (reader,) = readers
        return reader if isinstance(reader, kind) and reader in self._waiting else None

    def _private_writer(self, value: Value, kind: type[_Op]) -> _Op | None:
        """The operation that writes the value, if just one other reads it."""
        writer = self._writers.get(value)
        if len(self._readers[value.activation]) > 1 or value.activation in self._exchanged:
            return None
        return writer if isinstance(writer, kind) and writer in self._waiting else None

    def _take(self, step: Step, operation: Operation) -> None:
        del self._waiting[operation]
        step.operations.append(operation)


def _as_part(matmul: ops.Matmul, whole: Value) -> MatmulPart:
    assert matmul.target
    return MatmulPart(
        matrix=matmul.matrix,
        tile_size=32 * matmul.matrix.weights[0].row_bytes // 64,
        gain=matmul.gain,
        bias=matmul.bias,
        first_column=matmul.target.start - whole.start,
        grid=_grid(matmul.matrix.type),
    )


@cache
def _grid(kind: str) -> Vector | None:
    return codebooks(kind, has_grid=True)["grid"].view(np.float32) if TYPES[kind].points else None


def gates_halves(activate: ops.Activate, value: Value) -> bool:
    """Whether the operation is a gate of the value's first half, times its second half."""
    half = value.width // 2
    halves = (value.columns(0, half), value.columns(half, half))
    is_plain = activate.function in _GATES and activate.weight is None and not activate.broadcasts
    return is_plain and half % 32 == 0 and (activate.source, activate.factor) == halves
