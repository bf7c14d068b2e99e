"""BERT, as an embedder and as a reranker. Its attention is bidirectional."""

from .._graph.graph import Graph
from .._graph.operations import Function, Index
from .._graph.values import Value
from .._model.reader import damaged, unsupported
from .attention import qkv_weights, read_heads


def bert_embedder(g: Graph) -> None:
    """The result is a vector for each token, which the encoder pools."""
    _bert(g)
    g.ignore("cls.")


def bert_reranker(g: Graph) -> None:
    """The result is the classifier's output for each token. Only the first token's is used."""
    if g.hparams.get("classifier.activation", "tanh") != "tanh":
        raise unsupported("a reranker whose head has another function than tanh")
    if g.hparams.get("classifier.pooling_type"):
        raise unsupported("a reranker that pools its tokens")
    x = _bert(g)
    if g.has("cls.weight"):
        x = g.activate(
            g.linear(x, "cls"), Function.SOFT_CAP, limit=1
        )  # with a limit of 1, this is tanh
    if g.has("cls.output.weight"):
        g.linear(x, "cls.output")


def _bert(g: Graph) -> Value:
    x = g.embed("token_embd", g.width)
    if g.tensors.height("position_embd.weight") < g.context:
        raise damaged("its table of positions is shorter than its context")
    x = g.add(x, g.embed("position_embd", g.width, index=Index.POSITION))
    if g.has("token_types.weight"):
        x = g.add(x, g.embed("token_types", g.width, index=Index.SEGMENT))
    x = g.layer_norm(x, "token_embd_norm")
    heads = read_heads(g)
    # A passage is read in one pass, so all layers can reuse one layer's KV cache.
    cache = g.new_cache(heads.kv_count, heads.padded_size)
    for _ in g.layers():
        queries, keys, values = g.matmul(x, qkv_weights(g, heads))
        g.store(cache, keys, values)
        attended = g.attend(queries, cache, heads.size, scale=heads.size**-0.5)
        x = g.layer_norm(g.add(x, g.linear(attended, "attn_output")), "attn_output_norm")
        hidden = g.activate(g.linear(x, "ffn_up"), Function.EXACT_GELU)
        x = g.layer_norm(g.add(x, g.linear(hidden, "ffn_down")), "layer_output_norm")
    return x
