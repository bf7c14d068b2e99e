"""Backends that need no model, for testing whatever calls a backend."""

import itertools
import json
import math
import re
import zlib
from collections.abc import Sequence

import numpy as np

from .._contracts.backend import Backend, CacheFull, Limits, Logits, Span, Vocabulary
from .._hooks.hookspecs import RegisterBackend, hookimpl

QUOTING_BACKEND = "booster_testing"
END = 256
_END_TEXT = "<end>"


def _encode(text: str) -> list[int]:
    return [token for part in text.split(_END_TEXT) for token in (END, *part.encode())][1:]


def _hash(tokens: Sequence[int]) -> int:
    return zlib.crc32(np.array(tokens, np.int32).tobytes())


class FakeBackend(Backend):
    """A backend whose logits are a hash of the whole sequence, so one wrong cached token shows.

    Tokens 0 to 255 are bytes, and 256 is `<end>`. It rewinds, forks and saves, and asserts that
    its caller keeps to the contract. To script what it says, override `logits_after`.
    """

    vocabulary = Vocabulary(
        pieces=[*(bytes([byte]) for byte in range(256)), _END_TEXT.encode()],
        encode=_encode,
        end_tokens=frozenset({END}),
        control_tokens=frozenset({END}),
    )
    state_format = "fake"
    saves_parts = True

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        # For each sequence, pairs of a KV cache cell and its token. Forks share cells.
        self._held: list[list[tuple[int, int]]] = [[] for _ in range(limits.sequences)]
        self._cells = itertools.count()
        self._undoable: dict[int, int] = {}  # how far back each sequence's last draft can be cut

    def logits_after(self, tokens: Sequence[int]) -> Logits:
        """One row: how likely each token is to follow these."""
        rng = np.random.default_rng(_hash(tokens))
        return rng.standard_normal(len(self.vocabulary.pieces), np.float32)

    def forward(self, spans: Sequence[Span]) -> Logits:
        count = sum(len(span.tokens) for span in spans)
        media = [span.media.cells for span in spans if span.media]
        assert len(media) <= 1, "a batch has at most one span of media"
        assert 0 < count <= self.limits.batch_tokens + sum(media), "see limits.batch_tokens"
        assert len({span.seq for span in spans}) == len(spans), "one span for each sequence"
        self._check_room(count)
        rows = []
        for span in spans:
            assert span.start == len(self._held[span.seq]), "a span starts at its sequence's end"
            assert len(span.tokens) >= max(span.logits, 1), "a span has tokens, and no more logits"
            if span.media:
                assert (span.media.cells, span.logits) == (len(span.tokens), 0)
            else:
                assert min(span.tokens) >= 0, "only media may have tokens that are not ids"
            self._append(span.seq, span.tokens)
            tokens = self._tokens(span.seq)
            first = len(tokens) - span.logits + 1
            self._undoable[span.seq] = min(first, len(tokens))
            rows += [self.logits_after(tokens[:end]) for end in range(first, len(tokens) + 1)]
        return np.array(rows, np.float32).reshape(len(rows), len(self.vocabulary.pieces))

    def reusable(self, seq: int, n: int) -> int:
        assert n <= len(self._held[seq]), "the sequence is shorter"
        return n

    def truncate(self, seq: int, n: int) -> None:
        takes_back = n >= self._undoable.pop(seq, math.inf)
        assert takes_back or n in (0, self.reusable(seq, n)), "n did not come from reusable"
        del self._held[seq][n:]

    def fork(self, source: int, target: int, n: int) -> None:
        assert not self._held[target], "a fork's target is empty"
        assert n == self.reusable(source, n), "n did not come from reusable"
        self._held[target] = self._held[source][:n]

    def save(self, seq: int, start: int, end: int) -> memoryview:
        tokens = self._tokens(seq)
        assert 0 <= start < end <= len(tokens), "the sequence lacks that range"
        assert self.saves_parts or (start, end) == (0, len(tokens)), "see saves_parts"
        return memoryview(json.dumps([_hash(tokens[:start]), tokens[start:end]]).encode())

    def state_bytes(self, seq: int) -> int:
        return 5 * len(self._held[seq])

    def load(self, seq: int, start: int, state: memoryview) -> None:
        before, tokens = json.loads(bytes(state))
        assert start == len(self._held[seq]), "a part goes at its sequence's end"
        assert before == _hash(self._tokens(seq)), "this part was saved after other tokens"
        self._check_room(len(tokens))
        self._append(seq, tokens)

    def _tokens(self, seq: int) -> list[int]:
        return [token for _, token in self._held[seq]]

    def _check_room(self, count: int) -> None:
        used = {cell for held in self._held for cell, _ in held}
        if len(used) + count > self.limits.cache_tokens:
            raise CacheFull

    def _append(self, seq: int, tokens: Sequence[int]) -> None:
        self._held[seq] += [(next(self._cells), token) for token in tokens]
        assert len(self._held[seq]) <= self.limits.context, "see limits.context"


class _Quoting(FakeBackend):
    """The backend of FrontendSuite's server. It answers the prompt `Say "text"` with that text."""

    def logits_after(self, tokens: Sequence[int]) -> Logits:
        text = bytes(token for token in tokens if token != END)
        told = re.fullmatch(rb'(?s).*Say "([^"]*)"(.*)', text)
        reply, after = told.groups() if told else (b"Hello.", text)
        said = max(n for n in range(len(reply) + 1) if after.endswith(reply[:n]))
        logits = np.zeros(END + 1, np.float32)
        next_token = reply[said] if said < len(reply) else END
        logits[next_token] = 100  # so that every sampler picks it
        return logits


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    register(QUOTING_BACKEND, lambda setup: _Quoting(setup.plan_cache()))
