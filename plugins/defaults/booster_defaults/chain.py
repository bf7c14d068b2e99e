"""The standard sampler with its steps in a given order, as llama-server's `samplers` lists them.

Each step narrows the candidates down or changes their logits. A step that is not listed is off.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from booster_core import Logits, SamplerSetup, Sampling, Vocabulary
from booster_core._contracts.validation import Data

from .drawing import draw
from .infill_step import InfillStep
from .penalties import Penalties
from .truncation import MIN_TEMPERATURE, best_token, top_k, truncate

Step = Literal["penalties", "temperature", "top_k", "top_p", "min_p", "typical_p", "infill"]


class StandardOptions(Data):
    """The standard sampler's own settings."""

    chain: tuple[Step, ...] | None = Field(default=None, max_length=16, fail_fast=True)
    """The steps to apply, in this order. Unset, all but `infill` apply, in the usual order."""


class ChainPicker:
    """Picks the tokens of one answer. `sampling` has the defaults merged in."""

    def __init__(self, setup: SamplerSetup, sampling: Sampling, vocabulary: Vocabulary) -> None:
        self._chain: tuple[Step, ...] = setup.options.chain
        self._sampling, self._rng = sampling, setup.rng
        self._penalties = Penalties(sampling, setup.prompt)
        self._infill = InfillStep(vocabulary)

    def __call__(self, logits: Logits, output: Sequence[int]) -> int:
        best_token(logits)  # raises if the row is not numbers
        tokens = np.flatnonzero(logits > -np.inf)
        for step in self._chain:
            if step == "penalties":
                self._penalties.apply(logits, output)
            elif step == "temperature":
                tokens = self._apply_temperature(logits, tokens)
            elif step == "infill":
                tokens = self._infill.narrow(logits, tokens, _weights(logits[tokens]))
            elif step == "top_k":
                if 0 < (count := self._sampling.top_k or 0) < len(tokens):
                    tokens = tokens[top_k(logits[tokens], count)]
            else:
                this_cut = Sampling(**{step: getattr(self._sampling, step)})
                kept, _ = truncate(tokens, _weights(logits[tokens]), this_cut)
                tokens = tokens if kept is None else kept
        at, _ = draw(_weights(logits[tokens]), self._rng)
        return int(tokens[at])

    def _apply_temperature(self, logits: Logits, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        temperature = self._sampling.temperature or 0
        if temperature < MIN_TEMPERATURE:
            return tokens[[logits[tokens].argmax()]]
        logits[tokens] = np.clip(logits[tokens] / temperature, -1e30, 1e30)  # it may be repeated
        return tokens


def _weights(logits: Logits) -> Logits:
    weights: Logits = np.exp(logits - logits.max())
    return weights
