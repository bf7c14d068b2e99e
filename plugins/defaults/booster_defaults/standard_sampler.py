"""The standard sampler: penalties, temperature, top-k, top-p, min-p and typical, in that order.

It makes a few passes over the vocabulary, and sorts only what may be kept.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core._contracts.backend import Logits, Vocabulary
from booster_core._contracts.request import Sampling
from booster_core._contracts.sampler import Picker, Sampler, SamplerSetup

from .drawing import COLDEST, best_token, draw, top_k

_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, repetition_window=64)
_SORT_AT_MOST = 4096

Tokens = NDArray[np.intp] | None
"""The ids that a list of weights stands for. None is the whole vocabulary."""


class StandardSampler(Sampler):
    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._size = len(vocabulary.pieces)

    def start(self, setup: SamplerSetup) -> Picker:
        sampling = setup.sampling.over(_DEFAULTS)
        penalties = _Penalties(sampling, setup.prompt, self._size)

        def pick(logits: Logits, output: Sequence[int]) -> int:
            penalties.apply(logits, output)
            best = best_token(logits)
            if (sampling.temperature or 0) < COLDEST:
                return best
            return _sample(logits, best, sampling, setup.rng)

        return pick


class _Penalties:
    """Repetition sees the last tokens, prompt included; presence and frequency see the output."""

    def __init__(self, sampling: Sampling, prompt: Sequence[int], size: int) -> None:
        self._repetition = sampling.repetition_penalty or 1
        self._window = sampling.repetition_window or 0
        self._presence = sampling.presence_penalty or 0
        self._frequency = sampling.frequency_penalty or 0
        self._prompt = prompt
        self._size = size
        self._seen = 0
        self._recent: NDArray[np.intp] | None = None
        self._costs: Logits | None = None
        self._present: set[int] = set()

    def apply(self, logits: Logits, output: Sequence[int]) -> None:
        fresh, self._seen = output[self._seen :], len(output)
        if self._repetition != 1 and self._window:
            before = self._prompt if self._recent is None else self._recent
            recent = np.concatenate([np.asarray(part, np.intp) for part in (before, fresh)])
            self._recent = recent = recent[-self._window :] if self._window > 0 else recent
            values = logits[recent]
            logits[recent] = np.where(
                values > 0, values / self._repetition, values * self._repetition
            )
        if self._presence or self._frequency:
            if self._costs is None:
                self._costs = np.zeros(self._size, np.float32)
            for token in fresh:
                self._costs[token] += self._frequency + self._presence * (
                    token not in self._present
                )
                self._present.add(token)
            logits -= self._costs


def _sample(logits: Logits, best: int, sampling: Sampling, rng: np.random.Generator) -> int:
    guess, top_p = None, sampling.top_p
    others = (sampling.top_k or 0) > 0 or sampling.min_p or sampling.typical_p not in (None, 1)
    if top_p is not None and top_p < 1 and not others:
        # Top-p alone rarely needs all weights, or any sorting. Draw from tokens among which its
        # nucleus must lie. Taking that draw only if it is in the nucleus changes no proportion.
        top, temperature = float(logits[best]), sampling.temperature or 1
        near = (logits >= top + temperature * math.log((1 - top_p) / len(logits))).nonzero()[0]
        weights = np.exp((logits[near] - top) / temperature)
        at, total = draw(weights, rng)
        guess, weight, mass = int(near[at]), float(weights[at]), top_p * total
        if total - weight < mass or weights[weights > weight].sum() < mass:
            return guess  # the tokens left out could only make the nucleus larger
    tokens, weights = _truncate(*_weigh(logits, best, sampling), sampling)
    if guess is not None and tokens is not None and guess in tokens:
        return guess
    at, _ = draw(weights, rng)
    return at if tokens is None else int(tokens[at])


def _weigh(logits: Logits, best: int, sampling: Sampling) -> tuple[Tokens, Logits]:
    """Top-k and temperature. The weights overwrite `logits`, and the best token's is 1."""
    tokens, top = None, logits[best]
    if 0 < (k := sampling.top_k or 0) < len(logits):
        tokens = top_k(logits, k)
        logits = logits[tokens]
    logits -= top
    logits *= 1 / (sampling.temperature or 1)
    return tokens, np.exp(logits, out=logits)


def _truncate(tokens: Tokens, weights: Logits, sampling: Sampling) -> tuple[Tokens, Logits]:
    """What top-p, min-p and typical keep."""

    def keep(mask: NDArray[np.bool_]) -> None:
        nonlocal tokens, weights
        kept = np.flatnonzero(mask)
        tokens, weights = kept if tokens is None else tokens[kept], weights[kept]

    if sampling.top_p is not None and sampling.top_p < 1:
        total = float(weights.sum())
        # Even all together, tokens this light weigh less than what top-p leaves out.
        keep(weights >= min((1 - sampling.top_p) * total / len(weights), 1))
        keep(weights >= _lowest_needed(weights, weights, sampling.top_p * total))
    if sampling.min_p:
        keep(weights >= sampling.min_p)
    if sampling.typical_p is not None and sampling.typical_p < 1:
        keep(weights > 0)
        shares = weights / weights.sum()
        logs = np.log(weights)
        typicality = -np.abs(logs - (shares * logs).sum())
        keep(typicality >= _lowest_needed(typicality, shares, sampling.typical_p))
    return tokens, weights


def _lowest_needed(scores: Logits, weights: Logits, mass: float) -> float:
    """Taking tokens by falling score, the score of the one at which `mass` is reached."""
    while len(scores) > _SORT_AT_MOST:
        pivot = np.median(scores[:: len(scores) // 63][:63])
        above = np.flatnonzero(scores > pivot)
        if len(above) and weights[above].sum() >= mass:
            side = above
        else:
            side = np.flatnonzero(scores < pivot)
            mass -= float(weights[scores >= pivot].sum())
            if mass <= 0 or not len(side):
                return float(pivot)
        scores, weights = scores[side], weights[side]
    order = np.argsort(scores)[::-1]
    reached = int(np.searchsorted(np.cumsum(weights[order], dtype=np.float64), mass))
    return float(scores[order[min(reached, len(order) - 1)]])
