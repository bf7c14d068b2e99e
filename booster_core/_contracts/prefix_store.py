"""Where state goes when it leaves the KV cache, and whose text that state is."""

import time
from dataclasses import dataclass, field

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
