"""Samplers choose each next token from the logits.

A Sampler is made once for a vocabulary. It starts a Picker for each answer, and that Picker is
called once for each token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .backend import Logits, Shortlist
from .request import Sampling

Picker = Callable[[Logits, Sequence[int]], int]
"""Given one row of logits, which it may change, and the output so far, returns the next token.

The logit bias and any logit processors are applied already. A logit of -inf marks a token that must
not be chosen.
"""


@dataclass(frozen=True, eq=False)
class Bias:
    """What is added to some tokens' logits: the request's logit bias, and -inf for banned ones."""

    tokens: NDArray[np.intp]
    values: Logits

    def apply(self, logits: Logits) -> None:
        if len(self.tokens):
            logits[self.tokens] += self.values


class ShortlistPicker(ABC):
    """A Picker that can also choose from a Shortlist, with the same chances as from its row."""

    shortlist_temperature: float | None = None
    """The temperature for its shortlists, or None if this answer needs whole rows."""

    @abstractmethod
    def pick_from(
        self, shortlist: Shortlist, bias: Bias, output: Sequence[int], whole: Callable[[], Logits]
    ) -> int:
        """The shortlist lacks the bias. `whole` fetches the row with it, at most once."""


@dataclass(frozen=True, kw_only=True)
class SamplerSetup:
    """What a sampler is given to start one answer."""

    sampling: Sampling
    """The request's settings, with the server's and the model's defaults merged in."""
    options: Any
    """`sampling.options`, parsed as the pydantic model that the sampler registered."""
    prompt: Sequence[int]
    max_tokens: int
    rng: np.random.Generator
    """The only source of randomness, so that a seed repeats an answer."""


class Sampler(ABC):
    """A way of choosing tokens, shared by all requests to one model."""

    honours: frozenset[str] = frozenset()
    """The fields of Sampling that the sampler obeys. A request that sets another is refused.

    `seed`, `logit_bias` and `processor_options` work with every sampler.
    """

    @abstractmethod
    def start(self, setup: SamplerSetup) -> Picker:
        """Begin one answer, or raise InvalidRequest. Several threads may call this at once."""
