"""The backend for models that forget: hybrids, and those with sliding windows at long contexts.

A sequence's snapshot is what going on overwrites or drops: the states of its convolutions and
recurrences, and the tokens in its window. A checkpoint is a snapshot, kept in main memory. A
model with no states has no need to copy its window until it forgets it, so it only marks the place.
"""

import struct
from collections.abc import Sequence

import numpy as np

from booster_core import CacheFull, Checkpoints, Limits, Span, Vocabulary

from ._backend import OpenCLBackend
from ._device.model import Model
from ._graph.sizes import PAGE
from ._plan import pools
from ._plan.pools import Pool
from ._token_pool import TokenPool

_LENGTH = struct.Struct("<Q")


class CheckpointingBackend(OpenCLBackend):
    saves_parts = False

    def __init__(
        self, model: Model, limits: Limits, vocabulary: Vocabulary, spare_bytes: int
    ) -> None:
        super().__init__(model, limits, vocabulary)
        self._window = model.layout.window
        self._recent = TokenPool(model, Pool.WINDOW_POOL, limits.sequences)
        self._recurrent_bytes = model.layout.page_bytes[Pool.STATE_POOL]
        self._checkpoints, self._spare_bytes = Checkpoints(spare_bytes), spare_bytes
        self._marks: list[list[int]] = [[] for _ in range(limits.sequences)]

    def checkpoint(self, seq: int) -> None:
        length = self._tokens.lengths[seq]
        if length and self._recurrent_bytes:
            self._checkpoints.add(seq, length, self._snapshot(seq, length))
        elif length:
            marks = self._marks[seq]
            marks.append(length)
            if len(marks) > Checkpoints.EACH_SEQUENCE:
                del marks[1]  # the first ends the system text, which other conversations share

    def reusable(self, seq: int, n: int) -> int:
        if self._remembers(seq, n):
            return n
        return max((length for length in self._checkpoints.of(seq) if length <= n), default=0)

    def truncate(self, seq: int, n: int) -> None:
        remembers = self._remembers(seq, n)
        self._checkpoints.cut(seq, n)
        self._marks[seq] = [length for length in self._marks[seq] if length <= n]
        self._tokens.truncate(seq, n)
        self._recent.truncate(seq, n)
        if not remembers:
            self._restore(seq, self._checkpoints.of(seq)[n])

    def fork(self, source: int, target: int, n: int) -> None:
        for length, snapshot in self._checkpoints.of(source).items():
            if length <= n:
                self._checkpoints.add(target, length, snapshot)
        self._marks[target] = [length for length in self._marks[source] if length <= n]
        self._tokens.fork(source, target, n)
        if self._remembers(source, n):
            self._recent.fork(source, target, n)
            self._model.copy_page(Pool.STATE_POOL, source, target)
        else:
            self._restore(target, self._checkpoints.of(source)[n])

    def state_bytes(self, seq: int) -> int:
        lengths = [self._tokens.lengths[seq], *{*self._marks[seq], *self._checkpoints.of(seq)}]
        return super().state_bytes(seq) + sum(map(self._snapshot_bytes, lengths))

    def save(self, seq: int, start: int, end: int) -> memoryview:
        length = self._tokens.lengths[seq]
        self._copy_marks_before(seq, length)
        tokens, snapshot = self._tokens.save(seq, 0, length).data, self._snapshot(seq, length)
        parts = (_LENGTH.pack(length), tokens, snapshot, self._checkpoints.pack(seq))
        return memoryview(b"".join(parts))

    def load(self, seq: int, start: int, state: memoryview) -> None:
        own, checkpoints = Checkpoints.unpack(state)
        length = _LENGTH.unpack_from(own)[0] if len(own) >= _LENGTH.size else 0
        tokens_end = _LENGTH.size + length * self._tokens.token_bytes
        snapshots = checkpoints | {length: own[tokens_end:]}
        is_whole = all(len(each) == self._snapshot_bytes(n) for n, each in snapshots.items())
        fits = 0 < length <= self.limits.context and max(snapshots) == length
        if not (is_whole and fits) or start or self._tokens.lengths[seq]:
            raise ValueError("it is not a whole sequence of this model, for an empty one")
        self._tokens.load(seq, length, np.frombuffer(own[_LENGTH.size : tokens_end], np.uint8))
        self._restore(seq, snapshots[length])
        for n in sorted(checkpoints):
            self._checkpoints.add(seq, n, checkpoints[n])

    def _make_room(self, spans: Sequence[Span]) -> list[tuple[Sequence[int], Sequence[int]]]:
        if not self._window:
            return super()._make_room(spans)
        additions = [(span.seq, len(span.tokens)) for span in spans]
        if not self._tokens.has_room(additions):
            raise CacheFull
        for span in spans:
            self._forget_before(span.seq, span.start - self._window - pools.REWIND_TOKENS)
        self._forget_unless_room(additions)
        self._recent.grow(additions)
        self._tokens.grow(additions)
        return [(self._tokens.of[span.seq], self._recent.of[span.seq]) for span in spans]

    def _forget_unless_room(self, additions: Sequence[tuple[int, int]]) -> None:
        """Sequences give up what lies before their windows, which only let them go back."""
        for seq, length in enumerate(self._recent.lengths):
            if self._recent.has_room(additions):
                return
            self._forget_before(seq, length - self._window)

    def _forget_before(self, seq: int, position: int) -> None:
        self._copy_marks_before(seq, position // PAGE * PAGE)
        self._recent.forget_before(seq, position)

    def _copy_marks_before(self, seq: int, position: int) -> None:
        """Make checkpoints of the marks whose windows begin before that token."""
        marks = self._marks[seq]
        while marks and self._window_start(marks[0]) < position:
            length = marks.pop(0)
            if self._snapshot_bytes(length) <= self._spare_bytes:
                self._checkpoints.add(seq, length, self._snapshot(seq, length))

    def _remembers(self, seq: int, n: int) -> bool:
        """Whether it can go on from `n` tokens with what is on the devices."""
        if n == 0 or n >= self._tokens.lengths[seq]:
            return True
        return not self._recurrent_bytes and self._recent.first_held(seq) <= self._window_start(n)

    def _window_start(self, length: int) -> int:
        return max(length - self._window, 0) // PAGE * PAGE

    def _snapshot_bytes(self, length: int) -> int:
        window_tokens = length - self._window_start(length)
        return self._recurrent_bytes + window_tokens * self._recent.token_bytes

    def _snapshot(self, seq: int, length: int) -> memoryview:
        parts = [self._model.read_page(Pool.STATE_POOL, seq)]
        if self._window:
            parts.append(self._recent.save(seq, self._window_start(length), length))
        return np.concatenate(parts).data

    def _restore(self, seq: int, snapshot: memoryview) -> None:
        """For a sequence whose full pool has its length already. With no room it is left empty."""
        states, window = np.split(np.frombuffer(snapshot, np.uint8), [self._recurrent_bytes])
        self._model.write_page(Pool.STATE_POOL, seq, states)
        if self._window:
            length = self._tokens.lengths[seq]
            start = self._window_start(length)
            self._recent.restart_at(seq, start)
            self._forget_unless_room([(seq, length - start)])
            try:
                self._recent.load(seq, length - start, window)
            except CacheFull:
                self.truncate(seq, 0)
                raise
