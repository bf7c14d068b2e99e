"""The gated feed-forward network, and a mixture of experts that are each such a network."""

from .._graph.graph import Graph, Routing
from .._graph.operations import Function
from .._graph.values import Value
from .._model.weights import Weight


def feed_forward(g: Graph, x: Value, function: Function = Function.SILU, suffix: str = "") -> Value:
    """down(function(gate(x)) * up(x)). A shared expert's tensors have the `suffix` `_shexp`."""
    return g.linear(gated(g, x, function, suffix), f"ffn_down{suffix}")


def gated(g: Graph, x: Value, function: Function = Function.SILU, suffix: str = "") -> Value:
    weights = [g.weight(f"{name}{suffix}", x.width) for name in ("ffn_gate", "ffn_up")]
    gates, ups = g.matmul(x, weights)
    return g.activate(gates, function, ups)


def experts(
    g: Graph, x: Value, routing: Routing, function: Function = Function.SILU, limit: float = 0
) -> Value:
    if g.has("ffn_gate_up_exps.weight"):
        weights = gate_and_up(g.weight("ffn_gate_up_exps", x.width, routing.experts))
    else:
        weights = [g.weight(f"ffn_{n}_exps", x.width, routing.experts) for n in ("gate", "up")]
    gates, ups = g.matmul(x, weights, routing)
    hidden = g.activate(gates, function, ups, limit=limit)
    return g.combine(g.linear(hidden, "ffn_down_exps", routing), routing)


def dense_or_experts(g: Graph, x: Value) -> Value:
    """SwiGLU: a mixture of experts in a layer that has a router, and a dense network otherwise."""
    if not g.has("ffn_gate_inp.weight"):
        return feed_forward(g, x)
    return experts(g, x, g.route(g.linear(x, "ffn_gate_inp")))


def gate_and_up(weight: Weight) -> list[Weight]:
    """The gate's matrix and the up matrix, from a tensor that has one above the other."""
    half = weight.tensor.shape[1] // 2
    return [weight.take(range(half)), weight.take(range(half, 2 * half))]
