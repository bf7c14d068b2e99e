"""Assigns the operations of a graph to devices, and fuses them into steps.

Devices that share a stage use tensor parallelism: each computes some rows of every matrix, and some
KV heads of attention. An operation whose columns are independent continues on a device's own
columns. Before any other operation the devices gather all columns, and then each runs all of it. So
no dot product is split across devices, and on CPUs a split model gives the same numbers as a whole.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._graph import operations as ops
from .._graph.graph import Graph
from .._graph.operations import Operation
from .._graph.sizes import MAX_LOGIT_ROWS
from .._graph.values import Activation, Matrix, Value
from .._model.reader import Vector
from .._model.types import TYPES, InputQuant
from .._model.weights import Weight
from .._options import Kernels
from .cpu_steps import CpuFusion, count_slices
from .fusion import Fusion
from .plan import DevicePlan, Exchange, ExecutionPlan, RowSet, Step
from .scratch import lay_out_scratch
from .split import DeviceShare, Split

# Two inputs of operations that are divided by heads do not have a block of columns for each head.
_SHARED_INPUT = "angles"  # all heads use the same angles
_LOCAL_INPUT = "partials"  # a device lays these out for its own heads, and no other needs them

# The room for 32 inputs, as in `kernels/gpu/inputs.cl` and `kernels/cpu/inputs.cl`.
_GROUP_FLOATS = {
    InputQuant.TO_INT8: 12,
    InputQuant.TO_INT8_QUADS: 12,
    InputQuant.TO_INT8_BLOCKS: 10,
    InputQuant.TO_FLOAT: 48,
}
# On a GPU the same memory may hold 32 bfloat16 values instead, for its tensor cores.
_BF16_GROUP_FLOATS = 16


def make_plan(
    graph: Graph,
    split: Split,
    kernels: Sequence[Kernels],
    rows: int,
    expert_devices: Mapping[int, int] | None = None,
) -> ExecutionPlan:
    """`kernels` names each device's kernels. `expert_devices` maps a stage to the device of its
    experts, where that is not the stage's own device."""
    planner = _Planner(kernels, _find_row_sets(graph))
    expert_device = None  # set from a mixture's sort by expert until its results are combined
    for operations, results in graph.passes:
        for stage, operation in operations:
            if isinstance(operation, ops.SortByExpert) and expert_devices:
                expert_device = expert_devices.get(stage)
            shares = split[stage] if expert_device is None else [DeviceShare(expert_device)]
            planner.place(operation, shares)
            if isinstance(operation, ops.Combine):
                expert_device = None
        planner.end_pass(results)
    return planner.finish(rows)


def _find_row_sets(graph: Graph) -> dict[Activation, RowSet]:
    """Walk backwards to find the rows needed of each activation. Unused ones are left out."""
    operations = [operation for own, _ in graph.passes for _, operation in own]
    has_logits = any(isinstance(operation, ops.Select) for operation in operations)
    needed = {graph.result.activation: RowSet.LOGIT_ROWS if has_logits else RowSet.OUTPUT_ROWS}
    if head := graph.head:
        needed[head.logits.activation] = RowSet.LOGIT_ROWS
        needed[head.next_hidden.activation] = RowSet.OUTPUT_ROWS
    for operation in reversed(operations):
        target = operation.target.activation if operation.target else None
        if operation.writes_state and target:
            needed[target] = RowSet.ALL_ROWS
        if target and target not in needed:
            continue
        rows = needed[target] if target else RowSet.ALL_ROWS
        if isinstance(operation, ops.Select):
            rows = RowSet.OUTPUT_ROWS
        for value in operation.inputs.values():
            needed[value.activation] = min(needed.get(value.activation, rows), rows)
    return needed


