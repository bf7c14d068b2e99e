"""The index of one model's saved parts: the latest are in memory, and all are on disk.

A sequence is saved as a chain of parts that it contains whole. So a part lives only as long as
some request has all of its tokens, and one request's text is never kept for the sake of another.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from booster_core._contracts.prefix_store import Origin
from booster_core._system.resources import free_memory_bytes
from booster_core._worker.origin import digest

from .disk import Disk
from .part import TOKEN, Part


class Match(NamedTuple):
    """A part, and the length up to which it matches a sequence."""

    part: Part
    reach: int


Chain = list[Match]


class Store:
    """A prefix tree of parts, with an LRU cache of their states in front of the Disk.

    Parts leave the disk without notice, so the tree may list some that are kept nowhere.
    """

    def __init__(self, name: str, memory_bytes: int, disk: Disk | None) -> None:
        self._name = name
        self._memory_bytes = memory_bytes
        self._disk = disk
        self._parts: dict[str, Part] = {}
        self._branches: defaultdict[tuple[str, int, int], list[Part]] = defaultdict(list)
        self._memory: OrderedDict[str, tuple[memoryview, Origin]] = OrderedDict()
        self._held_bytes = 0
        self.rescan()

    @property
    def is_writing(self) -> bool:
        return bool(self._disk and self._disk.backlog)

    def root(self, scope: str) -> str:
        """The parent of the first part of a chain."""
        return digest(self._name, scope)

    def find(self, scope: str, tokens: Sequence[int], *, whole_parts: bool = False) -> Chain:
        """The longest saved prefix of `tokens`. Unless `whole_parts`, its last part may go on."""
        chain = self._search(scope, tokens, whole_parts)
        if self._disk and not self._disk.verify(part.id for part, _ in chain):
            chain = self._search(scope, tokens, whole_parts)
        return chain

    def has_room(self, size_bytes: int, chain: Chain, origin: Origin) -> bool:
        """Whether a chain can grow by that much, without pushing out its own beginning."""
        disk_bytes = self._disk.chain_bytes if self._disk and self._disk.accepts(origin) else 0
        if _size_bytes(chain) + size_bytes >= max(self._memory_bytes, disk_bytes):
            return False
        return size_bytes <= self._memory_bytes or size_bytes < free_memory_bytes() // 2

    def add(self, part: Part, state: memoryview, origin: Origin) -> None:
        if part.stops:  # a whole sequence replaces those that it continues
            may_write = self._disk and self._disk.accepts(origin)
            for other in list(self._branches.get(_branch(part), ())):
                can_replace = may_write or not self._is_on_disk(other.id)
                last_checkpoint = max(other.stops[:-1], default=other.end)
                if can_replace and other.reach(part.tokens) >= last_checkpoint:
                    self.discard(other)
        if self._disk:
            self._disk.write(part, state, origin)
        self._index(part)
        if len(state) <= self._memory_bytes and part.id not in self._memory:
            self._memory[part.id] = state, origin
            self._held_bytes += len(state)
        while self._held_bytes > self._memory_bytes:
            self._drop_from_memory(next(iter(self._memory)))
        if len(self._parts) > 2 * (len(self._memory) + (self._disk.num_parts if self._disk else 0)):
            for gone in [one for one in self._parts if not self._is_kept(one)]:
                self._unindex(gone)

    def state(self, part: Part) -> memoryview | None:
        """None if the part has gone, or was damaged."""
        if part.id in self._memory:
            return self._memory[part.id][0]
        state = self._disk.read(part) if self._disk else None
        if state is None:
            self.discard(part)
        return state

    def touch(self, chain: Chain, origin: Origin) -> None:
        """Mark the parts that a request has whole as used. A chain's end is evicted first."""
        parts = [part for part, reach in chain if reach == part.end]
        in_memory = [part for part in parts if part.id in self._memory]
        for part in reversed(in_memory):
            self._memory.move_to_end(part.id)
        if not (parts and self._disk and self._disk.accepts(origin)):
            return
        if _size_bytes(chain) < self._disk.chain_bytes:
            # A part that is only in memory gets another chance, as later parts are useless alone.
            for part in in_memory:
                if not self._disk.has(part.id):
                    self._disk.write(part, self._memory[part.id][0], origin)
        self._disk.touch([part.id for part in reversed(parts)])

    def discard(self, part: Part) -> None:
        if self._disk:
            self._disk.remove(part.id)
        self._drop_from_memory(part.id)
        self._unindex(part.id)

    def forget(self, labels: Set[str]) -> None:
        """Drop from memory what has any of the labels. Files are erased by `upkeep.erase`."""
        for part_id, (_, origin) in list(self._memory.items()):
            if origin.labels & labels:
                self._drop_from_memory(part_id)

    def rescan(self) -> None:
        """Index the files that are not known yet, such as those that another worker wrote."""
        if self._disk:
            for part in self._disk.new_parts():
                self._index(part)

    def wait(self) -> None:
        """Return once all is written."""
        if self._disk:
            self._disk.wait()

    def _search(self, scope: str, tokens: Sequence[int], whole_parts: bool) -> Chain:
        """Parts of different lengths may begin alike, so every path that matches is followed."""
        wanted = np.array(tokens, TOKEN)
        matches = []
        paths = [(self.root(scope), 0)]
        while paths:
            parent_id, start = paths.pop()
            if start >= len(tokens):
                continue
            for part in self._branches.get((parent_id, start, tokens[start]), ()):
                reach = part.reach(wanted) if self._is_kept(part.id) else 0
                if reach == part.end:
                    paths.append((part.id, reach))
                if reach == part.end or (reach > start and not whole_parts):
                    matches.append(Match(part, reach))
        if not matches:
            return []
        chain = [max(matches, key=lambda match: (match.reach, -match.part.size_bytes))]
        while parent := self._parts.get(chain[-1].part.parent):
            chain.append(Match(parent, parent.end))
        return chain[::-1]

    def _is_on_disk(self, part_id: str) -> bool:
        return self._disk is not None and self._disk.has(part_id)

    def _is_kept(self, part_id: str) -> bool:
        return part_id in self._memory or self._is_on_disk(part_id)

    def _drop_from_memory(self, part_id: str) -> None:
        if part_id in self._memory:
            self._held_bytes -= len(self._memory.pop(part_id)[0])
        if not self._is_on_disk(part_id):
            self._unindex(part_id)

    def _index(self, part: Part) -> None:
        if part.id not in self._parts:
            self._parts[part.id] = part
            self._branches[_branch(part)].append(part)

    def _unindex(self, part_id: str) -> None:
        if part := self._parts.pop(part_id, None):
            self._branches[_branch(part)].remove(part)
            if not self._branches[_branch(part)]:
                del self._branches[_branch(part)]


def _size_bytes(chain: Chain) -> int:
    return sum(part.size_bytes for part, _ in chain)


def _branch(part: Part) -> tuple[str, int, int]:
    """A part's place in the tree: its parent, its position and its first token."""
    return part.parent, part.start, int(part.tokens[0])
