"""Top-n-sigma keeps the tokens whose logit is within n standard deviations of the best.

The usual path is arithmetic on the whole row. Indexing with a mask would take several times as
long, unless the mask were nearly empty or nearly full.
"""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from booster_core import Adjuster, Float, LogitProcessor, LogitProcessorSetup, Logits, Vocabulary

_EXPONENT_ONE = np.uint32(1 << 23)  # the lowest bit of a float32's exponent


class TopNSigmaOptions(BaseModel):
    """The request field of top-n-sigma. 0 or less is off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    top_n_sigma: Float = Field(default=-1, le=100)


class TopNSigma(LogitProcessor):
    """Top-n-sigma for one model's vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ones = np.ones(len(vocabulary.pieces), np.float32)  # a dot product sums fastest

    def start(self, setup: LogitProcessorSetup) -> Adjuster | None:
        n: float = setup.options.top_n_sigma
        if n <= 0:
            return None

        def adjust(logits: Logits, output: Sequence[int]) -> None:
            scratch = np.empty_like(logits)
            cutoff = logits.max() - np.float32(n * self._deviation(logits, scratch))
            # The ceiling is -inf below the cutoff and inf above it. At the cutoff it is NaN, which
            # `fmin` passes over.
            ceilings = np.subtract(logits, cutoff, out=scratch)
            with np.errstate(invalid="ignore"):
                ceilings *= np.inf
            np.fmin(logits, ceilings, out=logits)

        return adjust

    def _deviation(self, logits: Logits, scratch: Logits) -> float:
        """The standard deviation of the logits that are not -inf."""
        is_allowed = logits > -np.inf
        count = int(np.count_nonzero(is_allowed))
        if count < len(logits) // 16:
            return float(logits[is_allowed].std())
        values, scale = logits, 1
        if count < len(logits):
            # Adding 1 to a float's exponent doubles it, but wraps -inf around to 0.
            np.add(logits.view(np.uint32), _EXPONENT_ONE, out=scratch.view(np.uint32))
            values, scale = scratch, 2
        mean = float(values @ self._ones) / count
        variance = float(values @ values) / count - mean**2
        if variance < mean**2 / 400:  # the subtraction has left too few digits
            return float(logits[is_allowed].std())
        return math.sqrt(variance) / scale
