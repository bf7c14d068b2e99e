"""What one of the backend's sequences holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from booster_cache_prefixes.store import Chain

from .._contracts.prefix_store import Origin


@dataclass(eq=False)
class Slot:
    seq: int
    tenant: str = ""
    origin: Origin = field(default_factory=Origin)
    """The last request that had it."""
    tokens: list[int] = field(default_factory=list)
    checkpoints: list[int] = field(default_factory=list)
    """The lengths at which one was taken."""
    to_restore: Chain = field(default_factory=list)
    stored: Chain | None = None
    """How much of an idle slot the store has. None until that is looked up."""
    branches_at: int = 0
    """Where it parts from all that the store has."""
    settled: bool = True
    """No more of it needs saving."""


def common_prefix(a: Sequence[int], b: Sequence[int]) -> int:
    """The length of the prefix that two lists share."""
    shared, limit = 0, min(len(a), len(b))
    while shared < limit and a[shared : shared + 256] == b[shared : shared + 256]:
        shared += 256
    while shared < limit and a[shared] == b[shared]:
        shared += 1
    return min(shared, limit)
