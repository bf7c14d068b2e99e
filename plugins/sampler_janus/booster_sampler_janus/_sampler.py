"""The steps of Janus. Most tokens cost two passes over the vocabulary, which only read it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, Logits, Picker, Sampler, SamplerSetup, Vocabulary

from ._classes import Classes
from ._draw import draw
from ._options import Options
from ._scripts import alphabet_at_end

_USUAL_BEST = 20
_HEAD_TOKENS = 4096
_TAIL_TOKENS = 12  # enough for a letter, two accents and part of the next, at a byte a token


class JanusSampler(Sampler):
    honours = frozenset({"temperature", "top_p"})

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._pieces = vocabulary.pieces
        self._ends = vocabulary.end_tokens
        self._classes = Classes(vocabulary)

    def start(self, setup: SamplerSetup) -> Picker:
        sampling = setup.sampling
        temperature = 1 if sampling.temperature is None else sampling.temperature
        top_p = 1 if sampling.top_p is None else sampling.top_p

        def pick(logits: Logits, output: Sequence[int]) -> int:
            kept = self.keep(logits, output, setup.options, setup.max_tokens)
            return int(kept[draw(logits[kept], temperature, top_p, setup.rng)])

        return pick

    def keep(
        self, logits: Logits, output: Sequence[int], options: Options, max_tokens: int
    ) -> NDArray[np.intp]:
        """The tokens that reach the cutoff. `logits` is left with their adjusted values."""
        classes = self._classes
        _make_best_positive(logits)
        boost = 1 + 0.05 * math.log1p(len(output) / max_tokens)
        for token in self._ends:  # too few to repay an array operation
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
        # Halving only lowers, so unless it hits the best token it can wait for the few kept.
        halve_now = alphabet and classes.breaks[best] & alphabet
        if halve_now:
            logits *= classes.halves_after(alphabet)
            best = logits.argmax()
        floor = logits[best] * (options.hi if classes.strict[best] else options.lo)
        kept: NDArray[np.intp] = (logits >= floor).nonzero()[0]
        if alphabet and not halve_now and len(kept) > 1:
            logits[kept] = values = logits[kept] * classes.halves_after(alphabet)[kept]
            kept = kept[values >= floor]
        return kept


def _make_best_positive(logits: Logits) -> None:
    """Janus works by ratios, which need that. A shift changes none of the model's probabilities.

    Tokens that are still negative stay so under every factor, and never reach a cutoff.
    """
    head = logits[:_HEAD_TOKENS]
    if head[head.argmax()] > 0:  # nearly always, which saves a pass
        return
    top = float(logits[logits.argmax()])
    if -math.inf < top <= 0:
        logits += _USUAL_BEST - top
