"""Records a model's forward pass. An architecture calls a `Graph` method for each operation.

Tensor names are relative: inside the loop over `layers`, `attn_norm` means `blk.7.attn_norm`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from booster_core import ModelFile

from .._model.lora import Adapter
from .._model.reader import Hparams, Tensors, Vector, damaged, unsupported
from .._model.weights import Weight, padded, read_weight
from . import operations as ops
from .operations import Function, Index, Operation
from .sizes import MAX_EXPERTS, SPARE_PARTIALS
from .values import KvCache, Matrix, State, Value

_MAX_LAYERS = 1024
_MAX_TABLE_BYTES = 1 << 30


@dataclass(frozen=True)
class Routing:
    """The experts that each token goes to, as `Route` and `SortByExpert` wrote them."""

    experts: int
    top_k: int
    choices: Value
    sorted_rows: Value


@dataclass(frozen=True, kw_only=True)
class Head:
    """The pass in which a multi-token-prediction (MTP) head guesses one token."""

    file: ModelFile
    operations: list[tuple[int, Operation]]
    hidden: Value
    """The model's last hidden state. The head reads its first row, which the host writes."""
    logits: Value
    next_hidden: Value
    """What stands for the hidden state in the next guess."""
    cache: KvCache | None
    """The head's own KV cache, or None if it attends to the model's."""


