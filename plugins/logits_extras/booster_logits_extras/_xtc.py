"""XTC ("exclude top choices") now and then rules out all the likely tokens but the least likely."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from booster_core import (
    Adjuster,
    Float,
    InvalidRequest,
    LogitProcessor,
    LogitProcessorSetup,
    Logits,
    Vocabulary,
)

_MAX_THRESHOLD = 0.5  # no two tokens can both be likelier than this
_MAX_SAFE_LOGIT = 50
_MAX_TAIL_WEIGHT = 0.05


class XtcOptions(BaseModel):
    """XTC's request fields. The plugin's README says what each one means."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    xtc_probability: Float = Field(default=0, ge=0, le=1)
    xtc_threshold: Float = Field(default=0.1, ge=0, le=1)


class Xtc(LogitProcessor):
    """XTC for one model's vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ones = np.ones(len(vocabulary.pieces), np.float32)  # a dot product sums fastest

    def start(self, setup: LogitProcessorSetup) -> Adjuster | None:
        options: XtcOptions = setup.options
        if not options.xtc_probability or options.xtc_threshold > _MAX_THRESHOLD:
            return None
        if not options.xtc_threshold:
            field = "sampling.processor_options.xtc_threshold"
            problem = "0 would leave only the model's least likely token; try 0.1"
            raise InvalidRequest(f"{field}: {problem}", field)

        def adjust(logits: Logits, output: Sequence[int]) -> None:
            if setup.rng.random() < options.xtc_probability:
                likely = self._likely_tokens(logits, options.xtc_threshold)
                if len(likely) > 1:
                    logits[np.delete(likely, logits[likely].argmin())] = -np.inf

        return adjust

    def _likely_tokens(self, logits: Logits, threshold: float) -> NDArray[np.intp]:
        """The tokens whose probability reaches `threshold`.

        A weight is a probability that is not normalized: the best token's weight is 1.
        """
        best = logits.max()
        # The head of the row nearly always settles it, which saves the softmax of the long tail.
        floor = best + math.log(min(_MAX_TAIL_WEIGHT / len(logits), threshold))
        sample = logits[::127]
        head_is_small = np.count_nonzero(sample >= floor) < len(sample) / 12
        if head_is_small:
            head = np.flatnonzero(logits >= floor)
            weights = np.exp(logits[head] - best)
            total = float(weights.sum())
            is_likely: NDArray[np.bool_] = weights >= threshold * total
            if (weights[is_likely] >= threshold * (total + _MAX_TAIL_WEIGHT)).all():
                return head[is_likely]
        # The shift by the best logit is needed only where float32 would overflow or vanish.
        weights = np.exp(logits if abs(best) < _MAX_SAFE_LOGIT else logits - best)
        return np.flatnonzero(weights >= threshold * float(weights @ self._ones))
