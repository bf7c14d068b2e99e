"""Mirostat (Basu et al., 2021): keeps the surprise of the text near a target, by feedback."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from booster_core import Float, Logits, Picker, Sampler, SamplerSetup, Vocabulary
from booster_core._contracts.validation import Data

from .drawing import draw
from .truncation import MIN_TEMPERATURE, best_token, top_k

_ZIPF_TOKENS = 100


class MirostatOptions(Data):
    """The paper's tau, which is the target surprise in bits, and its eta."""

    entropy: Float = Field(default=5, gt=0, le=30)
    learning_rate: Float = Field(default=0.1, gt=0, le=1)


class Mirostat2(Sampler):
    """Keeps the tokens whose surprise is at most the current limit, the paper's mu."""

    honours = frozenset({"temperature"})

    def __init__(self, vocabulary: Vocabulary) -> None:
        pass

    def start(self, setup: SamplerSetup) -> Picker:
        options: MirostatOptions = setup.options
        temperature = 1 if setup.sampling.temperature is None else setup.sampling.temperature
        limit = 2 * options.entropy

        def pick(logits: Logits, output: Sequence[int]) -> int:
            nonlocal limit
            best = best_token(logits)
            if temperature < MIN_TEMPERATURE:
                return best
            logits -= logits[best]
            logits /= temperature
            weights = np.exp(logits)
            # A long certain stretch raises the limit without end, but past 100 bits all is kept.
            kept = self._keep(logits, weights, min(max(limit, -100), 100))
            at, total = draw(weights[kept], setup.rng)
            surprise = -math.log2(float(weights[kept[at]]) / total)
            limit -= options.learning_rate * (surprise - options.entropy)
            return int(kept[at])

        return pick

    def _keep(self, logits: Logits, weights: Logits, limit: float) -> NDArray[np.intp]:
        return np.flatnonzero(weights >= min(float(weights.sum()) * 2**-limit, 1))


class Mirostat1(Mirostat2):
    """Fits Zipf's law to the likeliest tokens, and from it finds a top-k for the current limit."""

    def _keep(self, logits: Logits, weights: Logits, limit: float) -> NDArray[np.intp]:
        size = len(logits)
        head = np.sort(logits[top_k(logits, min(_ZIPF_TOKENS, size))])[::-1]
        head = head[np.isfinite(head)].astype(np.float64)
        steps = np.diff(np.log(np.arange(1, len(head) + 1)))
        exponent = float(steps @ -np.diff(head) / (steps @ steps)) if len(steps) else 0
        if exponent <= 0:  # the likeliest tokens are all equal
            return np.arange(size)
        excess = exponent - 1
        ratio = excess / (1 - size**-excess) if abs(excess) > 1e-9 else 1 / math.log(size)
        log_k = (math.log(ratio) + limit * math.log(2)) / exponent
        if log_k >= math.log(size):
            return np.arange(size)
        return top_k(logits, max(int(math.exp(log_k)), 1))
