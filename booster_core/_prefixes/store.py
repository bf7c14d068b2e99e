"""Saved state outside the backend's cache: the latest in memory, and all of it on disk."""

import logging
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from .._contracts.backend import Saving
from .._contracts.settings import ModelSettings
from .._home import home
from .._machine import free_memory_bytes
from .disk import Disk
from .part import TOKEN, Part, digest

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
        self._held_bytes = 0
        self._on_disk: set[str] = set()
        for part in disk.open() if disk else ():
            self._index(part)
            self._on_disk.add(part.id)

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
        """The chain that holds the longest prefix of `tokens`."""
        for part_id in self._disk.lost() if self._disk else ():
            self._on_disk.discard(part_id)
            self._forget_if_nowhere(part_id)
        wanted = np.array(tokens, TOKEN)
        chain: Chain = []
        parent, at = self.root(tenant), 0
        while at < len(wanted) and (parts := self._branches.get((parent, at, tokens[at]))):
            part = max(parts, key=lambda part: (part.reach(wanted), -part.size_bytes))
            if (reach := part.reach(wanted)) <= at:
                break
            chain.append((part, reach))
            parent, at = part.id, reach
        return chain

    def can_take(self, size_bytes: int, chain: Chain) -> bool:
        """Whether a chain can grow by that much, without pushing out its own beginning."""
        total = _size_bytes(chain) + size_bytes
        return total < max(self._memory_bytes, self._disk_bytes) and (
            size_bytes <= self._memory_bytes or size_bytes < free_memory_bytes() // 2
        )

    def add(self, part: Part, state: memoryview) -> None:
        if part.stops:  # a whole sequence replaces those that it continues
            for other in list(self._branches.get(_branch(part), ())):
                if other.reach(part.tokens) >= other.stops[-2:][0]:
                    self.discard(other)
        if self._disk and self._disk.write(part, state):
            self._on_disk.add(part.id)
        self._index(part)
        self._remember(part, state)

    def state(self, part: Part) -> memoryview | None:
        """None if it has gone, or was damaged."""
        state = self._memory.get(part.id)
        if state is None and self._disk and part.id in self._on_disk:
            state = self._disk.read(part)
        if state is None:
            self.discard(part)
        return state

    def touch(self, chain: Chain) -> None:
        """Mark a chain as used. Its end counts as older, since that is useless alone."""
        ids = [part.id for part, _ in reversed(chain)]
        for part_id in filter(self._memory.__contains__, ids):
            self._memory.move_to_end(part_id)
        if self._disk and ids:
            # What the disk had no room for gets another chance, as later parts are useless alone.
            for part, _ in chain if _size_bytes(chain) < self._disk_bytes else ():
                state = None if part.id in self._on_disk else self._memory.get(part.id)
                if state is not None and self._disk.write(part, state):
                    self._on_disk.add(part.id)
            self._disk.touch(ids)

    def discard(self, part: Part) -> None:
        self._held_bytes -= len(self._memory.pop(part.id, b""))
        if self._disk:
            self._on_disk.discard(part.id)
            self._disk.remove([part.id])
        self._forget_if_nowhere(part.id)

    def wait(self) -> None:
        """Return once all is written."""
        if self._disk:
            self._disk.wait()

    def _index(self, part: Part) -> None:
        if part.id not in self._parts:
            self._parts[part.id] = part
            self._branches.setdefault(_branch(part), []).append(part)

    def _remember(self, part: Part, state: memoryview) -> None:
        if len(state) <= self._memory_bytes and part.id not in self._memory:
            self._memory[part.id] = state
            self._held_bytes += len(state)
        self._forget_if_nowhere(part.id)
        while self._held_bytes > self._memory_bytes:
            oldest, dropped = self._memory.popitem(last=False)
            self._held_bytes -= len(dropped)
            self._forget_if_nowhere(oldest)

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
        root = settings.prefix_folder or home() / "prefixes"
        try:
            disk = Disk(root, name, settings.prefix_disk_mb * 2**20)
            return Store(name, memory_bytes, disk)
        except OSError as error:
            logger.warning(
                "prefixes will not outlive this process, as %s cannot be used: %s; "
                "choose another folder with --swap, or set --prefix-disk-mb 0",
                *(root, error.strerror),
            )
    return Store(name, memory_bytes, None)
