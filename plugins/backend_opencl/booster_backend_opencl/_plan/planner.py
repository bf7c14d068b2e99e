"""Gives each operation of a graph to the devices that its stage runs on.

Where several devices share a stage, each computes some rows of every matrix, and some KV heads of
attention. An operation that treats columns apart goes on with a device's own columns. Any other
gets all columns first, and every device does all of it. So nothing is summed across devices, and a
split model gives the same numbers as a whole one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._graph import operations as ops
from .._graph.graph import Graph
from .._graph.operations import Operation
from .._graph.sizes import MOST_LOGIT_ROWS
from .._graph.values import Activation, Matrix, Value
from .._model.tensors import Vector
from .._model.types import TYPES, Rounding
from .._model.weights import Weight
from .plan import Exchange, Plan, RowSet, Step, Work
from .scratch import Scratch
from .split import Part, Split

# The floats that `kernels/cpu/rounding.cl` takes for 32 values, as bytes and as shorts.
_ROUNDED_FLOATS = {False: 12, True: 17}
# Two inputs of operations that are divided by heads do not have a block of columns for each head.
_WHOLE_INPUT = "angles"  # all heads share it
_OWN_INPUT = "partials"  # a device lays it out for its own heads, and no other needs it


def make_plan(graph: Graph, split: Split, rounds: Sequence[bool], rows: int) -> Plan:
    """`rounds` says of each device whether its kernels multiply quantized weights in integers."""
    planner = _Planner(rounds, _find_row_sets(graph))
    for stage, operation in graph.operations:
        planner.place(operation, split[stage])
    return planner.finish(graph.result, rows)


def _find_row_sets(graph: Graph) -> dict[Activation, RowSet]:
    """The rows of each activation that are needed. One that nothing needs is left out."""
    operations = [operation for _, operation in graph.operations]
    has_logits = any(isinstance(operation, ops.Select) for operation in operations)
    needed = {graph.result.activation: RowSet.LOGIT_ROWS if has_logits else RowSet.OUTPUT_ROWS}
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
    def __init__(self, rounds: Sequence[bool], row_sets: dict[Activation, RowSet]) -> None:
        self._rounds, self._row_sets = rounds, row_sets
        self._works = [Work() for _ in rounds]
        self._scratches = [Scratch() for _ in rounds]
        self._exchanges: list[Exchange] = []
        self._logits_from = (0, [0] * len(rounds))
        self._holders: dict[Activation, set[int]] = defaultdict(set)
        """The devices that have all of an activation."""
        self._shares: dict[Activation, list[tuple[int, range]]] = defaultdict(list)
        """The columns that each device has of a divided one."""
        self._blocks: dict[Value, int] = {}
        """The number of equal blocks by which a value was divided."""
        self._rounded: dict[tuple[int, Value, Rounding, RowSet], Value] = {}

    def place(self, operation: Operation, parts: Sequence[Part]) -> None:
        if operation.target and operation.target.activation not in self._row_sets:
            return
        devices = [part.device for part in parts]
        blocks = self._count_blocks(operation) if len(parts) > 1 else 0
        for name, value in operation.inputs.items():
            has_own_columns = blocks and self._blocks.get(value) == blocks
            if not has_own_columns and name != _OWN_INPUT:
                self._gather(value.activation, devices)
        if isinstance(operation, ops.Select):
            self._logits_from = (len(self._exchanges), self._stops())
        for part in parts:
            if isinstance(operation, ops.Matmul):
                self._place_matmul(operation, part)
            elif isinstance(operation, ops.Embed):
                self._place_embed(operation, part)
            elif blocks:
                self._place_columns(operation, part, blocks)
            else:
                self._append(part.device, operation)
            if isinstance(operation, ops.ByKvHeads):
                self._works[part.device].cached[operation.cache] = part.of(operation.kv_heads)
            elif isinstance(operation, ops.Convolve | ops.DeltaRule):
                self._works[part.device].states.append(operation.state)
            elif isinstance(operation, ops.Select):  # it is read again for more logits
                self._scratches[part.device].keep(operation.source.activation)
        is_divided = len(parts) > 1 and (blocks or isinstance(operation, ops.Matmul | ops.Embed))
        if operation.target and not is_divided:
            self._holders[operation.target.activation].update(devices)

    def finish(self, result: Value, rows: int) -> Plan:
        def floats(activation: Activation) -> int:
            is_few = self._row_sets[activation] == RowSet.LOGIT_ROWS
            count = min(rows, MOST_LOGIT_ROWS) if is_few else rows
            extra_floats = -(-activation.extra_floats // 16) * 16
            return count * activation.copies * activation.stride + extra_floats

        self._exchange(result.activation, [])
        for work, scratch in zip(self._works, self._scratches, strict=True):
            work.places, end = scratch.allocate(floats)
            work.scratch_bytes = 4 * end
        return Plan(rows, self._works, self._exchanges, self._logits_from)

    def _count_blocks(self, operation: Operation) -> int:
        """How many blocks of columns devices can share the operation out by, or 0."""
        if isinstance(operation, ops.ByKvHeads):
            return operation.kv_heads
        if isinstance(operation, ops.HeadNorm | ops.Rotate):
            together = operation.head
        elif isinstance(operation, ops.Activate) and operation.weight is None:
            together = 0 if operation.broadcasts else 16
        else:
            together = 16 if isinstance(operation, ops.Add) else 0
        inputs = [value for name, value in operation.inputs.items() if name != _WHOLE_INPUT]
        counts = {self._blocks.get(value, 0) for value in inputs}
        blocks = counts.pop() if together and len(counts) == 1 else 0
        return blocks if blocks and inputs[0].width // blocks % together == 0 else 0

    def _place_columns(self, operation: Operation, part: Part, blocks: int) -> None:
        if not (own := part.of(blocks)):
            return

        def narrowed(value: Value) -> Value:
            size = value.width // blocks
            return value.columns(own.start * size, len(own) * size)

        changes: dict[str, Any] = {
            name: narrowed(value)
            for name, value in operation.inputs.items()
            if name not in (_WHOLE_INPUT, _OWN_INPUT)
        }
        if operation.target and not isinstance(operation, ops.Attend):
            changes["target"] = narrowed(operation.target)
            self._note_share(part.device, operation.target, changes["target"], blocks)
        if isinstance(operation, ops.ByKvHeads):
            changes["kv_heads"] = len(own)
        if isinstance(operation, ops.Merge) and operation.sinks is not None:
            changes["sinks"] = operation.sinks[own.start * operation.group :]
        self._append(part.device, replace(operation, **changes))

    def _place_embed(self, embed: ops.Embed, part: Part) -> None:
        assert embed.target
        (table,) = embed.matrix.weights
        if own := part.of(len(table.rows), 32):
            matrix = Matrix((table.take(own),))
            self._append(part.device, replace(embed, matrix=matrix, first=embed.first + own.start))
            self._shares[embed.target.activation].append((part.device, range(embed.target.width)))

    def _place_matmul(self, matmul: ops.Matmul, part: Part) -> None:
        """Weights of one type whose results lie side by side become one matrix."""
        assert matmul.target
        runs: list[tuple[int, list[Weight]]] = []  # each with its first column
        start = end = 0
        for weight in matmul.matrix.weights:
            whole = matmul.target.columns(start, len(weight.rows))
            blocks = weight.kv_heads or whole.width // 32
            if own := part.of(whole.width, whole.width // blocks):
                self._note_share(part.device, whole, whole.columns(own.start, len(own)), blocks)
                same_type = runs and runs[-1][1][0].tensor.type == weight.tensor.type
                if not (same_type and end == start + own.start):
                    runs.append((start + own.start, []))
                runs[-1][1].append(weight.take(own))
                end = start + own.stop
            start += whole.width
        rounded = [self._round(matmul, weights[0], part.device) for _, weights in runs]
        for (first, weights), source in zip(runs, rounded, strict=True):
            matrix = Matrix(tuple(weights))
            own_matmul = replace(
                matmul,
                target=matmul.target.columns(first, matrix.height),
                matrix=matrix,
                rounded=source,
                gain=_join(weights, [weight.gain for weight in weights], 1),
                bias=_join(weights, [weight.bias for weight in weights], 0),
            )
            self._append(part.device, own_matmul)

    def _round(self, matmul: ops.Matmul, weight: Weight, device: int) -> Value | None:
        assert matmul.target
        kind, source = TYPES[weight.tensor.type], matmul.source
        if not (self._rounds[device] and kind.largest_code):
            return None
        rows = self._row_sets[matmul.target.activation]
        key = (device, source, kind.rounding, rows)
        if key not in self._rounded:
            activation = Activation(
                source.width // 32 * _ROUNDED_FLOATS[kind.signed], source.copies
            )
            self._rounded[key], self._row_sets[activation] = Value.of(activation), rows
            self._append(
                device, ops.Round(target=self._rounded[key], source=source, rounding=kind.rounding)
            )
        return self._rounded[key]

    def _note_share(self, device: int, whole: Value, own: Value, blocks: int) -> None:
        self._blocks[whole] = blocks
        self._shares[whole.activation].append((device, range(own.start, own.start + own.width)))

    def _append(self, device: int, operation: Operation) -> None:
        steps, target = self._works[device].steps, operation.target
        rows = self._row_sets[target.activation] if target else RowSet.ALL_ROWS
        copies = target.copies if target else 1
        has_just_met = self._exchanges and self._exchanges[-1].stops[device] == len(steps)
        last = steps[-1] if steps and not has_just_met else None
        is_alike = last and (last.rows, last.copies) == (rows, copies)
        if last and is_alike and operation.by_rows and last.operations[-1].by_rows:
            last.operations.append(operation)
        else:
            steps.append(Step([operation], rows, copies))
        for value in (*operation.inputs.values(), *filter(None, [target])):
            self._scratches[device].use(value.activation, len(steps) - 1, operation)

    def _gather(self, activation: Activation, devices: Sequence[int]) -> None:
        if missing := [device for device in devices if device not in self._holders[activation]]:
            self._exchange(activation, missing)
            self._holders[activation].update(missing)

    def _exchange(self, activation: Activation, targets: list[int]) -> None:
        holders, stops = self._holders[activation], self._stops()
        sources = [(min(holders), range(activation.width))] if holders else self._shares[activation]
        for device in {*targets, *(device for device, _ in sources)}:
            self._scratches[device].use(activation, stops[device])
        rows = self._row_sets[activation]
        self._exchanges.append(Exchange(stops, activation, rows, sources, targets))

    def _stops(self) -> list[int]:
        return [len(work.steps) for work in self._works]


def _join(
    weights: Sequence[Weight], vectors: Sequence[Vector | None], neutral: float
) -> Vector | None:
    """In the order of the matrix's rows: expert by expert."""
    if all(vector is None for vector in vectors):
        return None
    pieces = [
        np.full((weight.experts, len(weight.rows)), neutral, np.float32) if own is None else own
        for weight, own in zip(weights, vectors, strict=True)
    ]
    return np.concatenate(pieces, axis=1).ravel()
