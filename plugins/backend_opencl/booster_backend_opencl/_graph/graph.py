"""Records a model's forward pass, as its architecture's file calls for one operation after another.

Names of tensors are relative: inside the loop over `layers`, `attn_norm` is `blk.7.attn_norm`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from booster_core import ModelFile

from .._model.adapter import Adapter
from .._model.keys import Keys, damaged
from .._model.tensors import Tensors, Vector
from .._model.weights import Weight, padded, read_weight, with_scale
from . import operations as ops
from .operations import Function, Index, Operation
from .sizes import SPARE_PARTIALS
from .values import Activation, KvCache, Matrix, State, Value

_MOST_LAYERS = 1024
_TABLE_BYTES = 1 << 30


@dataclass(frozen=True)
class Routing:
    """Which experts each token goes to."""

    experts: int
    used: int
    choices: Value
    groups: Value


class Graph:
    def __init__(self, file: ModelFile, adapters: Sequence[Adapter] = ()) -> None:
        self.keys, self.tensors, self._adapters = Keys(file), Tensors(file), adapters
        self.context = self.keys.count("context_length")
        self.width = self.keys.count("embedding_length")
        self.vocabulary = self.tensors.height("token_embd.weight")
        # Layers that predict further tokens come last, and the model is right without them.
        stored = self.keys.count("block_count")
        self.layer_count = stored - self.keys.count("nextn_predict_layers", 0, least=0)
        if stored > _MOST_LAYERS or self.layer_count < 1:
            raise damaged("its count of layers cannot be right")
        self.short_rope_tokens = 0
        """For LongRoPE: the longest sequence that takes the short frequencies."""
        self.operations: list[tuple[int, Operation]] = []
        """Each with its stage: 0 is the embedding, then come the layers, and then the output."""
        self.caches: list[KvCache] = []
        self.states: list[State] = []
        self.is_tied = False
        """Whether the embeddings are the output's matrix too."""
        self._stage, self._prefix = 0, ""
        for layer in range(self.layer_count, stored):
            self.ignore(f"blk.{layer}.")

    @property
    def result(self) -> Value:
        """What the last operation gives."""
        target = self.operations[-1][1].target
        assert target
        return target

    def layers(self) -> Iterator[int]:
        for layer in range(self.layer_count):
            self._stage, self._prefix = layer + 1, f"blk.{layer}."
            yield layer
        self._stage, self._prefix = self.layer_count + 1, ""

    # The file's tensors.

    def has(self, name: str) -> bool:
        return self._prefix + name in self.tensors

    def ignore(self, name: str) -> None:
        """For the tensors whose names begin so, which the model is right without."""
        for tensors in (self.tensors, *(adapter.tensors for adapter in self._adapters)):
            tensors.ignore(self._prefix + name)

    def floats(self, name: str, *shape: int) -> Vector:
        return self.tensors.floats(self._prefix + name, *shape)

    def weight(self, name: str, width: int, experts: int = 1, *, scaled: bool = True) -> Weight:
        weight = read_weight(self.tensors, self._prefix + name, width, experts)
        return with_scale(self.tensors, weight) if scaled else weight

    # Matrices.

    def embed(self, name: str, width: int, scale: float = 1, index: Index = Index.TOKEN) -> Value:
        table = self.weight(name, width, scaled=False)
        # Drivers limit a buffer's size. The tokens' own table stays whole, to serve as the output.
        step = len(table.rows) if name == "token_embd" else padded(_TABLE_BYTES // table.row_bytes)
        x = self._look_up(table.take(range(min(step, len(table.rows)))), index, scale)
        for first in range(step, len(table.rows), step):
            piece = table.take(range(first, min(first + step, len(table.rows))))
            x = self.add(x, self._look_up(piece, index, scale, first))
        for adapter in self._adapters:
            if lora := adapter.for_lookup(table):
                (change,) = self._multiply(self._look_up(lora.a, index, scale), [lora.b], None)
                x = self.add(x, change, other_scale=lora.scale)
        return x

    def linear(self, x: Value, name: str, routing: Routing | None = None) -> Value:
        weight = self.weight(name, x.width, routing.experts if routing else 1)
        return self.matmul(x, [weight], routing)[0]

    def matmul(
        self, x: Value, weights: Sequence[Weight], routing: Routing | None = None
    ) -> list[Value]:
        """`x` times each of them, as one operation."""
        results = self._multiply(x, weights, routing)
        for adapter in self._adapters:
            for at, weight in enumerate(weights):
                if lora := adapter.for_matmul(weight):
                    (thin,) = self._multiply(x, [lora.a], routing)
                    (change,) = self._multiply(thin, [lora.b], routing)
                    results[at] = self.add(results[at], change, other_scale=lora.scale)
        return results

    def logits(self, x: Value, cap: float = 0) -> None:
        """A file with no output matrix uses its embeddings again, which no adapter changes."""
        selected = self._emit(ops.Select(target=_like(x), source=x))
        if self.has("output.weight"):
            weight = self.weight("output", x.width)
            if weight.tensor.shape[1] != self.vocabulary:
                raise damaged("its embeddings and its output differ in their number of tokens")
            (logits,) = self.matmul(selected, [weight])
        else:
            table, self.is_tied = self.weight("token_embd", x.width, scaled=False), True
            (logits,) = self._multiply(selected, [table], None)
        if cap:
            self.activate(logits, Function.SOFT_CAP, limit=cap)

    # Arithmetic on rows.

    def add(self, x: Value, other: Value, scale: float = 1, other_scale: float = 1) -> Value:
        self._check_alike(x, other)
        return self._emit(
            ops.Add(target=_like(x), source=x, other=other, scale=scale, other_scale=other_scale)
        )

    def scale(self, x: Value, scale: float) -> Value:
        if scale == 1:
            return x
        return self._emit(
            ops.Add(target=_like(x), source=x, other=None, scale=scale, other_scale=0)
        )

    def multiply(self, x: Value, factor: Value) -> Value:
        return self.activate(x, Function.IDENTITY, factor)

    def activate(
        self,
        x: Value,
        function: Function,
        factor: Value | None = None,
        *,
        weight: Vector | None = None,
        limit: float = 0,
        broadcasts: bool = False,
    ) -> Value:
        """function(x), times the factor and the weight if they are given."""
        if factor and not broadcasts:
            self._check_alike(x, factor)
        operation = ops.Activate(
            target=_like(factor or x),
            source=x,
            function=function,
            factor=factor,
            weight=None if weight is None else np.pad(weight, (0, x.width - len(weight))),
            limit=limit,
            broadcasts=broadcasts,
        )
        return self._emit(operation)

    def rms_norm(self, x: Value, weight: str | Vector) -> Value:
        if isinstance(weight, str):
            weight = self.floats(f"{weight}.weight", x.width)
        return self._emit(
            ops.Norm(
                target=_like(x),
                source=x,
                weight=weight,
                bias=None,
                centers=False,
                epsilon=self.epsilon,
            )
        )

    def layer_norm(self, x: Value, name: str) -> Value:
        weight, bias = (self.floats(f"{name}.{part}", x.width) for part in ("weight", "bias"))
        epsilon = self.keys.number("attention.layer_norm_epsilon")
        return self._emit(
            ops.Norm(
                target=_like(x), source=x, weight=weight, bias=bias, centers=True, epsilon=epsilon
            )
        )

    def head_norm(
        self, x: Value, weight: Vector, values: int, epsilon: float | None = None
    ) -> Value:
        """RMSNorm of each head. `weight` is as long as a head with its padding."""
        operation = ops.HeadNorm(
            target=_like(x),
            source=x,
            weight=weight,
            head=len(weight),
            values=values,
            epsilon=self.epsilon if epsilon is None else epsilon,
        )
        return self._emit(operation)

    @property
    def epsilon(self) -> float:
        return self.keys.number("attention.layer_norm_rms_epsilon")

    # Attention.

    def angles(self, frequencies: Vector, gains: Vector, long: Vector | None = None) -> Value:
        target = Value.of(Activation(2 * len(frequencies)))
        return self._emit(
            ops.Angles(target=target, frequencies=frequencies, long_frequencies=long, gains=gains)
        )

    def rotate(self, x: Value, angles: Value) -> Value:
        return self._emit(ops.Rotate(target=_like(x), source=x, angles=angles, head=angles.width))

    def new_cache(self, kv_heads: int, head: int, window: int = 0) -> KvCache:
        self.caches.append(KvCache(self._stage, kv_heads, head, window))
        return self.caches[-1]

    def store(self, cache: KvCache, keys: Value, values: Value) -> None:
        operation = ops.Store(
            cache=cache,
            kv_heads=cache.kv_heads,
            head=cache.head,
            window=cache.window,
            keys=keys,
            values=values,
        )
        self.operations.append((cache.stage, operation))

    def attend(
        self,
        queries: Value,
        cache: KvCache,
        head_values: int,
        scale: float,
        *,
        cap: float = 0,
        sinks: Vector | None = None,
        growth: float = 0,
        period: int = 0,
    ) -> Value:
        """It belongs to the stage of the cache, which may be an earlier layer's."""
        heads = queries.width // cache.head
        width = heads * (16 + cache.head)  # a `Partial` for each, as the kernels declare it
        partials = Value.of(Activation(width, extra_floats=SPARE_PARTIALS * width))
        mixed = Value.of(Activation(heads * head_values))
        attend = ops.Attend(
            target=partials,
            cache=cache,
            kv_heads=cache.kv_heads,
            head=cache.head,
            window=cache.window,
            queries=queries,
            group=heads // cache.kv_heads,
            scale=scale,
            cap=cap,
            growth=growth,
            period=period,
        )
        merge = ops.Merge(
            target=mixed,
            cache=cache,
            kv_heads=cache.kv_heads,
            head=cache.head,
            window=cache.window,
            partials=partials,
            group=attend.group,
            values=head_values,
            sinks=sinks,
        )
        self.operations += [(cache.stage, attend), (cache.stage, merge)]
        return mixed

    # Experts.

    def route(self, scores: Value, *, softmax: bool = True, bias: Vector | None = None) -> Routing:
        experts, used = self.keys.count("expert_count"), self.keys.count("expert_used_count")
        if used > experts or scores.width != padded(experts):
            raise damaged("its counts of experts do not match its router")
        choices = Value.of(Activation(2 * used))
        self._emit(
            ops.Route(
                target=choices,
                scores=scores,
                bias=bias,
                experts=experts,
                used=used,
                softmax=softmax,
            )
        )
        # The kernel writes 16 numbers, a row and at most one band of three for each choice, and a
        # counter for each expert. It lasts because a CPU's thread that falls behind still reads its
        # count of tasks there.
        groups = Value.of(Activation(4 * used, extra_floats=16 + experts, lasts=True))
        self._emit(ops.Sort(target=groups, choices=choices, experts=experts, used=used))
        return Routing(experts, used, choices, groups)

    def combine(self, x: Value, routing: Routing) -> Value:
        target = Value.of(Activation(x.width))
        return self._emit(
            ops.Combine(target=target, source=x, choices=routing.choices, used=routing.used)
        )

    # Layers with a state.

    def convolve(self, x: Value, name: str, taps: int) -> Value:
        kernel = self.floats(f"{name}.weight", x.width, taps).T.ravel()
        self.states.append(state := State((taps - 1) * x.width))
        return self._emit(
            ops.Convolve(target=_like(x), source=x, kernel_rows=kernel, taps=taps, state=state)
        )

    def delta_rule(
        self, queries: Value, keys: Value, values: Value, decays: Value, rates: Value, head: int
    ) -> Value:
        self.states.append(state := State(values.width * head))
        operation = ops.DeltaRule(
            target=_like(values),
            queries=queries,
            keys=keys,
            values=values,
            decays=decays,
            rates=rates,
            head=head,
            state=state,
        )
        return self._emit(operation)

    def _look_up(self, table: Weight, index: Index, scale: float, first: int = 0) -> Value:
        target = Value.of(Activation(table.width))
        return self._emit(
            ops.Embed(target=target, matrix=Matrix((table,)), index=index, scale=scale, first=first)
        )

    def _multiply(
        self, x: Value, weights: Sequence[Weight], routing: Routing | None
    ) -> list[Value]:
        matrix = Matrix(tuple(weights))
        target = Value.of(Activation(matrix.height, routing.used if routing else 1))
        groups, spread = routing.groups if routing else None, target.copies // x.copies
        self._emit(
            ops.Matmul(target=target, source=x, matrix=matrix, routing=groups, spread=spread)
        )
        results, start = [], 0
        for weight in weights:
            results.append(target.columns(start, len(weight.rows)))
            start += len(weight.rows)
        return results

    def _emit(self, operation: Operation) -> Value:
        assert operation.target
        self.operations.append((self._stage, operation))
        return operation.target

    def _check_alike(self, x: Value, other: Value) -> None:
        if x.width != other.width:
            where = self._prefix.rstrip(".") or "the model"
            raise damaged(f"in {where}, rows of {x.width} and {other.width} values meet")


def _like(x: Value) -> Value:
    return Value.of(Activation(x.width, x.copies))
