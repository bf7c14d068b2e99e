"""The description of one piece of saved state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from booster_core._worker.origin import digest

TOKEN = np.dtype("<i4")


@dataclass(frozen=True, eq=False)
class Part:
    """The tokens that follow the first `start` of the chain that ends in the part `parent`.

    A chain begins at a root that stands for the model and the tenant. So an id vouches for all
    that the state depends on, and a prefix that many sequences share is kept once.
    """

    parent: str
    start: int
    tokens: NDArray[np.int32]
    stops: tuple[int, ...]
    """The lengths to which it can be cut once loaded. Empty if any will do."""
    size_bytes: int

    @cached_property
    def id(self) -> str:
        return digest(self.parent, repr((self.start, self.stops)), self.tokens.tobytes())

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def reach(self, tokens: NDArray[np.int32]) -> int:
        """How far into the sequence `tokens` this part leads."""
        theirs = tokens[self.start : self.end]
        unlike = np.flatnonzero(theirs != self.tokens[: len(theirs)])
        shared = self.start + int(unlike[0] if len(unlike) else len(theirs))
        return max((n for n in self.stops if n <= shared), default=0) if self.stops else shared
