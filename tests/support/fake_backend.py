"""Variants of the kit's fake backend, which the scheduler's tests watch and limit."""

import json

import numpy as np

from booster_core import CacheFull, Limits, Shortlist
from booster_core.testing import FakeBackend

VOCABULARY = FakeBackend.vocabulary
(END,) = VOCABULARY.end_tokens
logits_after = FakeBackend(Limits(context=1, cache_tokens=1)).logits_after


class FullFakeBackend(FakeBackend):
    """`rewind` is "anywhere", "recurrent" (only from its end), "blocks" (of 4) or "never"."""

    def __init__(self, limits, rewind="anywhere"):
        super().__init__(limits)
        self.rewind = rewind
        self.saves_parts = rewind == "anywhere"
        self.batches = []
        self.refusals = 0
        self.now_s = 0.0
        self.step_s = lambda tokens: 0.007 + 0.003 * tokens

    def clock(self):
        """Time passes only in the forward pass, and by `step_s`."""
        return self.now_s

    def forward(self, spans):
        assert max(span.logits for span in spans) <= self.limits.draft_tokens + 1
        logits = super().forward(spans)
        self.now_s += self.step_s(sum(len(span.tokens) for span in spans))
        self.batches.append(list(spans))
        return logits

    def reusable(self, seq, n):
        whole = super().reusable(seq, n) == len(self._held[seq])
        return {"anywhere": n, "recurrent": n * whole, "blocks": n // 4 * 4, "never": 0}[
            self.rewind
        ]

    def _check_room(self, count):
        try:
            super()._check_room(count)
        except CacheFull:
            self.refusals += 1
            raise


def shortlist_of(logits, length, temperature, rng=None):
    """The `length` best tokens and their ties, in a random order."""
    tokens = np.flatnonzero(logits >= np.sort(logits)[-length])
    tokens = (rng or np.random.default_rng()).permutation(tokens).astype(np.int32)
    total = np.exp((logits.astype(np.float64) - logits.max()) / temperature).sum()
    return Shortlist(
        tokens=tokens, logits=logits[tokens], temperature=temperature, total_weight=float(total)
    )


class Shortlists:
    """Makes a fake backend Shortlisting, and counts the rows that leave it in each way."""

    length = 50
    listed = fetched = 0

    def forward_shortlists(self, spans, temperatures):
        assert min(temperatures) > 0
        by_row = np.repeat(temperatures, [span.logits for span in spans]).tolist()
        self.rows = self.forward(spans)
        self.listed += len(by_row)
        return [self.shortlist(*each) for each in zip(self.rows, by_row, strict=True)]

    def shortlist(self, logits, temperature):
        return shortlist_of(logits, self.length, temperature)

    def whole_logits(self, row):
        self.fetched += 1
        return self.rows[row]


class ShortlistingFakeBackend(Shortlists, FullFakeBackend):
    pass


# A method that is None does not count towards a protocol.
class ForkingFakeBackend(FullFakeBackend):
    save = load = None


class SavingFakeBackend(FullFakeBackend):
    fork = None


class PlainFakeBackend(FullFakeBackend):
    fork = save = load = None


class CheckpointingFakeBackend(FullFakeBackend):
    """Recurrent, whatever `rewind` says."""

    def __init__(self, limits, rewind="recurrent"):
        super().__init__(limits, "recurrent")
        self._marks = [[] for _ in self._held]

    def checkpoint(self, seq):
        self._marks[seq].append(len(self._held[seq]))

    def reusable(self, seq, n):
        return max([super().reusable(seq, n), *(at for at in self._marks[seq] if at <= n)])

    def truncate(self, seq, n):
        super().truncate(seq, n)
        self._marks[seq] = [at for at in self._marks[seq] if at <= n]

    def fork(self, source, target, n):
        super().fork(source, target, n)
        self._marks[target] = [at for at in self._marks[source] if at <= n]

    def save(self, seq, start, end):
        state = [bytes(super().save(seq, start, end)).decode(), self._marks[seq]]
        return memoryview(json.dumps(state).encode())

    def load(self, seq, start, state):
        own, marks = json.loads(bytes(state))
        super().load(seq, start, own.encode())
        self._marks[seq] += marks
