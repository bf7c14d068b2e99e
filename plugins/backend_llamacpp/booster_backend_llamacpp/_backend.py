"""The backend contract, for models that keep all they know of each token."""

from collections.abc import Sequence
from dataclasses import replace

from booster_core import Backend, Logits, Span

from ._context import Context
from ._loading import LoadedModel

DRAFT_TOKENS = 63


class LlamaBackend(Backend):
    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded
        self._pool: Context = loaded.context
        self.limits = replace(
            loaded.limits,
            draft_tokens=DRAFT_TOKENS if loaded.rewinds else 0,
            draft_cost=loaded.draft_cost,
        )
        self.state_format = loaded.state_format
        self.saves_parts = loaded.saves_parts
        self.device = loaded.device
        self.on_gpu = loaded.on_gpu
        self.vocabulary = loaded.vocabulary

    def forward(self, spans: Sequence[Span]) -> Logits:
        return self._pool.forward(spans)

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._pool.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._pool.share(source, target)
        self.truncate(target, n)

    def save(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        if self.saves_parts:
            return self._pool.read_part(seq, start, end, tail)
        return self._pool.read(seq, tail=tail)

    def state_bytes(self, seq: int) -> int:
        return self._pool.size_bytes(seq)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        (self._pool.append_part if start else self._pool.write)(seq, state)
