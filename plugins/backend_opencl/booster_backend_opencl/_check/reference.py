"""What each operation means, in plain numpy. It shares no code with the kernels or their decoders.

A matrix may be far too large to dequantize, so a matmul computes only a sample of its columns. The
others are NaN, and so is whatever follows from them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph import operations as ops
from .._graph.operations import Function, Index
from .._graph.values import KvCache, State
from .._model.weights import Rows, Weight

Array = NDArray[Any]


@dataclass(frozen=True)
class Token:
    """One row of a batch."""

    id: int
    sequence: int
    position: int
    last_visible: int
    page: int
    """The page of the KV cache that it is stored in."""


class Reference:
    """Keeps the KV caches and states of the operations that it has been given."""

    def __init__(self) -> None:
        self._keys_and_values: dict[tuple[KvCache, int, int], Array] = {}
        self._states: dict[tuple[State, int], Array] = {}
        self._samples: dict[tuple[Weight, int, int], Array] = {}

    def matmul(self, op: ops.Matmul, x: Array, experts: Array, *, in_bf16: bool) -> Array:
        """`experts` has the expert of each row of the result.

        `in_bf16` rounds the weights as tensor cores do. Otherwise their rounding would look like
        a fault in a narrow result, such as a router's, whose few values may all be near zero.
        """
        x = np.repeat(x, op.fan_out, axis=0)
        y = np.full((len(x), op.matrix.height), np.nan, np.float32)
        start = 0
        for weight in op.matrix.weights:
            for tile in {0, len(weight.rows) - 32}:  # each weight's first and last
                for expert in np.unique(experts).tolist():
                    if (weight, expert, tile) not in self._samples:
                        rows = weight.rows[tile : tile + 32]
                        self._samples[weight, expert, tile] = dequantize(weight, expert, rows)
                    own, columns = experts == expert, slice(start + tile, start + tile + 32)
                    sample = self._samples[weight, expert, tile]
                    y[own, columns] = x[own] @ (_rounded_to_bf16(sample) if in_bf16 else sample).T
            start += len(weight.rows)
        if op.gain is not None:
            y *= op.gain.reshape(-1, op.matrix.height)[experts]
        if op.bias is not None:
            y += op.bias.reshape(-1, op.matrix.height)[experts]
        return y

    def store(self, op: ops.KvStore, tokens: Sequence[Token], keys: Array, values: Array) -> None:
        """Keys and values have the axes row, KV head and dimension."""
        for token, both in zip(tokens, np.stack([keys, values], axis=1), strict=True):
            self._keys_and_values[op.cache, token.sequence, token.position] = both

    def attend(
        self, op: ops.Attention, merge: ops.AttentionMerge, tokens: Sequence[Token], queries: Array
    ) -> Array:
        queries = queries.reshape(len(tokens), op.kv_heads, op.queries_per_kv, op.head_size)
        result = np.empty_like(queries)
        for sequence in {token.sequence for token in tokens}:
            rows = [row for row, token in enumerate(tokens) if token.sequence == sequence]
            positions = np.array([tokens[row].position for row in rows])[:, None]
            last_visible = np.array([tokens[row].last_visible for row in rows])[:, None]
            held = np.arange(last_visible.max() + 1)
            cached = [self._keys_and_values[op.cache, sequence, at] for at in held.tolist()]
            keys, values = np.array(cached).transpose(1, 2, 0, 3)[:, :, None]

            # The axes are the KV head, its query head, the row, and the key.
            scores = queries[rows].transpose(1, 2, 0, 3) @ keys.swapaxes(2, 3) * op.scale
            if op.temperature_period:
                scores *= 1 + op.temperature_scale * np.log1p(positions // op.temperature_period)
            if op.softcap:
                scores = op.softcap * np.tanh(scores / op.softcap)
            is_hidden = (held > last_visible) | (held <= positions - (op.window or math.inf))
            scores[..., is_hidden] = -np.inf
            highest = scores.max(axis=-1, keepdims=True)
            weights = np.exp(scores - highest)
            total = weights.sum(axis=-1, keepdims=True)
            if merge.sinks is not None:
                sinks = merge.sinks[: op.kv_heads * op.queries_per_kv]
                total += np.exp(sinks.reshape(op.kv_heads, -1, 1, 1) - highest)
            result[rows] = (weights @ values / total).transpose(2, 0, 1, 3)
        return result[..., : merge.unpadded_size].reshape(len(tokens), -1)

    def run(self, op: ops.Operation, tokens: Sequence[Token], inputs: dict[str, Array]) -> Array:
        """Any operation that has no method or function of its own here."""
        x = inputs.get("source", np.empty(0))
        match op:
            case ops.Embed():
                return _embed(op, tokens)
            case ops.Select():
                return x
            case ops.Add():
                total: Array = x * op.scale + inputs.get("other", 0) * op.other_scale
                return total
            case ops.Activate():
                return _activate(op, x, inputs.get("factor"))
            case ops.Norm():
                x = x - x.mean(axis=1, keepdims=True) if op.subtracts_mean else x
                x = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + op.epsilon) * op.weight
                return np.asarray(x if op.bias is None else x + op.bias)
            case ops.HeadNorm():
                heads = x.reshape(len(x), -1, op.head_size)
                squares = (heads * heads).sum(axis=2, keepdims=True) / op.unpadded_size
                return np.reshape(heads / np.sqrt(squares + op.epsilon) * op.weight, x.shape)
            case ops.RopeAngles():
                angles = np.array([[token.position] for token in tokens], "f4") * op.frequencies
                return np.hstack([np.cos(angles) * op.gains, np.sin(angles) * op.gains])
            case ops.Rope():
                first, second = np.split(x.reshape(len(x), -1, op.head_size), 2, axis=2)
                cosines, sines = np.split(inputs["angles"][:, None], 2, axis=2)
                halves = [first * cosines - second * sines, first * sines + second * cosines]
                return np.concatenate(halves, axis=2).reshape(x.shape)
            case ops.Combine():
                weights = inputs["choices"][:, : op.top_k, None]
                return np.asarray((x.reshape(len(tokens), op.top_k, -1) * weights).sum(axis=1))
            case ops.Convolve():
                return self._convolve(op, tokens, x)
            case ops.DeltaRule():
                return self._delta_rule(op, tokens, inputs)
        raise AssertionError(op)

    def _convolve(self, op: ops.Convolve, tokens: Sequence[Token], x: Array) -> Array:
        result, taps = np.empty_like(x), op.tap_weights.reshape(op.taps, -1)
        for row, token in _in_order(tokens):
            earlier = self._states[op.state, token.sequence] if token.position else 0 * taps
            recent = self._states[op.state, token.sequence] = np.vstack([earlier[1:], x[row]])
            result[row] = (recent * taps).sum(axis=0)
        return result

    def _delta_rule(
        self, op: ops.DeltaRule, tokens: Sequence[Token], inputs: dict[str, Array]
    ) -> Array:
        size, heads = op.head_size, op.values.width // op.head_size
        result = np.empty_like(inputs["values"])
        for row, token in _in_order(tokens):
            if not token.position:
                self._states[op.state, token.sequence] = np.zeros((heads, size, size), np.float32)
            state = self._states[op.state, token.sequence]
            query, key, value = (
                np.resize(inputs[name][row], (heads, 1, size))
                for name in ("queries", "keys", "values")
            )
            decay, beta = (inputs[name][row, :heads, None, None] for name in ("decays", "betas"))
            state *= decay
            state += key.swapaxes(1, 2) * (beta * (value - key @ state))
            result[row] = (query @ state).ravel()
        return result


def route(op: ops.Route, scores: Array, chosen: Array) -> tuple[Array, Array, Array]:
    """Rounding may swap experts that nearly tie, so this judges a choice that has been made.

    Returns the weights of the chosen experts, their biased scores, and the best biased scores.
    """
    scores = scores[:, : op.experts]
    biased = scores if op.bias is None else scores + op.bias[: op.experts]
    weights = np.take_along_axis(scores, chosen, axis=1)
    if op.softmax:
        weights = np.exp(weights - weights[:, :1])
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 2**-14)
    best = -np.sort(-biased, axis=1)[:, : op.top_k]
    return weights, np.take_along_axis(biased, chosen, axis=1), best


def dequantize(weight: Weight, expert: int, rows: Rows) -> Array:
    import gguf  # slow to import, and only a first load needs it

    data, kind = weight.read(expert, rows), weight.tensor.type
    if kind not in ("Q1_0", "Q2_0"):
        return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[kind])
    # The `gguf` package lacks these two. A block is a scale, and 16 bytes of codes.
    blocks = data.reshape(-1, 18)
    scales = blocks[:, :2].copy().view(np.float16).astype(np.float32)
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32)
    values = 2 * bits - 1 if kind == "Q1_0" else bits[:, ::2] + 2 * bits[:, 1::2] - 1
    return np.reshape(values * scales, (len(rows), -1))


def _embed(op: ops.Embed, tokens: Sequence[Token]) -> Array:
    (table,) = op.matrix.weights
    result = np.zeros((len(tokens), table.width), np.float32)
    for row, token in enumerate(tokens):
        indexes = {Index.TOKEN: token.id, Index.POSITION: token.position}
        # The check's passages have one segment, whose number is 0.
        index = indexes.get(op.index, 0) - op.first_row
        if 0 <= index < len(table.rows):
            result[row] = dequantize(table, 0, table.rows[index : index + 1])[0] * op.scale
    return result


def _activate(op: ops.Activate, x: Array, factor: Array | None) -> Array:
    x = x[:, :1] if op.broadcasts else x
    match op.function:
        case Function.SILU:
            x = x * _sigmoid(x)
        case Function.GELU | Function.EXACT_GELU:  # they differ by far less than a check allows
            x = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        case Function.SIGMOID:
            x = _sigmoid(x)
        case Function.SOFTPLUS:
            x = np.logaddexp(0, x)
        case Function.EXPONENTIAL:
            x = np.exp(x)
        case Function.SOFT_CAP:
            x = op.limit * np.tanh(x / op.limit)
        case Function.CLAMPED_SWIGLU:
            assert factor is not None
            x, factor = np.minimum(x, op.limit), factor.clip(-op.limit, op.limit) + 1
            x = x * _sigmoid(1.702 * x)
    x = x if factor is None else x * factor
    return x if op.weight is None else x * op.weight


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _in_order(tokens: Sequence[Token]) -> list[tuple[int, Token]]:
    return sorted(enumerate(tokens), key=lambda each: each[1].position)


def _rounded_to_bf16(values: Array) -> Array:
    import gguf

    kind = gguf.GGMLQuantizationType.BF16
    return gguf.quants.dequantize(gguf.quants.quantize(values, kind), kind)
