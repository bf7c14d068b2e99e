"""Implements the Backend contract over one llama.cpp context."""

from collections.abc import Sequence

from booster_core import Backend, CacheFull, Checkpoints, Logits, Span

from ._loading import LoadedModel


class LlamaBackend(Backend):
    """The backend for models whose KV cache keeps every token, so any prefix can be reused."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded
        self._context = loaded.context
        self.limits = loaded.limits
        self.can_rewind = loaded.can_rewind
        self.state_format = loaded.state_format
        self.saves_parts = loaded.saves_parts
        self.device = loaded.weights.device
        self.on_gpu = loaded.weights.on_gpu
        self.vocabulary = loaded.vocabulary

    def forward(self, spans: Sequence[Span]) -> Logits:
        return self._context.forward(spans)

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._context.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._context.share(source, target)
        self.truncate(target, n)

    def save(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        if self.saves_parts:
            return self._context.save_part(seq, start, end, tail)
        return self._context.save(seq, tail=tail)

    def state_bytes(self, seq: int) -> int:
        return self._context.state_bytes(seq)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        if start:
            self._context.append_part(seq, state)
        else:
            self._context.load(seq, state)


class CheckpointingBackend(LlamaBackend):
    """The backend for recurrent and sliding-window models, which rewind by way of checkpoints."""

    def __init__(self, loaded: LoadedModel) -> None:
        super().__init__(loaded)
        self._checkpoints = Checkpoints(loaded.spare_bytes)

    def checkpoint(self, seq: int) -> None:
        length = self._context.positions(seq).stop
        self._checkpoints.add(seq, length, self._context.save(seq, partial=True))

    def reusable(self, seq: int, n: int) -> int:
        if self._is_cached(seq, n):
            return n
        return max((length for length in self._checkpoints.of(seq) if length <= n), default=0)

    def truncate(self, seq: int, n: int) -> None:
        self._checkpoints.cut(seq, n)
        # A length without a checkpoint takes back a draft, whose window or snapshot is still there.
        if n in self._checkpoints.of(seq) and not self._is_cached(seq, n):
            self._restore(seq, self._checkpoints.of(seq)[n], partial=True)
        super().truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        for length, state in self._checkpoints.of(source).items():
            if length <= n:
                self._checkpoints.add(target, length, state)
        if self._loaded.defers_sharing:
            self._restore(target, self._context.save(source), partial=False)
            self.truncate(target, n)
        else:
            super().fork(source, target, n)

    def state_bytes(self, seq: int) -> int:
        return super().state_bytes(seq) + sum(map(len, self._checkpoints.of(seq).values()))

    def save(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        return self._context.save(seq, tail=self._checkpoints.pack(seq) + tail)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        cache_state, checkpoints = Checkpoints.unpack(state)
        self._context.load(seq, cache_state)
        for length in sorted(checkpoints):
            self._checkpoints.add(seq, length, checkpoints[length])

    def _restore(self, seq: int, state: memoryview, *, partial: bool) -> None:
        try:
            self._context.load(seq, state, partial=partial)
        except CacheFull:
            self._checkpoints.cut(seq, 0)  # the failed load has emptied the sequence
            raise

    def _is_cached(self, seq: int, n: int) -> bool:
        """Whether the sequence can continue from `n` tokens without a checkpoint."""
        # Cache cells that fell out of a sliding window may have been given to other tokens.
        cached = self._context.positions(seq)
        window_start = max(n - self._loaded.window_tokens + 1, 0)
        return n == cached.stop or (self._loaded.can_rewind and cached.start <= window_start)
