"""Tracks what each of the backend's sequences holds. The idle ones are the prefix cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._contracts.backend import Backend, Forking

# Losing this few cached tokens is better than spending another sequence on a fork.
_TRIVIAL_TOKENS = 4


@dataclass(eq=False)
class Slot:
    seq: int
    tenant: str = ""
    tokens: list[int] = field(default_factory=list)


def common_prefix(a: Sequence[int], b: Sequence[int]) -> int:
    """The length of the prefix that two lists share."""
    shared, limit = 0, min(len(a), len(b))
    while shared < limit and a[shared : shared + 256] == b[shared : shared + 256]:
        shared += 256
    while shared < limit and a[shared] == b[shared]:
        shared += 1
    return min(shared, limit)


class PrefixCache:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._fork = backend.fork if isinstance(backend, Forking) else None
        self._slots = [Slot(seq) for seq in range(backend.limits.sequences)]
        self._idle = list(self._slots)  # least recently used first

    @property
    def can_fork(self) -> bool:
        return self._fork is not None

    def claim(self, tokens: list[int], tenant: str) -> Slot:
        """A slot that holds as much of `tokens` as can be reused. One must be idle."""
        slot = next((slot for slot in self._idle if not slot.tokens), self._idle[0])
        source, n = self._best_source(tokens, tenant)
        if source in self._idle:
            # Continuing in place costs the source its tail, which may be another conversation.
            tail = len(source.tokens) - n
            if tail <= (_TRIVIAL_TOKENS if self._fork else n):
                slot = source
        if slot is source:
            self._truncate(slot, n)
        else:
            self._truncate(slot, 0)
            if source and self._fork:
                self._fork(source.seq, slot.seq, n)
                slot.tokens = tokens[:n]
        slot.tenant = tenant
        self._idle.remove(slot)
        return slot

    def release(self, slot: Slot) -> None:
        self._idle.append(slot)

    def evict(self) -> bool:
        """Empty the least recently used idle slot. False if none holds anything."""
        for slot in self._idle:
            if slot.tokens:
                self._truncate(slot, 0)
                return True
        return False

    def _best_source(self, tokens: list[int], tenant: str) -> tuple[Slot | None, int]:
        busy = [slot for slot in self._slots if slot not in self._idle] if self._fork else []
        best, longest = None, 0
        for slot in self._idle + busy:
            if slot.tenant == tenant:
                # The last token is always computed again, for its logits.
                shared = min(common_prefix(slot.tokens, tokens), len(tokens) - 1)
                if shared > longest and (n := self._backend.reusable(slot.seq, shared)) > longest:
                    best, longest = slot, n
        return best, longest

    def _truncate(self, slot: Slot, n: int) -> None:
        if n < len(slot.tokens):
            self._backend.truncate(slot.seq, n)
            del slot.tokens[n:]
