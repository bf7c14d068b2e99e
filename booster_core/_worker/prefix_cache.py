"""Tracks what each of the backend's sequences holds. The idle ones are the prefix cache."""

import contextlib
from collections.abc import Set

from booster_cache_prefixes.archive import PART_TOKENS, Archive
from booster_cache_prefixes.store import Store

from .._contracts.backend import Backend, CacheFull, Checkpointing, Forking
from .._contracts.prefix_store import Origin
from .slot import Slot, common_prefix

# Losing this few cached tokens is better than spending another sequence on a fork.
_TRIVIAL_TOKENS = 4


class PrefixCache:
    def __init__(self, backend: Backend, store: Store | None = None) -> None:
        self._backend = backend
        self._fork = backend.fork if isinstance(backend, Forking) else None
        self._checkpoint = backend.checkpoint if isinstance(backend, Checkpointing) else None
        self._archive = Archive(backend, store) if store else None
        self._slots = [Slot(seq) for seq in range(backend.limits.sequences)]
        self._idle = list(self._slots)  # least recently used first
        self._only: Slot | None = None  # the one slot used since the cache was last empty
        self.restored_tokens = 0

    @property
    def can_fork(self) -> bool:
        return self._fork is not None

    @property
    def needs_checkpoints(self) -> bool:
        return self._checkpoint is not None

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def claim(
        self, tokens: list[int], tenant: str, origin: Origin, *, repeatable: bool = False
    ) -> Slot:
        """A slot that holds, or is to restore, as much of `tokens` as can be reused."""
        # Rounding depends on where in the cache each token lies. So for an answer to repeat, its
        # sequence is laid out alone, from the same saved state each time.
        alone = repeatable and self._archive and len(self._idle) == len(self._slots)
        while alone and self.evict(but=self._only):
            pass
        held = [slot for slot in self._slots if slot.tokens or slot not in self._idle]
        slot = next((slot for slot in self._slots if slot not in held), self._idle[0])
        source, n = self._best_source(tokens, tenant)
        chain = (
            self._archive.offer(tenant, origin, tokens[:-1], n, repeatable=repeatable)
            if self._archive
            else []
        )
        missing = [(part, reach) for part, reach in chain if reach > n]
        n = missing[0][0].start if missing else n
        if alone and self._only:
            slot = self._only
        elif source in self._idle:
            # Continuing in place costs the source its tail, which may be another conversation.
            tail = len(source.tokens) - n
            if tail <= (_TRIVIAL_TOKENS if self._fork else n):
                slot = source
        # What the new request keeps is saved with it, unless that one may not be stored.
        is_passed_on = slot is source and (origin.store or not slot.origin.store)
        self._save(slot, n if is_passed_on else 0)
        self.cut(slot, n if slot is source else 0)
        if source and slot is not source and self._fork and n:
            with contextlib.suppress(CacheFull):
                self._fork(source.seq, slot.seq, n)
                slot.tokens = tokens[:n]
                slot.checkpoints = [at for at in source.checkpoints if at <= n]
        slot.tenant, slot.origin = tenant, origin
        slot.to_restore = missing if len(slot.tokens) == n else chain
        self._only = slot if not held or held == [slot] == [self._only] else None
        self._idle.remove(slot)
        return slot

    def restore_part(self, slot: Slot) -> None:
        assert self._archive
        before = len(slot.tokens)
        try:
            self.cut(slot, self._archive.load_part(slot))
        except CacheFull:
            if not self.evict():
                slot.to_restore.clear()
        self.restored_tokens += len(slot.tokens) - before

    def checkpoint(self, slot: Slot) -> None:
        assert self._checkpoint
        self._checkpoint(slot.seq)
        slot.checkpoints.append(len(slot.tokens))

    def cut(self, slot: Slot, n: int) -> None:
        if n < len(slot.tokens):
            try:
                self._backend.truncate(slot.seq, n)
            except CacheFull:
                n = 0
            del slot.tokens[n:]
            slot.checkpoints = [at for at in slot.checkpoints if at <= n]

    def release(self, slot: Slot) -> None:
        if slot.origin.erased:
            self.cut(slot, 0)
        slot.stored = None
        slot.settled = not (self._archive and slot.tokens)
        self._idle.append(slot)

    def forget(self, labels: Set[str]) -> None:
        """Drop the idle sequences and the parts in memory that have any of the labels."""
        for slot in self._idle:
            if slot.origin.labels & labels:
                self.cut(slot, 0)
                slot.stored, slot.settled = None, True
        if self._archive:
            self._archive.store.forget(labels)

    def rescan(self) -> None:
        if self._archive:
            self._archive.store.rescan()

    def evict(self, but: Slot | None = None) -> bool:
        """Empty the least recently used idle slot. False if none holds anything."""
        for slot in self._idle:
            if slot.tokens and slot is not but:
                self._save(slot, 0)
                self.cut(slot, 0)
                return True
        return False

    def save_ahead(self, *, busy: bool) -> bool:
        """Save one part now, so that no eviction has to wait for it. False if there is none.

        Beside running answers it takes only full parts. Whole sequences are left until they are
        evicted, since each turn of a conversation would replace the last.
        """
        archive = self._archive
        if archive and archive.saves_parts:
            least = PART_TOKENS if busy else 0
            for slot in self._idle:
                if not slot.settled and len(slot.tokens) >= least <= archive.unsaved(slot):
                    if not archive.store.busy:
                        archive.save_part(slot)
                    return True
        return False

    def flush(self) -> None:
        """Put all idle slots on disk, the latest first in case time runs out."""
        if self._archive:
            for slot in reversed(self._idle):
                self._save(slot, 0, wait=True)
            self._archive.store.wait()

    def _save(self, slot: Slot, kept: int, *, wait: bool = False) -> None:
        """Save an idle slot that is about to lose all but `kept` tokens, if that is a loss."""
        archive = self._archive
        if archive and not slot.settled and len(slot.tokens) - kept > _TRIVIAL_TOKENS * bool(kept):
            slot.settled = not archive.saves_parts and self._has_moved_on(slot, kept)
            while not slot.settled:
                archive.save_part(slot)
                if wait:
                    archive.store.wait()
        slot.settled = True

    def _has_moved_on(self, slot: Slot, kept: int) -> bool:
        """Whether a later sequence continues this one's conversation from its last checkpoint."""
        last = slot.checkpoints[-1] if slot.checkpoints else len(slot.tokens)
        earlier = self._idle[: self._idle.index(slot) + 1]
        return kept >= last or any(
            other.tenant == slot.tenant and common_prefix(other.tokens, slot.tokens) >= last
            for other in self._slots
            if other not in earlier and (other.origin.store or not slot.origin.store)
        )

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
