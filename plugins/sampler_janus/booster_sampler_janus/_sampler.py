"""Adjusts the logits by Janus's rules, keeps the tokens near the best, and draws one of them.

Most steps cost only two read-only passes over the vocabulary: one finds the best token, and one
finds those that reach the cutoff.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from booster_core import BoosterError, Float, Int, Logits, Picker, Sampler, SamplerSetup, Vocabulary

from ._classes import TokenClasses
from ._scripts import alphabet_at_end

_SHIFTED_BEST_LOGIT = 20
_HEAD_TOKENS = 4096
_TAIL_TOKENS = 12  # enough for a letter, two accents and part of the next, at a byte a token
_MIN_TEMPERATURE = 1e-5  # a lower one would overflow the division, and pick the best token anyway


class Options(BaseModel):
    """Janus's `sampler_options`. The plugin's README says what each one means."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    depth: Int = Field(default=200, ge=0, le=2**20)
    scale: Float = Field(default=0.97, ge=0.1, le=1)
    hi: Float = Field(default=0.99, gt=0, le=1)
    lo: Float = Field(default=0.96, gt=0, le=1)


class JanusSampler(Sampler):
    """The Janus sampler for one model's vocabulary. Its requests share the token classes."""

    honours = frozenset({"temperature", "top_p"})

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._pieces = vocabulary.pieces
        self._end_tokens = vocabulary.end_tokens
        self._classes = TokenClasses(vocabulary)

    def start(self, setup: SamplerSetup) -> Picker:
        sampling = setup.sampling
        temperature = 1 if sampling.temperature is None else sampling.temperature
        top_p = 1 if sampling.top_p is None else sampling.top_p

        def pick(logits: Logits, output: Sequence[int]) -> int:
            kept = self.candidates(logits, output, setup.options, setup.max_tokens)
            return int(kept[_draw(logits[kept], temperature, top_p, setup.rng)])

        return pick

    def candidates(
        self, logits: Logits, output: Sequence[int], options: Options, max_tokens: int
    ) -> NDArray[np.intp]:
        """Return the tokens that reach the cutoff, and leave their adjusted values in `logits`."""
        classes = self._classes
        _make_best_positive(logits)
        boost = 1 + 0.05 * math.log1p(len(output) / max_tokens)
        for token in self._end_tokens:  # too few to repay an array operation
            logits[token] *= boost

        alphabet = alphabet_at_end(b"".join([self._pieces[t] for t in output[-_TAIL_TOKENS:]]))
        depth = min(options.depth, len(output))
        recent = np.fromiter(output[len(output) - depth :], np.intp, depth)
        penalties = classes.weights_after(alphabet)[recent] * (1 - options.scale)
        np.multiply.at(logits, recent, 1 - penalties)

        best = logits.argmax()  # a NaN, if there is one
        if not math.isfinite(logits[best]):
            raise BoosterError(
                "the model's output is not a number; its file or cache type may be unsuitable"
            )
        # Tokens in a foreign script are halved. Unless the best token is one of them, the cutoff
        # stays the same, so only the few tokens that reach it need halving.
        best_is_foreign = alphabet and classes.foreign_to[best] & alphabet
        if best_is_foreign:
            logits *= classes.script_factors_after(alphabet)
            best = logits.argmax()
        cutoff = logits[best] * (options.hi if classes.uses_hi[best] else options.lo)
        kept: NDArray[np.intp] = (logits >= cutoff).nonzero()[0]
        if alphabet and not best_is_foreign and len(kept) > 1:
            values = logits[kept] * classes.script_factors_after(alphabet)[kept]
            logits[kept] = values
            kept = kept[values >= cutoff]
        return kept


def _make_best_positive(logits: Logits) -> None:
    """Janus's ratios need a positive best logit. Shifting all logits changes no probability.

    Tokens that are still negative stay so under every factor, and never reach a cutoff.
    """
    head = logits[:_HEAD_TOKENS]
    if head[head.argmax()] > 0:  # nearly always true, which saves a pass over the vocabulary
        return
    top = float(logits[logits.argmax()])
    if -math.inf < top <= 0:
        logits += _SHIFTED_BEST_LOGIT - top


def _draw(logits: Logits, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    """Sample an index into `logits`, with temperature and top-p."""
    best = int(logits.argmax())
    if len(logits) == 1 or temperature < _MIN_TEMPERATURE:
        return best
    weights = np.exp((logits - logits[best]) / temperature, dtype=np.float64)
    cumulative = np.add.accumulate(weights)
    nucleus_weight = top_p * cumulative[-1]
    while True:
        index = int(cumulative.searchsorted((1 - rng.random()) * cumulative[-1]))
        if top_p == 1:
            return index
        # A draw is in the top-p nucleus if the likelier tokens together fall short of top-p.
        # Otherwise draw again from among those, which keeps the proportions and needs no sort.
        weights = weights * (weights > weights[index])
        cumulative = np.add.accumulate(weights)
        if cumulative[-1] < nucleus_weight or not cumulative[-1]:
            return index
