"""Logit processors adjust each row of logits before the sampler sees it.

A LogitProcessor is made once for a vocabulary. It starts an Adjuster for each answer that turns it
on, and that Adjuster is called once for each token that is sampled.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backend import Logits

Adjuster = Callable[[Logits, Sequence[int]], None]
"""Given one row of logits and the output so far, changes the row in place.

A logit of -inf marks a forbidden token, and must stay -inf. At least one logit is finite.
"""


@dataclass(frozen=True, kw_only=True)
class LogitProcessorSetup:
    """What a logit processor is given to start one answer."""

    options: Any
    """Its share of `sampling.processor_options`, as the pydantic model that it registered."""
    prompt: Sequence[int]
    max_tokens: int
    """The output never grows longer than this."""
    rng: np.random.Generator
    """The only source of randomness, so that a seed repeats an answer."""


class LogitProcessor(ABC):
    """A change to the logits that works with any sampler, shared by all requests to one model."""

    @abstractmethod
    def start(self, setup: LogitProcessorSetup) -> Adjuster | None:
        """Begin one answer, or raise InvalidRequest. Several threads may call this at once.

        Return None if the options leave the processor off. The answer then pays nothing for it.
        """
