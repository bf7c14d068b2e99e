"""Three lifetimes: a Sampler for a vocabulary, a Picker for an answer, a call for a token."""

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
    sampling: Sampling
    """The request's settings, with the server's and the model's defaults merged in."""
    options: Any
    """`sampling.options`, as the model that the sampler registered."""
    prompt: Sequence[int]
    max_tokens: int
    rng: np.random.Generator
    """The only source of chance, so that a seed repeats an answer."""


class Sampler(ABC):
    honours: frozenset[str] = frozenset()
    """The fields of Sampling that it obeys. A request that turns on another one is refused.

    `seed` and `logit_bias` work with every sampler.
    """

    @abstractmethod
    def start(self, setup: SamplerSetup) -> Picker:
        """Begin one answer, or raise InvalidRequest. It is called from several threads."""
