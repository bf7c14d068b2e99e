"""Speculative decoding: a drafter guesses the next tokens, and one forward pass verifies them all.

Each token is still sampled as usual, so a draft changes the speed and never the answer. The core
measures the acceptance rate and the cost of draft tokens, and decides how many to take.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from .backend import Backend, Drafting, Limits, Vocabulary
from .model_file import ModelFile
from .settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class DrafterSetup:
    """What a Drafter is made from: the target model, whose output it will guess."""

    settings: ModelSettings
    limits: Limits
    vocabulary: Vocabulary
    options: Any
    """The drafter's entry of `settings.drafters`, as the pydantic model that it registered."""
    draft_file: ModelFile | None = None
    """The header of the draft model that the `model` drafter's options name."""
    head: Drafting | None = None
    """The target model's backend, if it can draft by itself."""
    load_backend: Callable[[ModelSettings], Backend]
    """Loads another model into this worker, as `booster_core.load_backend` does."""


@dataclass(frozen=True, kw_only=True)
class GuesserSetup:
    """What a Guesser is made from: the answer that it will draft for."""

    tenant: str
    """What was learnt from one tenant must not show in guesses for another."""
    prompt: Sequence[int]
    repeatable: bool
    """The request has a seed. Guesses must follow from its tokens alone, not from earlier work."""
    labels: frozenset[str] = frozenset()
    """Keep these beside any text that outlives the answer, for `Drafter.forget`."""
    seq: int = 0
    """The backend's sequence, which holds all but the last token whenever a guess is asked for."""


class Guesser(ABC):
    """Drafts for one answer. It is called on the scheduler's thread, so it must be quick."""

    @abstractmethod
    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        """Yield the tokens that may follow, each with its chance if those before it are right.

        `tokens` is the prompt and the output so far, and never shrinks. Do the work for each guess
        as it is asked for, since few may be. Chances can be rough: the core corrects them.
        """

    def finish(self, tokens: Sequence[int]) -> None:  # noqa: B027 (optional)
        """Called when the answer has ended or was preempted. No more guesses will be asked for."""


class Drafter(ABC):
    """A source of draft tokens, which lives as long as its target model is loaded."""

    @abstractmethod
    def start(self, setup: GuesserSetup) -> Guesser | None:
        """Begin one answer, or decline it with None."""

    def forget(self, labels: Set[str]) -> None:  # noqa: B027 (optional)
        """Drop what is kept of the answers that had any of these labels: their text was deleted."""
