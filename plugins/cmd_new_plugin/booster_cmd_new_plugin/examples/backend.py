"""A Booster backend. This one is a parrot: it goes on as its text did where it last read the same.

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
    """The longer the text before an earlier token matches the text's end, the likelier it is."""
    logits, text = np.zeros(END + 1, np.float32), np.array(tokens)
    places = np.arange(len(text))
    for length in range(9):
        logits[text[places]] = 10 + 3 * length
        places = places[places > length]
        places = places[text[places - length - 1] == text[max(len(text) - length - 1, 0)]]
    logits[END], logits[ord("\n")] = max(logits[ord("\n")], 10), 0  # an answer is one line
    return logits


class Parrot(Backend):
    vocabulary = Vocabulary(
        pieces=[*(bytes([byte]) for byte in range(256)), b""],
        encode=lambda text: list(text.encode()),
        end_tokens=frozenset({END}),
    )

    def __init__(self, setup: BackendSetup) -> None:
        # It can take tokens back, so the core may check drafts of several at once.
        self.limits = replace(setup.plan_cache(), draft_tokens=8)
        # Where a transformer would keep each sequence's keys and values.
        self.cache: list[list[int]] = [[] for _ in range(self.limits.sequences)]

    def forward(self, spans: Sequence[Span]) -> Logits:
        # Before any change, since the core makes room and sends the same batch again.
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
        """It can go back to any point, so a prompt that begins like an earlier one is quick."""
        return n


def costs(setup: BackendSetup) -> Costs:
    """Asked before anything loads: what memory it takes, or why it declines this model."""
    if setup.settings.backend != "my_plugin":  # a toy must never be chosen by itself
        raise InvalidModel("my_plugin must be named; add: --backend my_plugin")
    if setup.settings.adapters or setup.settings.projector or any(setup.settings.gpus or ()):
        raise InvalidSettings("my_plugin takes no adapters, projector or gpus; leave them out")
    return Costs(token_bytes=8)


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    register("my_plugin", Parrot, costs=costs)
