"""The transformer, written out as steps.

A device computes its part of each matrix's rows, and then needs the whole result. So nothing is
summed across devices, and a split model gives the same numbers as a whole one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._model.model import Model
from .._model.types import TYPES
from .plan import Exchange, Plan, Work
from .products import Projection, head_rows, product_steps, project, project_heads, take
from .scratch import Region, Scratch
from .split import Part, Split
from .steps import GELU, Matrix, Op, Step


def plan_transformer(model: Model, split: Split, devices: int, rows: int) -> Plan:
    plan = Plan(Scratch(model, rows), [Work() for _ in range(devices)], [])
    builder = _Builder(model, plan)
    builder.embed(split.embedding, split.layers[0])
    for layer, parts in enumerate(split.layers):
        builder.attention(layer, parts)
        builder.feed_forward(layer, parts)
    builder.output(split.output)
    model.tensors.check_all_used()
    return plan


class _Builder:
    def __init__(self, model: Model, plan: Plan) -> None:
        self.model, self.tensors, self.plan, self.scratch = model, model.tensors, plan, plan.scratch
        self.holders: Sequence[Part] = ()  # the devices that have the residual
        self.owed = False  # whether the addend is still to be added to it
        self.owed_norm: str | None = None
        self.embeddings: dict[int, Matrix] = {}

    def embed(self, parts: Sequence[Part], takers: Sequence[Part]) -> None:
        model, residual, sources = self.model, self.scratch.residual, {}
        for part in parts:
            if tokens := part.of(model.vocabulary, 32):
                matrix = Matrix((self._vocabulary_rows("token_embd", tokens).piece,))
                self.embeddings[part.device], sources[part.device] = matrix, range(model.width)
                step = self._add(part, Op.EMBED, target=residual, width=model.width)
                step.weights, step.first, step.height = matrix, tokens.start, len(tokens)
                step.scale = model.width**0.5 if model.kind.scales_embedding else 1
        self._exchange(residual, sources, takers)
        self.holders = takers

    def attention(self, layer: int, parts: Sequence[Part]) -> None:
        model, scratch, prefix = self.model, self.scratch, f"blk.{layer}."
        window, columns = model.windows[layer], {}
        self._bring_residual(parts)
        for part in parts:
            work, heads = self.plan.works[part.device], part.of(model.kv_heads)
            if not any(model.windows[earlier] == window for earlier in work.cached):
                self._angles(part, window)
            work.cached[layer] = heads
            self._feed_residual(part, prefix + "attn_norm")
            self._multiply(part, project_heads(model, prefix, heads), scratch.heads)

            rope = self._add(part, Op.ROPE, scratch.heads)
            rope.angles, rope.scale = scratch.angles[window].at, model.score_scale
            rope.growth, rope.period = model.query_growth, model.query_period
            if model.kind.head_norms:
                order = head_rows(model, range(1), turned=True)
                rope.query_norm, rope.key_norm = (
                    work.keep(take(self.tensors.vector(name, model.head_values), order))
                    for name in (prefix + "attn_q_norm.weight", prefix + "attn_k_norm.weight")
                )
            attend = self._add(part, Op.ATTEND, scratch.heads, scratch.partials)
            attend.window, attend.cap = window, model.score_cap
            rope.layer = attend.layer = layer
            merge = self._add(part, Op.MERGE, scratch.partials, scratch.mixed)
            rope.height = attend.height = merge.height = len(heads)
            size = model.group * model.head_values
            merge.first = heads.start * size
            columns[part.device] = range(merge.first, heads.stop * size)
        names = ("attn_sub_norm", "attn_output", "post_attention_norm")
        self._project_back(parts, scratch.mixed, columns, *(prefix + name for name in names))

    def feed_forward(self, layer: int, parts: Sequence[Part]) -> None:
        model, scratch, prefix = self.model, self.scratch, f"blk.{layer}."
        columns = {part.device: part.of(model.hidden, 32) for part in parts}
        for part in parts:
            rows, shape = columns[part.device], (model.hidden, model.width)
            self._feed_residual(part, prefix + "ffn_norm")
            both = [project(self.tensors, prefix + n, shape, rows) for n in ("ffn_gate", "ffn_up")]
            self._multiply(part, both, scratch.gates)
            gate = self._add(part, Op.GATE, scratch.gates, scratch.hidden)
            gate.first, gate.height, gate.type = rows.start, len(rows), GELU * model.kind.gelu
        names = ("ffn_sub_norm", "ffn_down", "post_ffw_norm")
        self._project_back(parts, scratch.hidden, columns, *(prefix + name for name in names))

    def output(self, parts: Sequence[Part]) -> None:
        self._bring_residual(parts)
        for work in self.plan.works:
            work.outputs_from = len(work.steps)
        tied = "output.weight" not in self.tensors
        for part in parts:
            work = self.plan.works[part.device]
            work.tokens = part.of(self.model.vocabulary, 32)
            projection = self._vocabulary_rows("token_embd" if tied else "output", work.tokens)
            bias = self.tensors.optional_vector("output.bias", self.model.vocabulary)
            projection = replace(projection, bias=take(bias, projection.piece.rows))
            self._feed_residual(part, "output_norm").of_outputs = True
            target = Region(self.scratch.logits_at, len(work.tokens))
            for step in self._multiply(part, [projection], target):
                step.of_outputs, step.cap = True, self.model.logit_cap
                step.weights = self.embeddings[part.device] if tied else step.weights

    def _vocabulary_rows(self, name: str, tokens: range) -> Projection:
        return project(self.tensors, name, (self.model.vocabulary, self.model.width), tokens)

    def _angles(self, part: Part, window: int) -> None:
        rope = self.model.ropes[window]
        padded = np.pad(rope.frequencies, (0, self.model.head // 2 - len(rope.frequencies)))
        step = self._add(part, Op.ANGLES, target=self.scratch.angles[window])
        step.frequencies, step.scale = self.plan.works[part.device].keep(padded), rope.gain

    def _project_back(
        self,
        parts: Sequence[Part],
        source: Region,
        columns: dict[int, range],
        sub_norm: str,
        matrix: str,
        post_norm: str,
    ) -> None:
        """The product that ends each half of a layer, and gives the residual's next addend."""
        model, addend = self.model, self.scratch.addend
        self._exchange(source, columns, parts)
        rows = {part.device: part.of(model.width, 32) for part in parts}
        for part in parts:
            work, own = self.plan.works[part.device], rows[part.device]
            # A device that made the whole row feeds it on in the same step.
            step = work.steps[-1] if len(parts) == 1 else self._add(part, Op.FEED, source)
            step.width = source.stride
            step.norm = self._norm(part, sub_norm if model.kind.sub_norms else None, step.width)
            projection = project(self.tensors, matrix, (model.width, source.stride), own)
            self._multiply(part, [projection], Region(addend.at + own.start, addend.stride))
        self._exchange(addend, rows, parts)
        self.owed, self.owed_norm = True, post_norm if model.kind.post_norms else None

    def _bring_residual(self, parts: Sequence[Part]) -> None:
        if parts != self.holders:
            holder = self.holders[0]
            self._feed_residual(holder, None)
            self._exchange(self.scratch.residual, {holder.device: range(self.model.width)}, parts)
            self.holders, self.owed = parts, False

    def _feed_residual(self, part: Part, norm: str | None) -> Step:
        step = self._add(part, Op.FEED, self.scratch.residual, width=self.model.width)
        step.norm = self._norm(part, norm, step.width)
        if self.owed:
            step.addend = self.scratch.addend.at
            step.addend_norm = self._norm(part, self.owed_norm, step.width)
        return step

    def _multiply(self, part: Part, projections: Sequence[Projection], to: Region) -> list[Step]:
        """Multiply the row that the device's last step ended with."""
        work, scratch = self.plan.works[part.device], self.scratch
        feeder, steps = work.steps[-1], list(product_steps(work, projections, to))
        codes = [TYPES[projection.piece.tensor.type].largest_code for projection in projections]
        for step in (feeder, *steps):
            step.operand = scratch.operand.at
            step.bytes = scratch.bytes.at * any(0 < code < 64 for code in codes)
            step.shorts = scratch.shorts.at * any(code >= 64 for code in codes)
        work.steps += steps
        return steps

    def _norm(self, part: Part, name: str | None, length: int) -> int:
        vector = self.tensors.vector(f"{name}.weight", length) if name else None
        return self.plan.works[part.device].keep(vector)

    def _add(
        self,
        part: Part,
        op: Op,
        source: Region | None = None,
        target: Region | None = None,
        width: int = 0,
    ) -> Step:
        step = Step(op, width=width, epsilon=self.model.epsilon)
        step.source, step.source_stride = source or (0, 0)
        step.target, step.target_stride = target or (0, 0)
        self.plan.works[part.device].steps.append(step)
        return step

    def _exchange(self, region: Region, sources: dict[int, range], to: Sequence[Part]) -> None:
        targets = [part.device for part in to]
        if len({*sources, *targets}) > 1:
            stops = [len(work.steps) for work in self.plan.works]
            self.plan.exchanges.append(Exchange(stops, region, sources, targets))
