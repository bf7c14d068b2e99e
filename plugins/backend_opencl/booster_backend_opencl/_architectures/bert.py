"""BERT, with bidirectional attention, and how its rows for a passage become a vector or a score."""

import numpy as np
from numpy.typing import NDArray

from booster_core import ModelFile

from .._graph.graph import Graph
from .._graph.operations import Function, Index
from .._graph.values import Value
from .._model.reader import damaged, unsupported
from .attention import qkv_weights, read_heads

_MEAN, _FIRST, _LAST = 1, 2, 3  # GGUF's pooling types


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
        x = g.activate(g.linear(x, "cls"), Function.SOFT_CAP, limit=1)  # which is tanh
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


class Pooling:
    """A file's pooling method, or for a reranker, how its head's output becomes a probability."""

    def __init__(self, file: ModelFile, graph: Graph) -> None:
        self._reranks = file.task == "rerank"
        self.dimensions = 1 if self._reranks else graph.width
        if self._reranks:
            head = "cls.output.weight" if "cls.output.weight" in graph.tensors else "cls.weight"
            self._classes = graph.tensors.height(head) if head in graph.tensors else 0
            if self._classes not in (1, 2):
                raise unsupported("a reranker that has no head for one score or for two classes")
            labels = graph.hparams.get("classifier.output_labels")
            says_yes_first = isinstance(labels, list) and labels[:1] in (["yes"], [b"yes"])
            self._relevant_class = 0 if says_yes_first else self._classes - 1
        else:
            self._kind = graph.hparams.count("pooling_type", 0, least=0) or _MEAN
            if self._kind not in (_MEAN, _FIRST, _LAST):
                raise damaged(f"its pooling type {self._kind} is unknown")

    def pool(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._reranks:
            logit = rows[:1, self._relevant_class]
            if self._classes == 2:
                logit = logit - rows[:1, 1 - self._relevant_class]
            pooled = np.exp(-np.logaddexp(0, -logit))  # a sigmoid, with no overflow
        elif self._kind == _MEAN:
            pooled = rows[:, : self.dimensions].mean(axis=0)
        else:
            pooled = rows[0 if self._kind == _FIRST else -1, : self.dimensions]
        return np.asarray(pooled, np.float32)
