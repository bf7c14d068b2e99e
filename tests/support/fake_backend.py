"""A backend with no model, for scheduler and fault tests.

Its logits are a hash of everything in the sequence, so one wrong cached token changes the output.
It asserts every rule of the contract.
"""

import itertools
import zlib

import numpy as np

from booster_core import Backend, CacheFull, Vocabulary

END = 256
VOCABULARY = Vocabulary(
    pieces=[bytes([byte]) for byte in range(256)] + [b"<end>"],
    encode=lambda text: list(text.encode()),
    end_tokens=frozenset({END}),
    control_tokens=frozenset({END}),
)


def logits_after(tokens):
    seed = zlib.crc32(np.array(tokens, np.int32).tobytes())
    return np.random.default_rng(seed).standard_normal(END + 1, np.float32)


class FakeBackend(Backend):
    """`rewind` is "anywhere", "recurrent" (only from its end), "blocks" (of 4) or "never"."""

    vocabulary = VOCABULARY

    def __init__(self, limits, rewind="anywhere"):
        self.limits = limits
        self.rewind = rewind
        self.held = [[] for _ in range(limits.sequences)]  # (cell, token) pairs
        self.batches = []
        self.refusals = 0
        self._cells = itertools.count()

    def forward(self, spans):
        count = sum(len(span.tokens) for span in spans)
        assert 0 < count <= self.limits.batch_tokens
        assert len({span.seq for span in spans}) == len(spans)
        if len({cell for held in self.held for cell, _ in held}) + count > self.limits.cache_tokens:
            self.refusals += 1
            raise CacheFull
        rows = []
        for span in spans:
            held = self.held[span.seq]
            assert span.start == len(held)
            assert span.tokens
            held += [(next(self._cells), token) for token in span.tokens]
            assert len(held) <= self.limits.context
            tokens = [token for _, token in held]
            rows += [
                logits_after(tokens[: len(held) - back]) for back in reversed(range(span.logits))
            ]
        self.batches.append(list(spans))
        return np.array(rows, np.float32).reshape(len(rows), END + 1)

    def reusable(self, seq, n):
        length = len(self.held[seq])
        assert n <= length
        return {"anywhere": n, "recurrent": n * (n == length), "blocks": n // 4 * 4, "never": 0}[
            self.rewind
        ]

    def truncate(self, seq, n):
        assert n in (0, self.reusable(seq, n))
        del self.held[seq][n:]


class ForkingFakeBackend(FakeBackend):
    def fork(self, source, target, n):
        assert not self.held[target]
        assert n == self.reusable(source, n)
        self.held[target] = self.held[source][:n]
