"""A backend with no model, for scheduler and fault tests.

Its logits are a hash of everything in the sequence, so one wrong cached token changes the output.
It asserts every rule of the contract.
"""

import itertools
import json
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
        self._undoable = {}  # for each sequence, the least length that its last span allows
        self.now_s = 0.0
        self.step_s = lambda tokens: 0.007 + 0.003 * tokens

    def clock(self):
        """Time passes only in the forward pass, and by `step_s`."""
        return self.now_s

    def check_room(self, count):
        if len({cell for held in self.held for cell, _ in held}) + count > self.limits.cache_tokens:
            self.refusals += 1
            raise CacheFull

    def tokens(self, seq):
        return [token for _, token in self.held[seq]]

    def append(self, seq, tokens):
        self.held[seq] += [(next(self._cells), token) for token in tokens]
        assert len(self.held[seq]) <= self.limits.context

    logits_after = staticmethod(logits_after)

    def forward(self, spans):
        count = sum(len(span.tokens) for span in spans)
        media = [span.media.cells for span in spans if span.media]
        assert len(media) <= 1
        assert 0 < count <= self.limits.batch_tokens + sum(media)
        assert len({span.seq for span in spans}) == len(spans)
        self.check_room(count)
        self.now_s += self.step_s(count)
        rows = []
        for span in spans:
            held = self.held[span.seq]
            assert span.start == len(held)
            assert span.tokens
            assert min(span.tokens) >= 0 or (span.media.cells, span.logits) == (len(span.tokens), 0)
            assert span.logits <= self.limits.draft_tokens + 1
            self.append(span.seq, span.tokens)
            self._undoable[span.seq] = len(held) - max(span.logits - 1, 0)
            tokens = self.tokens(span.seq)
            rows += [
                self.logits_after(tokens[: len(held) - back])
                for back in reversed(range(span.logits))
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
        assert n >= self._undoable.pop(seq, n + 1) or n in (0, self.reusable(seq, n))
        del self.held[seq][n:]


class ForkingFakeBackend(FakeBackend):
    def fork(self, source, target, n):
        assert not self.held[target]
        assert n == self.reusable(source, n)
        self.held[target] = self.held[source][:n]


class SavingFakeBackend(FakeBackend):
    """Its state is the tokens themselves, and a hash of those before them."""

    state_format = "fake"

    @property
    def saves_parts(self):
        return self.rewind == "anywhere"

    def save(self, seq, start, end):
        tokens = self.tokens(seq)
        assert 0 <= start < end <= len(tokens)
        assert self.saves_parts or (start, end) == (0, len(tokens))
        state = [zlib.crc32(repr(tokens[:start]).encode()), tokens[start:end], self.marks(seq)]
        return memoryview(json.dumps(state).encode())

    def state_bytes(self, seq):
        return 5 * len(self.held[seq])

    def load(self, seq, start, state):
        before, tokens, marks = json.loads(bytes(state))
        assert start == len(self.held[seq])
        assert before == zlib.crc32(repr(self.tokens(seq)).encode())
        self.check_room(len(tokens))
        self.append(seq, tokens)
        self.marks(seq).extend(marks)

    def marks(self, seq):
        return []


class FullFakeBackend(SavingFakeBackend, ForkingFakeBackend):
    pass


class CheckpointingFakeBackend(FullFakeBackend):
    """Recurrent, whatever `rewind` says."""

    def __init__(self, limits, rewind="recurrent"):
        super().__init__(limits, "recurrent")
        self._marks = [[] for _ in self.held]

    def marks(self, seq):
        return self._marks[seq]

    def checkpoint(self, seq):
        self._marks[seq].append(len(self.held[seq]))

    def reusable(self, seq, n):
        return max([super().reusable(seq, n), *(at for at in self._marks[seq] if at <= n)])

    def truncate(self, seq, n):
        super().truncate(seq, n)
        self._marks[seq] = [at for at in self._marks[seq] if at <= n]

    def fork(self, source, target, n):
        super().fork(source, target, n)
        self._marks[target] = [at for at in self._marks[source] if at <= n]
