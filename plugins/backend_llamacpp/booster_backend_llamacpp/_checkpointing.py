"""The backend for models that forget: recurrent ones, and those with a sliding window."""

from booster_core import CacheFull, Checkpoints

from ._backend import LlamaBackend
from ._context import PARTIAL, WHOLE
from ._loading import LoadedModel


class CheckpointingBackend(LlamaBackend):
    def __init__(self, loaded: LoadedModel) -> None:
        super().__init__(loaded)
        self._checkpoints = Checkpoints(loaded.spare_bytes)

    def checkpoint(self, seq: int) -> None:
        self._checkpoints.add(seq, self._pool.positions(seq).stop, self._pool.read(seq, PARTIAL))

    def reusable(self, seq: int, n: int) -> int:
        if self._remembers(seq, n):
            return n
        return max((length for length in self._checkpoints.of(seq) if length <= n), default=0)

    def truncate(self, seq: int, n: int) -> None:
        self._checkpoints.cut(seq, n)
        # Any other length takes back a draft, whose window is whole.
        if n in self._checkpoints.of(seq) and not self._remembers(seq, n):
            self._write(seq, self._checkpoints.of(seq)[n], PARTIAL)
        super().truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        for length, state in self._checkpoints.of(source).items():
            if length <= n:
                self._checkpoints.add(target, length, state)
        if self._loaded.shares_at_once:
            super().fork(source, target, n)
            return
        self._write(target, self._pool.read(source), WHOLE)
        self.truncate(target, n)

    def state_bytes(self, seq: int) -> int:
        return super().state_bytes(seq) + sum(map(len, self._checkpoints.of(seq).values()))

    def save(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        return self._pool.read(seq, tail=self._checkpoints.pack(seq) + tail)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        own, checkpoints = Checkpoints.unpack(state)
        self._pool.write(seq, own)
        for length in sorted(checkpoints):
            self._checkpoints.add(seq, length, checkpoints[length])

    def _write(self, seq: int, state: memoryview, kind: int) -> None:
        """A sequence that finds no room is left empty, so its checkpoints go too."""
        try:
            self._pool.write(seq, state, kind)
        except CacheFull:
            self._checkpoints.cut(seq, 0)
            raise

    def _remembers(self, seq: int, n: int) -> bool:
        # Cells that fell out of a sliding window may have been given to other tokens.
        held, needed = self._pool.positions(seq), max(n - self._loaded.window + 1, 0)
        return (self._loaded.rewinds and held.start <= needed) or n == held.stop