class Graph:
    """A forward pass in the making. Most methods append an operation and return its result."""

    def __init__(self, file: ModelFile, adapters: Sequence[Adapter] = ()) -> None:
        self.hparams = Hparams(file)
        self.tensors = Tensors(file)
        self._adapters = adapters
        self.context = self.hparams.count("context_length")
        self.width = self.hparams.count("embedding_length")
        self.vocab_size = self.tensors.height("token_embd.weight")
        # Multi-token prediction layers come last, and the model is correct without them.
        stored = self.hparams.count("block_count")
        self.layer_count = stored - self.hparams.count("nextn_predict_layers", 0, least=0)
        if stored > _MAX_LAYERS or self.layer_count < 1:
            raise damaged("its count of layers cannot be right")
        self.short_rope_tokens = 0
        """For LongRoPE: the longest sequence that takes the short frequencies."""
        self.operations: list[tuple[int, Operation]] = []
        """Each operation with its stage: the embedding is 0, then come the layers and the
        output."""
        self.caches: list[KvCache] = []
        self.states: list[State] = []
        self.is_tied = False
        """Whether the embedding table is the output matrix too."""
        self.head: Head | None = None
        self._stage, self._prefix = 0, ""
        for layer in range(self.layer_count, stored):
            self.ignore(f"blk.{layer}.")

    @property
    def result(self) -> Value:
        """What the last operation gives."""
        target = self.operations[-1][1].target
        assert target
        return target

    @property
    def passes(self) -> list[tuple[list[tuple[int, Operation]], list[Value]]]:
        """The operations and the results of the model's pass, and then of its head's."""
        passes = [(self.operations, [self.result])]
        if self.head:
            passes.append((self.head.operations, [self.head.logits, self.head.next_hidden]))
        return passes

    def layers(self) -> Iterator[int]:
        for layer in range(self.layer_count):
            self._stage, self._prefix = layer + 1, f"blk.{layer}."
            yield layer
        self._stage, self._prefix = self.layer_count + 1, ""

    # The file's tensors.

    def has(self, name: str) -> bool:
        return self._prefix + name in self.tensors

    def ignore(self, name: str) -> None:
        """Allow the tensors whose names begin with `name` to go unused."""
        for tensors in (self.tensors, *(adapter.tensors for adapter in self._adapters)):
            tensors.ignore(self._prefix + name)

    def floats(self, name: str, *shape: int) -> Vector:
        return self.tensors.floats(self._prefix + name, *shape)

    def weight(self, name: str, width: int, experts: int = 1, *, scaled: bool = True) -> Weight:
        return read_weight(self.tensors, self._prefix + name, width, experts, scaled)

    # Matrices. These methods apply the LoRA adapters too.

    def embed(self, name: str, width: int, scale: float = 1, index: Index = Index.TOKEN) -> Value:
        table = self.weight(name, width, scaled=False)
        # Drivers limit a buffer's size, so a large table is looked up in pieces. The token
        # embeddings stay whole, because they may be the output matrix too.
        height = len(table.rows)
        step = height if name == "token_embd" else padded(_MAX_TABLE_BYTES // table.row_bytes)
        x = self._look_up(table.take(range(min(step, height))), index, scale)
        for first in range(step, height, step):
            piece = table.take(range(first, min(first + step, height)))
            x = self.add(x, self._look_up(piece, index, scale, first))
        for adapter in self._adapters:
            if lora := adapter.for_lookup(table):
                (delta,) = self._base_matmul(self._look_up(lora.a, index, scale), [lora.b])
                x = self.add(x, delta, other_scale=lora.scale)
        return x

    def linear(self, x: Value, name: str, routing: Routing | None = None) -> Value:
        weight = self.weight(name, x.width, routing.experts if routing else 1)
        return self.matmul(x, [weight], routing)[0]

    def matmul(
        self, x: Value, weights: Sequence[Weight], routing: Routing | None = None
    ) -> list[Value]:
        """Multiply `x` by each of the weights, in one fused operation."""
        results = self._base_matmul(x, weights, routing)
        for adapter in self._adapters:
            for i, weight in enumerate(weights):
                if lora := adapter.for_matmul(weight):
                    (low_rank,) = self._base_matmul(x, [lora.a], routing)
                    (delta,) = self._base_matmul(low_rank, [lora.b], routing)
                    results[i] = self.add(results[i], delta, other_scale=lora.scale)
        return results

    def logits(self, x: Value, softcap: float = 0) -> None:
        """End the graph. A file with no output matrix reuses its embeddings, without adapters."""
        selected = self._map(ops.Select, x)
        if self.has("output.weight"):
            weight = self.weight("output", x.width)
            if weight.tensor.shape[1] != self.vocab_size:
                raise damaged("its embeddings and its output differ in their number of tokens")
            (logits,) = self.matmul(selected, [weight])
        else:
            self.is_tied = True
            table = self.weight("token_embd", x.width, scaled=False)
            (logits,) = self._base_matmul(selected, [table])
        if softcap:
            self.activate(logits, Function.SOFT_CAP, limit=softcap)

    # Arithmetic on rows.

    def add(self, x: Value, other: Value, scale: float = 1, other_scale: float = 1) -> Value:
        self._check_same_width(x, other)
        return self._map(ops.Add, x, other=other, scale=scale, other_scale=other_scale)

    def scale(self, x: Value, scale: float) -> Value:
        return x if scale == 1 else self._map(ops.Add, x, scale=scale)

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
            self._check_same_width(x, factor)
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
        return self._map(ops.Norm, x, weight=weight, epsilon=self.epsilon)

    def layer_norm(self, x: Value, name: str) -> Value:
        weight, bias = self.floats(f"{name}.weight", x.width), self.floats(f"{name}.bias", x.width)
        eps = self.hparams.number("attention.layer_norm_epsilon")
        return self._map(ops.Norm, x, weight=weight, bias=bias, subtracts_mean=True, epsilon=eps)

    def head_norm(
        self, x: Value, weight: Vector, unpadded_size: int, epsilon: float | None = None
    ) -> Value:
        """RMSNorm of each head. `weight` is as long as a head with its padding."""
        sizes = {"head_size": len(weight), "unpadded_size": unpadded_size}
        epsilon = self.epsilon if epsilon is None else epsilon
        return self._map(ops.HeadNorm, x, weight=weight, epsilon=epsilon, **sizes)

    @property
    def epsilon(self) -> float:
        return self.hparams.number("attention.layer_norm_rms_epsilon")

    # Attention.

    def angles(self, frequencies: Vector, gains: Vector, long: Vector | None = None) -> Value:
        target = Value.new(2 * len(frequencies))
        operation = ops.RopeAngles(
            target=target, frequencies=frequencies, long_frequencies=long, gains=gains
        )
        return self._emit(operation)

    def rope(self, x: Value, angles: Value) -> Value:
        return self._map(ops.Rope, x, angles=angles, head_size=angles.width)

    def new_cache(self, kv_heads: int, head_size: int, window: int = 0) -> KvCache:
        self.caches.append(KvCache(self._stage, kv_heads, head_size, window))
        return self.caches[-1]

    def store(self, cache: KvCache, keys: Value, values: Value) -> None:
        operation = ops.KvStore(keys=keys, values=values, **_cache_fields(cache))
        self.operations.append((cache.stage, operation))

    def attend(
        self,
        queries: Value,
        cache: KvCache,
        unpadded_size: int,
        scale: float,
        sinks: Vector | None = None,
        **scoring: Any,
    ) -> Value:
        """Attention runs in the stage of its KV cache, which may be an earlier layer's.

        `scoring` holds any optional fields of `Attention`, such as `softcap`.
        """
        heads = queries.width // cache.head_size
        width = heads * (16 + cache.head_size)  # a `Partial` for each head, as in the kernels
        partials = Value.new(width, extra_floats=SPARE_PARTIALS * width)
        output = Value.new(heads * unpadded_size)
        attention = ops.Attention(
            target=partials,
            queries=queries,
            queries_per_kv=heads // cache.kv_heads,
            scale=scale,
            **scoring,
            **_cache_fields(cache),
        )
        merge = ops.AttentionMerge(
            target=output,
            partials=partials,
            queries_per_kv=attention.queries_per_kv,
            unpadded_size=unpadded_size,
            sinks=sinks,
            **_cache_fields(cache),
        )
        self.operations += [(cache.stage, attention), (cache.stage, merge)]
        return output

    # Mixtures of experts.

    def route(self, scores: Value, *, softmax: bool = True, bias: Vector | None = None) -> Routing:
        experts = self.hparams.count("expert_count")
        top_k = self.hparams.count("expert_used_count")
        if top_k > experts or scores.width != padded(experts):
            raise damaged("its counts of experts do not match its router")
        if experts > MAX_EXPERTS:
            raise unsupported(f"{experts} experts in a layer, only up to {MAX_EXPERTS}")
        choices = Value.new(2 * top_k)
        route = ops.Route(
            target=choices, scores=scores, bias=bias, experts=experts, top_k=top_k, softmax=softmax
        )
        self._emit(route)
        # The sort writes a header of 16 ints, a row index and at most one `Panel` of three ints for
        # each choice, and a counter for each expert.
        rows = Value.new(4 * top_k, extra_floats=16 + experts)
        self._emit(ops.SortByExpert(target=rows, choices=choices, experts=experts, top_k=top_k))
        return Routing(experts, top_k, choices, rows)

    def combine(self, x: Value, routing: Routing) -> Value:
        operation = ops.Combine(
            target=Value.new(x.width), source=x, choices=routing.choices, top_k=routing.top_k
        )
        return self._emit(operation)

    # Recurrent layers.

    def convolve(self, x: Value, name: str, taps: int) -> Value:
        weights = self.floats(f"{name}.weight", x.width, taps).T.ravel()
        self.states.append(State((taps - 1) * x.width, token_floats=x.width))
        return self._map(ops.Convolve, x, tap_weights=weights, taps=taps, state=self.states[-1])

    def delta_rule(
        self, queries: Value, keys: Value, values: Value, decays: Value, betas: Value, size: int
    ) -> Value:
        # The log has two halves: tasks read the last span's keys while others write this span's.
        token_floats = 2 * (keys.width + values.width + decays.width)
        self.states.append(State(values.width * size, token_floats))
        operation = ops.DeltaRule(
            target=_like(values),
            queries=queries,
            keys=keys,
            values=values,
            decays=decays,
            betas=betas,
            head_size=size,
            state=self.states[-1],
        )
        return self._emit(operation)

    def _look_up(self, table: Weight, index: Index, scale: float, first: int = 0) -> Value:
        target, matrix = Value.new(table.width), Matrix((table,))
        return self._emit(
            ops.Embed(target=target, matrix=matrix, index=index, scale=scale, first_row=first)
        )

    def _base_matmul(
        self, x: Value, weights: Sequence[Weight], routing: Routing | None = None
    ) -> list[Value]:
        """A matmul without adapters."""
        matrix = Matrix(tuple(weights))
        target = Value.new(matrix.height, rows_per_token=routing.top_k if routing else 1)
        sorted_rows = routing.sorted_rows if routing else None
        fan_out = target.rows_per_token // x.rows_per_token
        self._emit(
            ops.Matmul(target=target, source=x, matrix=matrix, routing=sorted_rows, fan_out=fan_out)
        )
        results, start = [], 0
        for weight in weights:
            results.append(target.columns(start, len(weight.rows)))
            start += len(weight.rows)
        return results

    def _map(self, kind: Callable[..., Operation], x: Value, **fields: Any) -> Value:
        """Append an operation that has `x` as its `source`, and a result of the same shape."""
        return self._emit(kind(target=_like(x), source=x, **fields))

    def _emit(self, operation: Operation) -> Value:
        assert operation.target
        self.operations.append((self._stage, operation))
        return operation.target

    def _check_same_width(self, x: Value, other: Value) -> None:
        if x.width != other.width:
            where = self._prefix.rstrip(".") or "the model"
            raise damaged(f"in {where}, a width of {x.width} does not match one of {other.width}")


def _like(x: Value) -> Value:
    return Value.new(x.width, rows_per_token=x.rows_per_token)


def _cache_fields(cache: KvCache) -> dict[str, Any]:
    """The fields that every `KvHeadOperation` has."""
    sizes = {"kv_heads": cache.kv_heads, "head_size": cache.head_size, "window": cache.window}
    return {"cache": cache, **sizes}
