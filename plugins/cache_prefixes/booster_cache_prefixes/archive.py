"""Copies state between the backend's sequences and the store, one part at a time."""

import logging

import numpy as np

from booster_core._contracts.backend import Backend, Saving
from booster_core._contracts.prefix_store import Origin
from booster_core._worker.slot import Slot

from .part import TOKEN, Part
from .store import Chain, Store

logger = logging.getLogger(__name__)

PART_TOKENS = 256
_FEW_TOKENS = 16  # computing fewer is about as quick as loading them


class Archive:
    def __init__(self, backend: Backend, store: Store) -> None:
        assert isinstance(backend, Saving)
        self._backend, self._saving = backend, backend
        self.store = store
        self.saves_parts = backend.saves_parts

    def offer(
        self, tenant: str, origin: Origin, tokens: list[int], cached: int, *, repeatable: bool
    ) -> Chain:
        """What the store has of `tokens`, if loading it beats going on from `cached` of them."""
        chain = self.store.find(tenant, tokens)
        while chain and chain[-1][0].end > self._backend.limits.context:
            chain.pop()  # it was saved under a larger context
        if not chain:
            return []
        last, reach = chain[-1]
        # A part is loaded whole, however little of it is wanted.
        if reach - cached < (1 if repeatable else max(_FEW_TOKENS, len(last.tokens) // 16)):
            return []
        self.store.touch(chain, origin)
        return chain

    def unsaved(self, slot: Slot) -> int:
        if slot.stored is None:
            nearest = self.store.find(slot.tenant, slot.tokens)
            slot.branches_at = nearest[-1][1] if nearest else 0
            slot.stored = self.store.find_whole(slot.tenant, slot.tokens)
            self.store.touch(slot.stored, slot.origin)
        return len(slot.tokens) - (slot.stored[-1][1] if slot.stored else 0)

    def save_part(self, slot: Slot) -> None:
        """Save the next part of an idle slot, which is settled once no more can be saved."""
        end = len(slot.tokens)
        start = end - self.unsaved(slot)
        chain, stops = slot.stored or [], tuple[int, ...]()
        slot.settled = True
        if start == end:
            return
        if self.saves_parts:
            end = min(start + PART_TOKENS, end)
            if start < slot.branches_at < end:
                # What it shares with another part becomes a part of its own, for others to share.
                end = slot.branches_at
            size_bytes = chain[-1][0].size_bytes if chain else 0
        else:
            usable = (n for n in slot.checkpoints if self._backend.reusable(slot.seq, n) == n)
            chain, start, stops = [], 0, tuple(sorted({*usable, end}))
            size_bytes = self._saving.state_bytes(slot.seq)
        is_worthwhile = self.saves_parts or end >= _FEW_TOKENS
        if is_worthwhile and self.store.can_take(size_bytes, chain, slot.origin):
            state = self._saving.save(slot.seq, start, end)
            parent = chain[-1][0].id if chain else self.store.root(slot.tenant)
            part = Part(parent, start, np.array(slot.tokens[start:end], TOKEN), stops, len(state))
            self.store.add(part, state, slot.origin)
            slot.stored = chain = [*chain, (part, end)]
            slot.settled = end == len(slot.tokens)
        if slot.settled:
            self.store.touch(chain, slot.origin)

    def load_part(self, slot: Slot) -> int:
        """Load the next part, and return how much of the slot is then of use. Raises CacheFull."""
        part, reach = slot.to_restore[0]
        if len(slot.tokens) == part.start and (state := self.store.state(part)) is not None:
            try:
                self._saving.load(slot.seq, part.start, state)
            except ValueError as error:
                logger.warning("a cached prefix is discarded: %s", error)
                self.store.discard(part)
            else:
                del slot.to_restore[0]
                slot.tokens += part.tokens.tolist()
                slot.checkpoints = list(part.stops[:-1])
                return self._backend.reusable(slot.seq, reach)
        slot.to_restore.clear()
        return len(slot.tokens)
