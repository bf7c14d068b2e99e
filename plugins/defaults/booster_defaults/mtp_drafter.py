"""Speculative decoding with the model's own multi-token-prediction (MTP) head.

The head works on the model's hidden states, so the backend runs it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from booster_core import Drafter, DrafterSetup, Drafting, Guesser, GuesserSetup


class MtpDrafter(Drafter):
    """Declines every answer if the backend has loaded no head."""

    def __init__(self, setup: DrafterSetup) -> None:
        self._head = setup.head

    def start(self, setup: GuesserSetup) -> Guesser | None:
        # Timing must not shape a seeded answer's batches, and only timing tells if a head pays.
        if setup.repeatable or not self._head:
            return None
        return _MtpGuesser(self._head, setup.seq)


@dataclass
class _MtpGuesser(Guesser):
    head: Drafting
    seq: int

    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        return self.head.guess(self.seq, tokens[-1])
