"""The Backend contract, over a paged KV cache that is rewound directly or through checkpoints."""

import struct
from collections.abc import Sequence

import numpy as np

from booster_core import (
    Backend,
    CacheFull,
    Checkpoints,
    Limits,
    Logits,
    Shortlist,
    Span,
    Vocabulary,
)

from ._device.model import DeviceModel
from ._graph.sizes import PAGE_TOKENS
from ._kv_cache import KvPool
from ._mtp import HeadDrafter
from ._plan import pools
from ._plan.batch import Batch, LogUse, SpanPages
from ._plan.pools import Pool
from ._rollback import RecurrentStates

_LENGTH = struct.Struct("<Q")


class OpenCLBackend(Backend):
    """Runs forward passes over a paged KV cache. A sequence can be rewound to any length."""

    saves_parts = True

    def __init__(self, model: DeviceModel, limits: Limits, vocabulary: Vocabulary) -> None:
        self.limits, self.vocabulary = limits, vocabulary
        self.device, self.on_gpu = model.device, model.on_gpu
        # Other kernels could use the state, but round differently, and seeded answers must repeat.
        kernels = sorted({str(shard.variant).removesuffix(" kernels") for shard in model.shards})
        self.state_format = f"opencl 2 {model.layout.cache_type} {model.layout.window} {kernels}"
        self._model = model
        self._full_pool = KvPool(model, Pool.FULL_POOL, limits.sequences)
        if model.shortlister:  # having these two methods makes a backend `Shortlisting`
            self.forward_shortlists = self._forward_shortlists
            self.whole_logits = self._whole_logits
        self._drafter = None
        if head := model.head:
            sizes = limits.context, len(vocabulary.pieces)
            self._drafter = HeadDrafter(model, head, self._full_pool, self._pages_of, *sizes)
            self.guess = self._drafter.guess  # and this one makes it `Drafting`
            if head.cache:
                self.state_format += f" head {head.file.size_bytes} {head.file.path.name}"

    def forward(self, spans: Sequence[Span]) -> Logits:
        return self._model.run(self._begin_pass(spans))[:, : len(self.vocabulary.pieces)]

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._full_pool.truncate(seq, n)
        if self._drafter:
            self._drafter.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._full_pool.fork(source, target, n)

    def state_bytes(self, seq: int) -> int:
        return self._full_pool.lengths[seq] * self._full_pool.token_bytes

    def save(self, seq: int, start: int, end: int) -> memoryview:
        return self._full_pool.save(seq, start, end).data

    def load(self, seq: int, start: int, state: memoryview) -> None:
        count, rest = divmod(state.nbytes, self._full_pool.token_bytes)
        if rest or not count or start != self._full_pool.lengths[seq]:
            raise ValueError("it does not hold whole tokens that continue this sequence")
        self._full_pool.load(seq, count, np.frombuffer(state, np.uint8))

    def _forward_shortlists(
        self, spans: Sequence[Span], temperatures: Sequence[float]
    ) -> Sequence[Shortlist | None]:
        self._last_batch = self._begin_pass(spans, temperatures)
        return self._model.run_shortlists(self._last_batch)

    def _whole_logits(self, row: int) -> Logits:
        return self._model.read_logits(self._last_batch, row)[: len(self.vocabulary.pieces)]

    def _begin_pass(self, spans: Sequence[Span], temperatures: Sequence[float] = ()) -> Batch:
        self._check(spans)
        self._make_room(spans)  # only this can fail, so it comes before any other change
        if self._drafter:
            self._drafter.begin_pass(spans)
        pages = [self._pages_of(span.seq) for span in spans]
        return Batch(spans, pages, temperatures=temperatures, logs=self._use_logs(spans))

    def _use_logs(self, spans: Sequence[Span]) -> Sequence[LogUse]:
        return ()

    def _make_room(self, spans: Sequence[Span]) -> None:
        """Allocate pages for the spans' tokens."""
        self._full_pool.grow([(span.seq, len(span.tokens)) for span in spans])

    def _pages_of(self, seq: int) -> SpanPages:
        return self._full_pool.pages_of[seq], ()

    def _check(self, spans: Sequence[Span]) -> None:
        """The kernels check no bounds, so a bad span would corrupt memory."""
        limits, lengths = self.limits, self._full_pool.lengths
        vocab_size = len(self.vocabulary.pieces)
        if not 0 < sum(len(span.tokens) for span in spans) <= limits.batch_tokens:
            raise ValueError(f"a batch must have 1 to {limits.batch_tokens} tokens")
        if len({span.seq for span in spans}) < len(spans):
            raise ValueError("a batch has two spans of one sequence")
        for span in spans:
            if not 0 <= span.seq < limits.sequences or span.start != lengths[span.seq]:
                raise ValueError(f"there is no sequence {span.seq} of {span.start} tokens")
            if not span.tokens or not 0 <= span.logits <= len(span.tokens):
                raise ValueError("a span must have tokens, and no more logits than tokens")
            if span.start + len(span.tokens) > limits.context:
                raise ValueError(f"a sequence cannot hold more than {limits.context} tokens")
            if min(span.tokens) < 0 or max(span.tokens) >= vocab_size:
                raise ValueError(f"token ids must be from 0 to {vocab_size - 1}")