class _Planner:
    """Takes operations in order, and tracks which device has which columns of each activation."""

    def __init__(self, kernels: Sequence[Kernels], row_sets: dict[Activation, RowSet]) -> None:
        self._kernels, self._row_sets = kernels, row_sets
        self._device_plans = [DevicePlan() for _ in kernels]
        """Each operation is a step of its own until `finish` fuses them."""
        self._exchanges: list[Exchange] = []
        self._pass_ends: list[int] = []
        """The number of exchanges at the end of the model's pass, and of its head's."""
        self._logits_from = (0, [0] * len(kernels))
        self._holders: dict[Activation, set[int]] = defaultdict(set)
        """The devices that have all of an activation."""
        self._columns: dict[Activation, list[tuple[int, range]]] = defaultdict(list)
        """The columns that each device has of a divided activation."""
        self._blocks: dict[Value, int] = {}
        """The number of equal blocks of columns, such as heads, in which a value was divided."""
        self._quantized: dict[tuple[int, Value, InputQuant, int, RowSet], Value] = {}

    def place(self, operation: Operation, shares: Sequence[DeviceShare]) -> None:
        if operation.target and operation.target.activation not in self._row_sets:
            return
        devices = [share.device for share in shares]
        blocks = self._count_blocks(operation) if len(shares) > 1 else 0
        for name, value in operation.inputs.items():
            has_own_columns = blocks and self._blocks.get(value) == blocks
            if not has_own_columns and name != _LOCAL_INPUT:
                self._gather(value.activation, devices)
        if isinstance(operation, ops.Select) and not self._pass_ends:
            self._logits_from = (len(self._exchanges), self._stops())
        for share in shares:
            if isinstance(operation, ops.Matmul):
                self._place_matmul(operation, share)
            elif isinstance(operation, ops.Embed):
                self._place_embed(operation, share)
            elif blocks:
                self._place_columns(operation, share, blocks)
            else:
                self._append(share.device, operation)
            plan = self._device_plans[share.device]
            if isinstance(operation, ops.KvHeadOperation):
                plan.kv_heads[operation.cache] = share.of(operation.kv_heads)
            elif isinstance(operation, ops.Convolve | ops.DeltaRule):
                plan.states.append(operation.state)
        is_divided = len(shares) > 1 and (blocks or isinstance(operation, ops.Matmul | ops.Embed))
        if operation.target and not is_divided:
            self._holders[operation.target.activation].update(devices)

    def end_pass(self, results: Sequence[Value]) -> None:
        for result in results:
            self._exchange(result.activation, [])
        self._pass_ends.append(len(self._exchanges))

    def finish(self, rows: int) -> ExecutionPlan:
        def floats(activation: Activation) -> int:
            is_logits = self._row_sets[activation] == RowSet.LOGIT_ROWS
            count = min(rows, MAX_LOGIT_ROWS) if is_logits else rows
            extra_floats = -(-activation.extra_floats // 16) * 16
            return count * activation.rows_per_token * activation.stride + extra_floats

        for device, plan in enumerate(self._device_plans):
            self._fuse(device)
            plan.offsets, total_floats = lay_out_scratch(
                plan.steps, self._exchanged(device), floats
            )
            plan.scratch_bytes = 4 * total_floats
            if self._kernels[device] != "gpu":
                for step in plan.steps:
                    step.slices = count_slices(step, plan.offsets)
        end = self._pass_ends[0]
        own, heads = self._exchanges[:end], self._exchanges[end:]
        return ExecutionPlan(rows, self._device_plans, own, self._logits_from, heads)

    def _fuse(self, device: int) -> None:
        """Fuse a device's steps, but never across a point where it stops."""
        plan = self._device_plans[device]
        all_stops = [self._logits_from[1], *(exchange.stops for exchange in self._exchanges)]
        cuts = sorted({0, *(stops[device] for stops in all_stops)})
        single_steps, plan.steps = plan.steps, []
        kernels, exchanged = self._kernels[device], {each for _, each in self._exchanged(device)}
        fusion: Fusion | CpuFusion
        if kernels == "gpu":
            fusion = Fusion(single_steps, exchanged)
        else:
            # A Zen 5 reads one stream a seventh faster than two, and a Zen 3 reads two faster.
            fusion = CpuFusion(single_steps, exchanged, 1 if kernels == "avx512_vnni" else 2)
        new_cuts = {0: 0}
        for start, stop in pairwise(cuts):
            plan.steps += fusion.fuse(single_steps[start:stop])
            new_cuts[stop] = len(plan.steps)
        for stops in all_stops:
            stops[device] = new_cuts[stops[device]]

    def _exchanged(self, device: int) -> list[tuple[int, Activation]]:
        """The activations that the host reads or writes on a device, each with the next step."""
        return [
            (exchange.stops[device], exchange.activation)
            for exchange in self._exchanges
            if device in exchange.targets or any(device == own for own, _ in exchange.sources)
        ]

    def _count_blocks(self, operation: Operation) -> int:
        """The blocks of columns that devices can divide the operation by, or 0 if they cannot."""
        match operation:
            case ops.KvHeadOperation():
                return operation.kv_heads
            case ops.HeadNorm() | ops.Rope():
                unit_columns = operation.head_size
            case ops.Add() | ops.Activate(weight=None, broadcasts=False):
                unit_columns = 16
            case _:
                return 0
        inputs = [value for name, value in operation.inputs.items() if name != _SHARED_INPUT]
        blocks = self._blocks.get(inputs[0], 0)
        if not blocks or any(self._blocks.get(value) != blocks for value in inputs):
            return 0
        return blocks if inputs[0].width // blocks % unit_columns == 0 else 0

    def _place_columns(self, operation: Operation, share: DeviceShare, blocks: int) -> None:
        """Append the operation, narrowed to the device's own blocks of columns."""
        own = share.of(blocks)
        if not own:
            return

        def narrowed(value: Value) -> Value:
            size = value.width // blocks
            return value.columns(own.start * size, len(own) * size)

        changes: dict[str, Any] = {
            name: narrowed(value)
            for name, value in operation.inputs.items()
            if name not in (_SHARED_INPUT, _LOCAL_INPUT)
        }
        if operation.target and not isinstance(operation, ops.Attention):
            changes["target"] = narrowed(operation.target)
            self._note_columns(share.device, operation.target, changes["target"], blocks)
        if isinstance(operation, ops.KvHeadOperation):
            changes["kv_heads"] = len(own)
        if isinstance(operation, ops.AttentionMerge) and operation.sinks is not None:
            changes["sinks"] = operation.sinks[own.start * operation.queries_per_kv :]
        self._append(share.device, replace(operation, **changes))

    def _place_embed(self, embed: ops.Embed, share: DeviceShare) -> None:
        assert embed.target
        (table,) = embed.matrix.weights
        if own := share.of(len(table.rows), 32):
            matrix, first_row = Matrix((table.take(own),)), embed.first_row + own.start
            self._append(share.device, replace(embed, matrix=matrix, first_row=first_row))
            # Each device has some rows of the table, and writes zeros for other tokens.
            self._columns[embed.target.activation].append((share.device, range(embed.target.width)))

    def _place_matmul(self, matmul: ops.Matmul, share: DeviceShare) -> None:
        """Adjacent weights of one type stay fused. Any other weight gets a matmul of its own."""
        assert matmul.target
        fused: list[tuple[int, list[Weight]]] = []  # each matmul's first column and its weights
        start = end = 0
        for weight in matmul.matrix.weights:
            whole = matmul.target.columns(start, len(weight.rows))
            blocks = weight.kv_heads or whole.width // 32
            if own := share.of(whole.width, whole.width // blocks):
                self._note_columns(share.device, whole, whole.columns(own.start, len(own)), blocks)
                same_type = fused and fused[-1][1][0].tensor.type == weight.tensor.type
                if not (same_type and end == start + own.start):
                    fused.append((start + own.start, []))
                fused[-1][1].append(weight.take(own))
                end = start + own.stop
            start += whole.width
        # All inputs are quantized first, so that those operations join the previous step.
        inputs = [self._quantize_input(matmul, weights[0], share.device) for _, weights in fused]
        for (first, weights), quantized in zip(fused, inputs, strict=True):
            matrix = Matrix(tuple(weights))
            own_matmul = replace(
                matmul,
                target=matmul.target.columns(first, matrix.height),
                matrix=matrix,
                quantized=quantized,
                gain=_fuse_vectors(weights, [weight.gain for weight in weights], 1),
                bias=_fuse_vectors(weights, [weight.bias for weight in weights], 0),
            )
            self._append(share.device, own_matmul)

    def _quantize_input(self, matmul: ops.Matmul, weight: Weight, device: int) -> Value | None:
        """Matmuls with the same input share its quantized copy."""
        assert matmul.target
        source, input_quant = matmul.source, _input_quant(self._kernels[device], weight)
        if input_quant is None:
            return None
        rows = self._row_sets[matmul.target.activation]
        zero_code = 0 if self._kernels[device] == "gpu" else TYPES[weight.tensor.type].biased_code
        key = (device, source, input_quant, zero_code, rows)
        if key not in self._quantized:
            group_floats = _GROUP_FLOATS[input_quant]
            if self._kernels[device] == "gpu":
                group_floats = max(group_floats, _BF16_GROUP_FLOATS)
            width = source.width // 32 * group_floats
            target = self._quantized[key] = Value.new(width, rows_per_token=source.rows_per_token)
            self._row_sets[target.activation] = rows
            quantize = ops.Quantize(
                target=target, source=source, input_quant=input_quant, zero_code=zero_code
            )
            self._append(device, quantize)
        return self._quantized[key]

    def _note_columns(self, device: int, whole: Value, own: Value, blocks: int) -> None:
        self._blocks[whole] = blocks
        self._columns[whole.activation].append((device, range(own.start, own.start + own.width)))

    def _append(self, device: int, operation: Operation) -> None:
        target = operation.target
        rows = self._row_sets[target.activation] if target else RowSet.ALL_ROWS
        rows_per_token = target.rows_per_token if target else 1
        self._device_plans[device].steps.append(Step([operation], rows, rows_per_token))

    def _gather(self, activation: Activation, devices: Sequence[int]) -> None:
        if missing := [device for device in devices if device not in self._holders[activation]]:
            self._exchange(activation, missing)
            self._holders[activation].update(missing)

    def _exchange(self, activation: Activation, targets: list[int]) -> None:
        holders, stops = self._holders[activation], self._stops()
        if holders:
            sources = [(min(holders), range(activation.width))]
        else:
            sources = self._columns[activation]
        rows = self._row_sets[activation]
        self._exchanges.append(Exchange(stops, activation, rows, sources, targets))

    def _stops(self) -> list[int]:
        return [len(plan.steps) for plan in self._device_plans]


def _input_quant(kernels: Kernels, weight: Weight) -> InputQuant | None:
    """The form in which a matmul takes its input, or None if it reads the floats as they are."""
    kind = TYPES[weight.tensor.type]
    if kernels == "gpu":
        return InputQuant.TO_INT8 if kind.is_quantized else InputQuant.TO_FLOAT
    return kind.input_quant if kernels != "portable" and kind.is_quantized else None


def _fuse_vectors(
    weights: Sequence[Weight], vectors: Sequence[Vector | None], neutral: float
) -> Vector | None:
    """Join the gains or biases of fused weights, in the matrix's order: expert by expert."""
    if all(vector is None for vector in vectors):
        return None
    pieces = [
        np.full((weight.experts, len(weight.rows)), neutral, np.float32) if own is None else own
        for weight, own in zip(weights, vectors, strict=True)
    ]
    return np.concatenate(pieces, axis=1).ravel()
