"""A Booster backend. This one is a parrot: it repeats what followed the same text earlier on.

It ignores the model's weights, which are in `setup.file`. Put a real forward pass in `predict`,
and the core adds batching, prefix reuse, sampling, grammars and every API.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from booster_core import (
    Backend,
    BackendSetup,
    CacheFull,
    Costs,
    InvalidModel,
    InvalidSettings,
    Logits,
    RegisterBackend,
    Span,
    Vocabulary,
    hookimpl,
)

BOOSTER_API = 1

END = 256  # the tokens before it are bytes


def predict(tokens: list[int]) -> Logits:
    """Favour each earlier token by how much of the text before it matches the current end."""
    logits, text = np.zeros(END + 1, np.float32), np.array(tokens)
    places = np.arange(len(text))
    for length in range(9):
        logits[text[places]] = 10 + 3 * length
        places = places[places > length]
        places = places[text[places - length - 1] == text[max(len(text) - length - 1, 0)]]
    logits[END] = max(logits[ord("\n")], 10)  # end the answer where a line would end
    logits[ord("\n")] = 0
    return logits


class Parrot(Backend):
    """A backend with a token for each byte."""

    vocabulary = Vocabulary(
        pieces=[*(bytes([byte]) for byte in range(256)), b""],
        encode=lambda text: list(text.encode()),
        end_tokens=frozenset({END}),
    )

    def __init__(self, setup: BackendSetup) -> None:
        # `truncate` can take tokens back, so the core may check drafts of several at once.
        self.limits = replace(setup.plan_cache(), draft_tokens=8)
        # Each sequence's tokens, in place of a transformer's KV cache.
        self.cache: list[list[int]] = [[] for _ in range(self.limits.sequences)]

    def forward(self, spans: Sequence[Span]) -> Logits:
        # Check before any change, since the core makes room and sends the same batch again.
        wanted = sum(map(len, self.cache)) + sum(len(span.tokens) for span in spans)
        if wanted > self.limits.cache_tokens:
            raise CacheFull
        rows = []
        for span in spans:
            tokens = self.cache[span.seq]
            tokens += span.tokens
            rows += [predict(tokens[: len(tokens) - back]) for back in reversed(range(span.logits))]
        return np.array(rows, np.float32).reshape(len(rows), END + 1)

    def truncate(self, seq: int, n: int) -> None:
        del self.cache[seq][n:]

    def reusable(self, seq: int, n: int) -> int:
        """Any prefix can be continued, so a prompt that begins like an earlier one is quick."""
        return n


def costs(setup: BackendSetup) -> Costs:
    """Before anything loads, say how much memory the backend takes, or decline the model."""
    if setup.settings.backend != "my_plugin":  # a toy must never be chosen by itself
        raise InvalidModel("my_plugin must be named; add: --backend my_plugin")
    if setup.settings.adapters or setup.settings.projector or any(setup.settings.gpus or ()):
        raise InvalidSettings("my_plugin takes no adapters, projector or gpus; leave them out")
    return Costs()  # the defaults: weights and a KV cache, of the sizes in the model's header


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    register("my_plugin", Parrot, costs=costs)
