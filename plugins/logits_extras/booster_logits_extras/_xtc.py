"""XTC ("exclude top choices") now and then rules out all the likely tokens but the least likely."""

import math
from collections.abc import Sequence

import numpy as np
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
                self._exclude_top_choices(logits, options.xtc_threshold)

        return adjust

    def _exclude_top_choices(self, logits: Logits, threshold: float) -> None:
        # A token's probability is at most its ratio to the best token's. Often that rules out all
        # but the best, and saves the softmax.
        best = logits.max()
        near = (logits >= best + math.log(threshold)).nonzero()[0]
        if len(near) < 2:
            return
        # The usual shift by the best logit is needed only where float32 would overflow or vanish.
        weights = np.exp(logits if abs(best) < _MAX_SAFE_LOGIT else logits - best)
        top_choices = near[weights[near] >= threshold * float(weights @ self._ones)]
        if len(top_choices) > 1:
            logits[np.delete(top_choices, logits[top_choices].argmin())] = -np.inf
