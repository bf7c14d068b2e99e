"""Samplers choose each next token from the logits.

A Sampler is made once for a vocabulary. It starts a Picker for each answer, and that Picker is
called once for each token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backend import Logits
from .request import Sampling

Picker = Callable[[Logits, Sequence[int]], int]
"""Given one row of logits, which it may change, and the output so far, returns the next token.

The logit bias is applied already. A logit of -inf marks a token that must not be chosen.
"""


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

    `seed` and `logit_bias` work with every sampler.
    """

    @abstractmethod
    def start(self, setup: SamplerSetup) -> Picker:
        """Begin one answer, or raise InvalidRequest. Several threads may call this at once."""
