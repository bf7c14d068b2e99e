"""A drafter guesses how an answer goes on, so that one forward pass can yield several tokens.

Each token is still sampled as usual, so a guess changes the speed and never the answer. The core
measures how often guesses are right and what they cost, and decides how many to take.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from .backend import Backend, Limits, Vocabulary
from .model_file import ModelFile
from .settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class DrafterSetup:
    """The model to guess for."""

    settings: ModelSettings
    limits: Limits
    vocabulary: Vocabulary
    options: Any
    """Its entry of `settings.drafters`, as the model that the drafter registered."""
    draft_file: ModelFile | None = None
    """The header of the draft model, if the drafter's options name one as `model`."""
    load_backend: Callable[[ModelSettings], Backend]
    """Loads another model into this worker, as `booster_core.load_backend` does."""


@dataclass(frozen=True, kw_only=True)
class GuesserSetup:
    """The answer to guess at."""

    tenant: str
    """What was learnt from one tenant must not show in guesses for another."""
    prompt: Sequence[int]
    repeatable: bool
    """The request has a seed. Guesses must follow from its tokens alone, not from earlier work."""
    labels: frozenset[str] = frozenset()
    """Keep these beside any text that outlives the answer, for `Drafter.forget`."""


class Guesser(ABC):
    """Guesses for one answer. It is called on the thread that steps, so it must be quick."""

    @abstractmethod
    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        """Yield the tokens that may follow, each with its chance if those before it are right.

        `tokens` is the prompt and the output so far, and never shrinks. Do the work for each guess
        as it is asked for, since few may be. Chances can be rough: the core corrects them.
        """

    def finish(self, tokens: Sequence[int]) -> None:  # noqa: B027 (optional)
        """No more will be asked."""


class Drafter(ABC):
    @abstractmethod
    def start(self, setup: GuesserSetup) -> Guesser | None:
        """Begin one answer, or decline it with None."""

    def forget(self, labels: Set[str]) -> None:  # noqa: B027 (optional)
        """Drop what is kept of the answers that had any of these labels: their text was deleted."""