class CheckpointingBackend(OpenCLBackend):
    """The backend for hybrid models, and for sliding-window models at long contexts.

    As a sequence grows, these models overwrite their recurrent states and evict the tokens that
    leave their windows. A snapshot is a copy of both, and a checkpoint is a snapshot in main memory
    that the sequence can be rewound to. A model with no recurrent state makes its checkpoints
    lazily: it marks the length, and copies the window only when that is about to be evicted.
    """

    saves_parts = False

    def __init__(
        self, model: DeviceModel, limits: Limits, vocabulary: Vocabulary, spare_bytes: int
    ) -> None:
        super().__init__(model, limits, vocabulary)
        self._window = model.layout.window
        self._window_pool = KvPool(model, Pool.WINDOW_POOL, limits.sequences)
        self._states = RecurrentStates(model, limits.sequences)
        self._checkpoints = Checkpoints(spare_bytes)
        self._spare_bytes = spare_bytes
        self._marks: list[list[int]] = [[] for _ in range(limits.sequences)]

    def checkpoint(self, seq: int) -> None:
        length = self._full_pool.lengths[seq]
        if length and self._states.size_bytes:
            self._checkpoints.add(seq, length, self._snapshot(seq, length))
        elif length:
            marks = self._marks[seq]
            marks.append(length)
            if len(marks) > Checkpoints.EACH_SEQUENCE:
                del marks[1]  # keep the first: it ends the system prompt, which chats share

    def reusable(self, seq: int, n: int) -> int:
        if self._can_rewind(seq, n):
            return n
        return max((length for length in self._checkpoints.of(seq) if length <= n), default=0)

    def truncate(self, seq: int, n: int) -> None:
        dropped = max(self._full_pool.lengths[seq] - n, 0)
        is_draft = dropped <= self._states.logged[seq] and self._has_window(seq, n)
        can_rewind = is_draft or self._can_rewind(seq, n)
        self._states.take_back(seq, dropped)
        self._checkpoints.cut(seq, n)
        self._marks[seq] = [length for length in self._marks[seq] if length <= n]
        super().truncate(seq, n)
        self._window_pool.truncate(seq, n)
        if not can_rewind:
            self._restore(seq, self._checkpoints.of(seq)[n])

    def fork(self, source: int, target: int, n: int) -> None:
        for length, snapshot in self._checkpoints.of(source).items():
            if length <= n:
                self._checkpoints.add(target, length, snapshot)
        self._marks[target] = [length for length in self._marks[source] if length <= n]
        self._full_pool.fork(source, target, n)
        if self._can_rewind(source, n):
            self._window_pool.fork(source, target, n)
            if n:
                self._states.fork(source, target)
        else:
            self._restore(target, self._checkpoints.of(source)[n])

    def state_bytes(self, seq: int) -> int:
        lengths = [self._full_pool.lengths[seq], *{*self._marks[seq], *self._checkpoints.of(seq)}]
        return super().state_bytes(seq) + sum(map(self._snapshot_bytes, lengths))

    def save(self, seq: int, start: int, end: int) -> memoryview:
        length = self._full_pool.lengths[seq]
        self._copy_marks_before(seq, length)
        tokens = self._full_pool.save(seq, 0, length).data
        snapshot = self._snapshot(seq, length)
        parts = (_LENGTH.pack(length), tokens, snapshot, self._checkpoints.pack(seq))
        return memoryview(b"".join(parts))

    def load(self, seq: int, start: int, state: memoryview) -> None:
        current, checkpoints = Checkpoints.unpack(state)
        length = _LENGTH.unpack_from(current)[0] if len(current) >= _LENGTH.size else 0
        tokens_end = _LENGTH.size + length * self._full_pool.token_bytes
        snapshots = checkpoints | {length: current[tokens_end:]}
        is_whole = all(len(each) == self._snapshot_bytes(n) for n, each in snapshots.items())
        fits = 0 < length <= self.limits.context and max(snapshots) == length
        if not (is_whole and fits) or start or self._full_pool.lengths[seq]:
            raise ValueError("it is not a whole sequence of this model, or the target is not empty")
        tokens = np.frombuffer(current[_LENGTH.size : tokens_end], np.uint8)
        self._full_pool.load(seq, length, tokens)
        self._restore(seq, snapshots[length])
        for n in sorted(checkpoints):
            self._checkpoints.add(seq, n, checkpoints[n])

    def _use_logs(self, spans: Sequence[Span]) -> Sequence[LogUse]:
        return self._states.begin_pass(spans)

    def _make_room(self, spans: Sequence[Span]) -> None:
        if not self._window:
            super()._make_room(spans)
            return
        additions = [(span.seq, len(span.tokens)) for span in spans]
        if not self._full_pool.has_room(additions):
            raise CacheFull
        for span in spans:
            self._evict_before(span.seq, span.start - self._window - pools.REWIND_TOKENS)
        self._evict_until_room(additions)
        self._window_pool.grow(additions)
        self._full_pool.grow(additions)

    def _pages_of(self, seq: int) -> SpanPages:
        return self._full_pool.pages_of[seq], self._window_pool.pages_of[seq]

    def _evict_until_room(self, additions: Sequence[tuple[int, int]]) -> None:
        """Evict the tokens before sequences' windows, which are kept only for rewinding."""
        for seq, length in enumerate(self._window_pool.lengths):
            if self._window_pool.has_room(additions):
                return
            self._evict_before(seq, length - self._window)

    def _evict_before(self, seq: int, position: int) -> None:
        self._copy_marks_before(seq, position // PAGE_TOKENS * PAGE_TOKENS)
        self._window_pool.evict_before(seq, position)

    def _copy_marks_before(self, seq: int, position: int) -> None:
        """Make checkpoints of the marks whose windows begin before `position`."""
        marks = self._marks[seq]
        while marks and self._window_start(marks[0]) < position:
            length = marks.pop(0)
            if self._snapshot_bytes(length) <= self._spare_bytes:
                self._checkpoints.add(seq, length, self._snapshot(seq, length))

    def _can_rewind(self, seq: int, n: int) -> bool:
        """Whether the sequence can continue from `n` tokens without a checkpoint."""
        if n == 0 or n >= self._full_pool.lengths[seq]:
            return True
        return self._has_window(seq, n) and not self._states.size_bytes

    def _has_window(self, seq: int, n: int) -> bool:
        return self._window_pool.first_held(seq) <= self._window_start(n)

    def _window_start(self, length: int) -> int:
        return max(length - self._window, 0) // PAGE_TOKENS * PAGE_TOKENS

    def _snapshot_bytes(self, length: int) -> int:
        window_tokens = length - self._window_start(length)
        return self._states.size_bytes + window_tokens * self._window_pool.token_bytes

    def _snapshot(self, seq: int, length: int) -> memoryview:
        parts = self._states.save(seq, length)
        if self._window:
            parts.append(self._window_pool.save(seq, self._window_start(length), length))
        return np.concatenate(parts).data

    def _restore(self, seq: int, snapshot: memoryview) -> None:
        """The full pool must have the snapshot's length already. CacheFull empties the sequence."""
        states, window = np.split(np.frombuffer(snapshot, np.uint8), [self._states.size_bytes])
        self._states.load(seq, states)
        if self._window:
            length = self._full_pool.lengths[seq]
            start = self._window_start(length)
            self._window_pool.restart_at(seq, start)
            self._evict_until_room([(seq, length - start)])
            try:
                self._window_pool.load(seq, length - start, window)
            except CacheFull:
                self.truncate(seq, 0)
                raise
