"""Copies state between the backend's KV cache and the Store, one part at a time."""

import logging
import time
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

import numpy as np

from booster_core import Backend, Saving
from booster_core._contracts.prefix_store import Origin, PrefixStore, SavedPart, Slot
from booster_core._worker.prefix_cache import TRIVIAL_TOKENS, common_prefix

from .part import TOKEN, Part
from .store import Chain, Match, Store

logger = logging.getLogger(__name__)

_PART_TOKENS = 256
_FEW_TOKENS = 16  # computing fewer is about as quick as loading them
# Copying a token out and back in pays only if it takes well under the time to compute it again.
_MAX_COPY_SHARE = 0.25
_NEGLIGIBLE_COPY_S = 0.002  # for one part


@dataclass
class _Progress:
    """How much of an idle slot is saved, and where it diverges from all other saved prefixes."""

    chain: Chain
    diverges_at: int


class Connector(PrefixStore):
    """Saves a slot in parts, or else whole, for a backend that cannot cut its state."""

    def __init__(
        self, backend: Backend, store: Store, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        assert isinstance(backend, Saving)
        self.store = store
        self._backend, self._clock = backend, clock
        self._part_copy_s: float | None = None  # the least that a full part has taken
        self._unsaved: dict[Slot, _Progress | None] = {}  # idle slots, the oldest first

    def lookup(
        self, scope: str, origin: Origin, tokens: list[int], num_cached: int, *, repeatable: bool
    ) -> list[SavedPart]:
        chain = self.store.find(scope, tokens)
        while chain and chain[-1].part.end > self._backend.limits.context:
            chain.pop()  # it was saved under a larger context
        if not chain:
            return []
        # A part is loaded whole, however little of it is wanted.
        least_gain = 1 if repeatable else max(_FEW_TOKENS, len(chain[-1].part.tokens) // 16)
        if _length(chain) - num_cached < least_gain:
            return []
        self.store.touch(chain, origin)
        return [SavedPart(part.start, reach, part) for part, reach in chain]

    def restore_part(self, slot: Slot) -> int:
        start, end, part = slot.to_restore[0]
        state = self.store.state(part) if len(slot.tokens) == start else None
        if state is not None:
            try:
                self._backend.load(slot.id, start, state)
            except ValueError as error:
                logger.warning("a cached prefix is discarded: %s", error)
                self.store.discard(part)
            else:
                del slot.to_restore[0]
                slot.tokens += part.tokens.tolist()
                slot.checkpoints = list(part.stops[:-1])
                return self._backend.reusable(slot.id, end)
        slot.to_restore.clear()
        return len(slot.tokens)

    def release(self, slot: Slot) -> None:
        if slot.tokens:
            self._unsaved[slot] = None

    def save_ahead(self, *, busy: bool) -> bool:
        # A whole sequence waits for its eviction, as each turn of a chat would replace the last.
        if not self._backend.saves_parts or (busy and self._is_copying_slow()):
            return False
        least = _PART_TOKENS if busy else 0  # beside running answers, only full parts are saved
        for slot in self._unsaved:
            length = len(slot.tokens)
            if length >= least and length - _length(self._progress(slot).chain) >= least:
                if not self.store.is_writing:
                    self._save_part(slot)
                return True
        return False

    def save(self, slot: Slot, num_kept: int, newer: Sequence[Slot], *, wait: bool = False) -> None:
        loses_little = num_kept > 0 and len(slot.tokens) - num_kept <= TRIVIAL_TOKENS
        if slot not in self._unsaved or loses_little or self._is_superseded(slot, num_kept, newer):
            self._unsaved.pop(slot, None)
        while slot in self._unsaved:
            if self._is_copying_slow() and not wait:
                del self._unsaved[slot]
                return
            self._save_part(slot)
            if wait:
                self.store.wait()

    def flush(self, idle: Sequence[Slot]) -> None:
        for at in reversed(range(len(idle))):  # the newest first, in case time runs out
            self.save(idle[at], 0, idle[at + 1 :], wait=True)
        self.store.wait()

    def forget(self, labels: Set[str]) -> None:
        for slot in list(self._unsaved):
            if slot.origin.labels & labels:
                del self._unsaved[slot]
        self.store.forget(labels)

    def rescan(self) -> None:
        self.store.rescan()

    def _is_copying_slow(self) -> bool:
        """Whether no request should wait for a copy. A fast GPU computes about as fast as that."""
        if self._part_copy_s is None or not self.prefill_token_s:
            return False
        compute_s = _PART_TOKENS * self.prefill_token_s
        return self._part_copy_s > max(_MAX_COPY_SHARE * compute_s, _NEGLIGIBLE_COPY_S)

    def _is_superseded(self, slot: Slot, num_kept: int, newer: Sequence[Slot]) -> bool:
        """Whether a whole sequence's conversation goes on from its last checkpoint."""
        if self._backend.saves_parts:
            return False
        last = slot.checkpoints[-1] if slot.checkpoints else len(slot.tokens)
        return num_kept >= last or any(
            other.scope == slot.scope and common_prefix(other.tokens, slot.tokens) >= last
            for other in newer
            if other.origin.store or not slot.origin.store
        )

    def _progress(self, slot: Slot) -> _Progress:
        progress = self._unsaved[slot]
        if not progress:
            diverges_at = _length(self.store.find(slot.scope, slot.tokens))
            chain = self.store.find(slot.scope, slot.tokens, whole_parts=True)
            self.store.touch(chain, slot.origin)
            progress = self._unsaved[slot] = _Progress(chain, diverges_at)
        return progress

    def _save_part(self, slot: Slot) -> None:
        """Save the next part of an idle slot, which leaves `_unsaved` once no more can be saved."""
        backend, progress = self._backend, self._progress(slot)
        chain, start, end = progress.chain, _length(progress.chain), len(slot.tokens)
        if start == end:
            del self._unsaved[slot]
            return
        stops: tuple[int, ...] = ()
        if backend.saves_parts:
            end = min(start + _PART_TOKENS, end)
            if start < progress.diverges_at < end:
                # What it shares with another part becomes a part of its own, for others to share.
                end = progress.diverges_at
            size_bytes = chain[-1].part.size_bytes if chain else 0
        else:
            usable = [n for n in slot.checkpoints if backend.reusable(slot.id, n) == n]
            stops = tuple(sorted({*usable, end}))
            chain, start = [], 0
            size_bytes = backend.state_bytes(slot.id)

        is_worthwhile = backend.saves_parts or end >= _FEW_TOKENS
        if is_worthwhile and self.store.has_room(size_bytes, chain, slot.origin):
            began = self._clock()
            state = backend.save(slot.id, start, end)
            if backend.saves_parts and end - start == _PART_TOKENS:
                took_s = self._clock() - began
                self._part_copy_s = min(took_s, self._part_copy_s or took_s)
            parent = chain[-1].part.id if chain else self.store.root(slot.scope)
            part = Part(parent, start, np.array(slot.tokens[start:end], TOKEN), stops, len(state))
            self.store.add(part, state, slot.origin)
            chain.append(Match(part, end))
            if end < len(slot.tokens):
                return
        del self._unsaved[slot]
        self.store.touch(chain, slot.origin)


def _length(chain: Chain) -> int:
    return chain[-1].reach if chain else 0
