"""Records the pass of a multi-token-prediction (MTP) head, beside that of its model."""

import numpy as np

from booster_core import InvalidModel, ModelFile

from .._model.reader import Hparams, Tensors, unsupported
from .._model.weights import Weight
from . import operations as ops
from .graph import Graph, Head
from .operations import Index
from .values import KvCache, State, Value


def mismatch(what: str) -> InvalidModel:
    return InvalidModel(f"it was made for a model of another {what}")


class HeadGraph(Graph):
    """Reads the head's file, which may be the model's own. It runs where the model's output does.

    LoRA adapters do not apply to it, which can only make its guesses worse.
    """

    def __init__(self, model: Graph, file: ModelFile) -> None:
        vars(self).update(vars(model))  # so the two share their lists of caches and states
        self._model, self.file = model, file
        self.hparams, self.tensors = Hparams(file), Tensors(file)
        self.width, self.model_width = self.hparams.count("embedding_length"), model.width
        self.operations, self._adapters = [], ()
        (select,) = (op for _, op in model.operations if isinstance(op, ops.Select))
        self._select, self.hidden = select, select.source

    def enter_layer(self, layer: int | None) -> None:
        self._prefix = "" if layer is None else f"blk.{layer}."

    def check_vocabulary(self, name: str) -> None:
        if self.tensors.height(f"{self._prefix}{name}.weight") != self.vocab_size:
            raise mismatch("vocabulary")

    def model_embedding(self, scale: float = 1) -> Value:
        table = self._model.weight("token_embd", self.model_width, scaled=False)
        stage, self._stage = self._stage, 0  # on the device that has the table
        embedding = self._look_up(table, Index.TOKEN, scale)
        self._stage = stage
        return embedding

    def model_logits(self, x: Value) -> None:
        """End the pass with the model's own output matrix."""
        name = "token_embd" if self._model.is_tied else "output"
        weight = self._model.weight(name, x.width, scaled=not self._model.is_tied)
        self.own_logits(x, weight)

    def own_logits(self, x: Value, weight: Weight) -> None:
        self._base_matmul(self._map(ops.Select, x), [weight])

    def concatenate(self, first: Value, second: Value) -> Value:
        both = Value.new(first.width + second.width)
        for start, x in ((0, first), (first.width, second)):
            self._emit(ops.Add(target=both.columns(start, x.width), source=x, scale=1))
        return both

    def previous(self, x: Value) -> Value:
        """For each token, the row of the token before it. The first token gets zeros.

        This is a convolution, so its state is rewound, forked and saved like any other.
        """
        weights = np.repeat(np.array([1, 0], np.float32), x.width)
        self.states.append(State(x.width, token_floats=x.width))
        return self._map(ops.Convolve, x, tap_weights=weights, taps=2, state=self.states[-1])

    def move_into_model(self) -> None:
        """Make the operations so far a part of the model's own pass, before its logits."""
        at = [op for _, op in self._model.operations].index(self._select)
        self._model.operations[at:at] = self.operations
        self.operations = []

    def finish(self, next_hidden: Value, cache: KvCache | None) -> Head:
        if self.tensors.unused:
            raise unsupported(f"a variant of this head with {min(self.tensors.unused)}")
        if next_hidden.width != self.hidden.width:
            raise mismatch("width")
        return Head(
            file=self.file,
            operations=self.operations,
            hidden=self.hidden,
            logits=self.result,
            next_hidden=next_hidden,
            cache=cache,
        )
