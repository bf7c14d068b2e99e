"""Where state goes when it leaves the KV cache, and how its text is erased.

The core tracks what the backend's sequences hold. A bundled plugin keeps copies in memory and on
disk, much as a KV connector does in vLLM. These contracts are private, like all components.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

EVERYTHING = "all"
"""The label that every origin has."""


@dataclass(eq=False)
class Origin:
    """The request that some cached tokens came from, so that they can be erased with it."""

    labels: frozenset[str] = frozenset([EVERYTHING])
    """Each stands for something that can be deleted: a stored model, or a caller's record."""
    store: bool = True
    """Whether the caller lets the tokens be written to disk."""
    arrived: float = field(default_factory=time.time)
    erased: frozenset[str] = frozenset()
    """The labels that were erased after the request arrived. With any, nothing of it is kept."""


class SavedPart(NamedTuple):
    """Saved state that takes a sequence from `start` to `end` tokens."""

    start: int
    end: int
    handle: Any


@dataclass(eq=False)
class Slot:
    """What the backend's sequence `id` holds in the KV cache. Only equal scopes share prefixes."""

    id: int
    scope: str = ""
    origin: Origin = field(default_factory=Origin)
    in_use: bool = False
    tokens: list[int] = field(default_factory=list)
    checkpoints: list[int] = field(default_factory=list)
    """The lengths at which the backend took a checkpoint."""
    to_restore: list[SavedPart] = field(default_factory=list)


class PrefixStore(ABC):
    """Saves and restores the slots of one backend. Only the scheduler's thread calls it.

    The component `prefix_store` is made from a ModelFile and its settings before the weights load.
    It is a function that takes the loaded Backend, and returns a store, or None if it cannot save.
    """

    prefill_token_s = 0.0
    """What it takes to compute a prompt token, as the scheduler last measured it, or 0."""

    @abstractmethod
    def lookup(
        self, scope: str, origin: Origin, tokens: list[int], num_cached: int, *, repeatable: bool
    ) -> list[SavedPart]:
        """The longest saved prefix of `tokens`, unless it adds too little to the `num_cached`."""

    @abstractmethod
    def restore_part(self, slot: Slot) -> int:
        """Load the first of `to_restore`, or raise CacheFull. Returns the slot's usable length."""

    @abstractmethod
    def release(self, slot: Slot) -> None:
        """Note that a slot has become idle, and so may be saved."""

    @abstractmethod
    def save_ahead(self, *, busy: bool) -> bool:
        """Save a little now, so that no eviction has to wait. False if there is nothing to save."""

    @abstractmethod
    def save(self, slot: Slot, num_kept: int, newer: Sequence[Slot]) -> None:
        """Save an idle slot before it is cut to `num_kept`. The `newer` slots were used since."""

    @abstractmethod
    def flush(self, idle: Sequence[Slot]) -> None:
        """Write these slots, which come oldest first, to disk, and wait until that is done."""

    @abstractmethod
    def forget(self, labels: Set[str]) -> None:
        """Drop from memory all that has any of the labels."""

    @abstractmethod
    def rescan(self) -> None:
        """Take in what other workers have saved."""


class PrefixUpkeep(ABC):
    """The component `prefix_upkeep`, which looks after the saved files in the Engine's process.

    It is made from the settings of the Engine's pods, and the default settings.
    """

    @abstractmethod
    def start(self) -> None:
        """Prepare the folders, before any model loads."""

    @abstractmethod
    async def keep_expiring(self) -> None:
        """Delete the files that have grown too old, until this is cancelled."""

    @abstractmethod
    def erase(self, labels: Set[str]) -> None:
        """Delete the files that have any of the labels, or raise Unavailable."""
