"""Saved state outside the backend's cache: the latest in memory, and all of it on disk.

A sequence is saved as a chain of parts that it contains whole. So a part lives only as long as
some request has all of its tokens, and one request's text is never kept for the sake of another.
"""

import logging
from collections import OrderedDict
from collections.abc import Sequence, Set

import numpy as np

from booster_core._contracts.backend import Saving
from booster_core._contracts.prefix_store import Origin
from booster_core._contracts.settings import ModelSettings
from booster_core._system.resources import free_memory_bytes
from booster_core._worker.origin import digest

from .disk import Disk
from .part import TOKEN, Part
from .upkeep import DAY_S, root_of

logger = logging.getLogger(__name__)

Chain = list[tuple[Part, int]]
"""Parts to load in order, each with the length to which the sequence is then cut."""


class Store:
    def __init__(self, name: str, memory_bytes: int, disk: Disk | None) -> None:
        self._name = name
        self._memory_bytes = memory_bytes
        self._disk = disk
        self._parts: dict[str, Part] = {}
        self._branches: dict[tuple[str, int, int], list[Part]] = {}
        self._memory: OrderedDict[str, memoryview] = OrderedDict()  # least recently used first
        self._origins: dict[str, Origin] = {}  # of those in memory
        self._held_bytes = 0
        self._on_disk: set[str] = set()
        self._add_files(disk.open() if disk else [])

    @property
    def busy(self) -> bool:
        """Some parts are still on their way to the disk."""
        return bool(self._disk and self._disk.busy)

    @property
    def _disk_bytes(self) -> int:
        """The largest chain that the disk would keep."""
        return self._disk.capacity_bytes * 7 // 8 if self._disk else 0

    def root(self, tenant: str) -> str:
        return digest(self._name, tenant)

    def find(self, tenant: str, tokens: Sequence[int]) -> Chain:
        """The chain that holds the longest prefix of `tokens`. Its last part may hold more."""
        return self._find(tenant, tokens, whole=False)

    def find_whole(self, tenant: str, tokens: Sequence[int]) -> Chain:
        """The longest chain that holds nothing but a prefix of `tokens`."""
        return self._find(tenant, tokens, whole=True)

    def can_take(self, size_bytes: int, chain: Chain, origin: Origin) -> bool:
        """Whether a chain can grow by that much, without pushing out its own beginning."""
        total = _size_bytes(chain) + size_bytes
        disk_bytes = self._disk_bytes if self._may_write(origin) else 0
        return total < max(self._memory_bytes, disk_bytes) and (
            size_bytes <= self._memory_bytes or size_bytes < free_memory_bytes() // 2
        )

    def add(self, part: Part, state: memoryview, origin: Origin) -> None:
        if part.stops:  # a whole sequence replaces those that it continues
            for other in list(self._branches.get(_branch(part), ())):
                can_replace = other.id not in self._on_disk or self._may_write(origin)
                if can_replace and other.reach(part.tokens) >= other.stops[-2:][0]:
                    self.discard(other)
        if self._disk and self._disk.write(part, state, origin):
            self._on_disk.add(part.id)
        self._index(part)
        self._remember(part, state, origin)

    def state(self, part: Part) -> memoryview | None:
        """None if it has gone, or was damaged."""
        state = self._memory.get(part.id)
        if state is None and self._disk and part.id in self._on_disk:
            state = self._disk.read(part)
        if state is None:
            self.discard(part)
        return state

    def touch(self, chain: Chain, origin: Origin) -> None:
        """Mark the parts that a request has whole as used. The last counts as the oldest."""
        parts = [part for part, reach in chain if reach == part.end]
        ids = [part.id for part in reversed(parts)]
        for part_id in filter(self._memory.__contains__, ids):
            self._memory.move_to_end(part_id)
        if self._disk and ids and self._disk.accepts(origin):
            # What is only in memory gets another chance, as later parts are useless alone.
            for part in parts if _size_bytes(chain) < self._disk_bytes else ():
                state = None if part.id in self._on_disk else self._memory.get(part.id)
                if state is not None and self._disk.write(part, state, origin):
                    self._on_disk.add(part.id)
            self._disk.touch(ids)

    def discard(self, part: Part) -> None:
        if self._disk:
            self._on_disk.discard(part.id)
            self._disk.remove([part.id])
        self._drop_from_memory(part.id)

    def forget(self, labels: Set[str]) -> None:
        """Drop from memory what has any of the labels. Files are erased by `upkeep.erase`."""
        for part_id, origin in list(self._origins.items()):
            if origin.labels & labels:
                self._drop_from_memory(part_id)

    def rescan(self) -> None:
        """Index the parts that other workers have saved since this worker started."""
        self._drop_lost()
        self._add_files(self._disk.new_parts() if self._disk else [])

    def wait(self) -> None:
        """Return once all is written."""
        if self._disk:
            self._disk.wait()

    def _add_files(self, parts: list[Part]) -> None:
        for part in parts:
            self._index(part)
            self._on_disk.add(part.id)

    def _may_write(self, origin: Origin) -> bool:
        return bool(self._disk and self._disk.accepts(origin))

    def _find(self, tenant: str, tokens: Sequence[int], *, whole: bool) -> Chain:
        self._drop_lost()
        chain = self._search(tenant, tokens, whole=whole)
        if self._disk:
            self._disk.verify(part.id for part, _ in chain)
            if self._drop_lost():
                chain = self._search(tenant, tokens, whole=whole)
        return chain

    def _drop_lost(self) -> bool:
        lost = list(self._disk.lost()) if self._disk else []
        for part_id in lost:
            self._on_disk.discard(part_id)
            self._forget_if_nowhere(part_id)
        return bool(lost)

    def _search(self, tenant: str, tokens: Sequence[int], *, whole: bool) -> Chain:
        """Parts of different lengths may begin alike, so every path that matches is followed."""
        wanted = np.array(tokens, TOKEN)
        ends: Chain = []
        paths = [(self.root(tenant), 0)]
        while paths:
            parent, at = paths.pop()
            for part in (
                self._branches.get((parent, at, tokens[at]), ()) if at < len(tokens) else ()
            ):
                reach = part.reach(wanted)
                if reach == part.end:
                    paths.append((part.id, reach))
                if reach == part.end or (reach > at and not whole):
                    ends.append((part, reach))
        if not ends:
            return []
        chain = [max(ends, key=lambda end: (end[1], -end[0].size_bytes))]
        while parent_part := self._parts.get(chain[-1][0].parent):
            chain.append((parent_part, parent_part.end))
        return chain[::-1]

    def _index(self, part: Part) -> None:
        if part.id not in self._parts:
            self._parts[part.id] = part
            self._branches.setdefault(_branch(part), []).append(part)

    def _remember(self, part: Part, state: memoryview, origin: Origin) -> None:
        if len(state) <= self._memory_bytes and part.id not in self._memory:
            self._memory[part.id], self._origins[part.id] = state, origin
            self._held_bytes += len(state)
        self._forget_if_nowhere(part.id)
        while self._held_bytes > self._memory_bytes:
            self._drop_from_memory(next(iter(self._memory)))

    def _drop_from_memory(self, part_id: str) -> None:
        self._held_bytes -= len(self._memory.pop(part_id, b""))
        self._origins.pop(part_id, None)
        self._forget_if_nowhere(part_id)

    def _forget_if_nowhere(self, part_id: str) -> None:
        if part_id in self._parts and part_id not in self._memory and part_id not in self._on_disk:
            part = self._parts.pop(part_id)
            self._branches[_branch(part)].remove(part)
            if not self._branches[_branch(part)]:
                del self._branches[_branch(part)]


def _size_bytes(chain: Chain) -> int:
    return sum(part.size_bytes for part, _ in chain)


def _branch(part: Part) -> tuple[str, int, int]:
    return part.parent, part.start, int(part.tokens[0])


def open_store(backend: object, model: str, settings: ModelSettings) -> Store | None:
    """None if the backend cannot save. `model` is the `identify` of its file."""
    if not isinstance(backend, Saving):
        return None
    name, disk = f"{model}-{digest(backend.state_format)[:12]}", None
    memory_bytes = settings.prefix_memory_mb * 2**20
    if settings.prefix_disk_mb:
        root = root_of(settings)
        try:
            disk = Disk(root, name, settings.prefix_disk_mb * 2**20, settings.prefix_days * DAY_S)
            return Store(name, memory_bytes, disk)
        except OSError as error:
            logger.warning(
                "prefixes will not outlive this process, as %s cannot be used: %s; "
                "choose another folder with --swap, or set --prefix-disk-mb 0",
                *(root, error.strerror),
            )
    return Store(name, memory_bytes, None)
