"""Prefix caching. Each of the backend's sequences is a slot, and the idle slots are the cache.

A slot keeps its tokens in the KV cache after its request ends. A new request continues or forks
the slot that shares its longest prefix, and then restores any more that the PrefixStore has.
"""

import contextlib
from collections.abc import Sequence, Set
from typing import cast

from .._contracts.backend import Backend, CacheFull, Checkpointing, Forking
from .._contracts.prefix_store import Origin, PrefixStore, Slot
from .prompt_logprobs import KnownLogprobs

TRIVIAL_TOKENS = 4
"""Losing this few cached tokens is better than spending a slot on a fork, or time on saving."""


class PrefixCache:
    """Hands out slots, and keeps them in step with what the backend holds."""

    def __init__(self, backend: Backend, store: PrefixStore | None = None) -> None:
        self.store = store
        self.can_fork = isinstance(backend, Forking)
        self.needs_checkpoints = isinstance(backend, Checkpointing)
        self.restored_tokens = 0
        self._backend = backend
        self._slots = [Slot(number) for number in range(backend.limits.sequences)]
        self.idle = list(self._slots)  # least recently used first
        self._sole_slot: Slot | None = None  # the only slot used since the KV cache was empty
        self._logprobs: dict[Slot, KnownLogprobs] = {}  # of the slots whose prompts were scored

    def claim(
        self, tokens: list[int], scope: str, origin: Origin, *, repeatable: bool = False
    ) -> Slot:
        """A slot that holds, or is to restore, as much of `tokens` as can be reused."""
        # Rounding depends on where in the KV cache each token lies. So for an answer to repeat, its
        # sequence is laid out alone, from the same saved state each time.
        isolate = repeatable and self.store and len(self.idle) == len(self._slots)
        while isolate and self.evict(keep=self._sole_slot):
            pass
        occupied = [slot for slot in self._slots if slot.tokens or slot.in_use]

        source, num_cached = self._longest_match(tokens, scope)
        saved = []
        if self.store:
            saved = self.store.lookup(scope, origin, tokens[:-1], num_cached, repeatable=repeatable)
        missing = [part for part in saved if part.end > num_cached]
        if missing:
            num_cached = missing[0].start  # parts are loaded whole

        if isolate and self._sole_slot:
            slot = self._sole_slot
        else:
            slot = self._choose_slot(source, num_cached)
        if slot is source:
            # The kept tokens are saved later with the new request, unless that may not be stored.
            self._save(slot, num_cached if origin.store or not slot.origin.store else 0)
            self.truncate(slot, num_cached)
        else:
            self._empty(slot)
            if source and num_cached and self.can_fork:
                with contextlib.suppress(CacheFull):
                    cast(Forking, self._backend).fork(source.id, slot.id, num_cached)
                    slot.tokens = source.tokens[:num_cached]
                    slot.checkpoints = [at for at in source.checkpoints if at <= num_cached]

        self._logprobs.pop(slot, None)
        slot.scope, slot.origin, slot.in_use = scope, origin, True
        slot.to_restore = missing if len(slot.tokens) == num_cached else saved
        self.idle.remove(slot)
        is_still_sole = slot is self._sole_slot and occupied == [slot]
        self._sole_slot = slot if is_still_sole or not occupied else None
        return slot

    def keep_logprobs(self, slot: Slot, known: KnownLogprobs) -> None:
        """Keep the logprobs of a slot's prompt, until the slot is emptied or claimed again."""
        self._logprobs[slot] = known

    def known_logprobs(self, scope: str) -> list[KnownLogprobs]:
        return [known for slot, known in self._logprobs.items() if slot.scope == scope]

    def release(self, slot: Slot) -> None:
        if slot.origin.erased:
            self.truncate(slot, 0)
        slot.in_use = False
        self.idle.append(slot)
        if self.store:
            self.store.release(slot)

    def evict(self, keep: Slot | None = None) -> bool:
        """Empty the least recently used idle slot. False if none holds anything."""
        for slot in self.idle:
            if slot.tokens and slot is not keep:
                self._empty(slot)
                return True
        return False

    def truncate(self, slot: Slot, length: int) -> None:
        if not length:
            self._logprobs.pop(slot, None)
        if length < len(slot.tokens):
            try:
                self._backend.truncate(slot.id, length)
            except CacheFull:  # there was no room to go back to a checkpoint
                length = 0
            del slot.tokens[length:]
            slot.checkpoints = [at for at in slot.checkpoints if at <= length]

    def checkpoint(self, slot: Slot) -> None:
        cast(Checkpointing, self._backend).checkpoint(slot.id)
        slot.checkpoints.append(len(slot.tokens))

    def restore_part(self, slot: Slot) -> None:
        assert self.store
        before = len(slot.tokens)
        try:
            self.truncate(slot, self.store.restore_part(slot))
        except CacheFull:
            if not self.evict():
                slot.to_restore.clear()
        self.restored_tokens += len(slot.tokens) - before

    def forget(self, labels: Set[str]) -> None:
        for slot in self.idle:
            if slot.origin.labels & labels:
                self.truncate(slot, 0)
        if self.store:
            self.store.forget(labels)

    def _longest_match(self, tokens: list[int], scope: str) -> tuple[Slot | None, int]:
        """The slot from which the longest prefix can be reused, and the length of that prefix."""
        best, longest = None, 0
        sources = self.idle + self._busy() if self.can_fork else self.idle
        for slot in sources:
            if slot.scope != scope:
                continue
            # The last token is always computed again, for its logits.
            shared = min(common_prefix(slot.tokens, tokens), len(tokens) - 1)
            reusable = self._backend.reusable(slot.id, shared) if shared > longest else 0
            if reusable > longest:
                best, longest = slot, reusable
        return best, longest

    def _choose_slot(self, source: Slot | None, num_cached: int) -> Slot:
        """The source itself if it can be continued, else an empty slot, else the oldest."""
        if source and not source.in_use:
            # Continuing in place costs the source its tail, which may be another conversation.
            tail = len(source.tokens) - num_cached
            if tail <= (TRIVIAL_TOKENS if self.can_fork else num_cached):
                return source
        empty = [slot for slot in self._slots if not slot.tokens and not slot.in_use]
        return (empty or self.idle)[0]

    def _empty(self, slot: Slot) -> None:
        self._save(slot, 0)
        self.truncate(slot, 0)

    def _save(self, slot: Slot, num_kept: int) -> None:
        if self.store:
            self.store.save(slot, num_kept, self.idle[self.idle.index(slot) + 1 :] + self._busy())

    def _busy(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.in_use]


def common_prefix(a: Sequence[int], b: Sequence[int]) -> int:
    """The length of the prefix that two lists share."""
    shared, limit = 0, min(len(a), len(b))
    while shared < limit and a[shared : shared + 256] == b[shared : shared + 256]:
        shared += 256
    while shared < limit and a[shared] == b[shared]:
        shared += 1
    return min(shared, limit)
