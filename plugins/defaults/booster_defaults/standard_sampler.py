"""The standard sampler: penalties, temperature, top-k, top-p, min-p and typical, in that order.

It makes a few passes over the vocabulary, and sorts only the tokens that may be kept. A weight is
a probability that is not normalized: the best token's weight is 1.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, Logits, Picker, Sampler, SamplerSetup, Sampling, Vocabulary

MIN_TEMPERATURE = 1e-5  # below this dividing overflows, and the best token wins anyway
_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, repetition_window=64)
_SORT_AT_MOST = 4096
_DRAW_BLOCK = 256

Tokens = NDArray[np.intp] | None
"""The ids that a list of weights stands for. None is the whole vocabulary."""


class StandardSampler(Sampler):
    """The default sampler, which honours every sampling setting."""

    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary_size = len(vocabulary.pieces)

    def start(self, setup: SamplerSetup) -> Picker:
        sampling = setup.sampling.over(_DEFAULTS)
        penalties = _Penalties(sampling, setup.prompt, self._vocabulary_size)

        def pick(logits: Logits, output: Sequence[int]) -> int:
            penalties.apply(logits, output)
            best = best_token(logits)
            if (sampling.temperature or 0) < MIN_TEMPERATURE:
                return best
            return _sample(logits, best, sampling, setup.rng)

        return pick


class _Penalties:
    """Repetition sees the last tokens, prompt included; presence and frequency see the output."""

    def __init__(self, sampling: Sampling, prompt: Sequence[int], vocabulary_size: int) -> None:
        self._repetition = sampling.repetition_penalty or 1
        self._window = sampling.repetition_window or 0
        self._presence = sampling.presence_penalty or 0
        self._frequency = sampling.frequency_penalty or 0
        self._num_seen = 0
        self._recent: Sequence[int] | NDArray[np.intp] = prompt
        self._counts_output = bool(self._presence or self._frequency)
        self._subtracted = np.zeros(vocabulary_size if self._counts_output else 0, np.float32)
        self._present: set[int] = set()

    def apply(self, logits: Logits, output: Sequence[int]) -> None:
        fresh = output[self._num_seen :]
        self._num_seen = len(output)
        if self._repetition != 1 and self._window:
            recent = np.concatenate([np.asarray(part, np.intp) for part in (self._recent, fresh)])
            self._recent = recent = recent[-self._window :] if self._window > 0 else recent
            values = logits[recent]
            logits[recent] = np.where(
                values > 0, values / self._repetition, values * self._repetition
            )
        if self._counts_output:
            for token in fresh:
                presence = 0 if token in self._present else self._presence
                self._subtracted[token] += self._frequency + presence
                self._present.add(token)
            logits -= self._subtracted


def _sample(logits: Logits, best: int, sampling: Sampling, rng: np.random.Generator) -> int:
    candidate = None
    top_p = sampling.top_p
    cuts_more = (sampling.top_k or 0) > 0 or sampling.min_p or sampling.typical_p not in (None, 1)
    if top_p is not None and top_p < 1 and not cuts_more:
        # Top-p alone rarely needs all weights, or any sorting. So use rejection sampling: draw from
        # a superset of the nucleus, and accept the draw if it is in the nucleus.
        top, temperature = float(logits[best]), sampling.temperature or 1
        near = (logits >= top + temperature * math.log((1 - top_p) / len(logits))).nonzero()[0]
        weights = np.exp((logits[near] - top) / temperature)
        at, total = draw(weights, rng)
        candidate, weight = int(near[at]), float(weights[at])
        mass = top_p * total
        if total - weight < mass or weights[weights > weight].sum() < mass:
            return candidate  # the tokens left out could only make the nucleus larger
    tokens, weights = _truncate(*_weigh(logits, best, sampling), sampling)
    if candidate is not None and tokens is not None and candidate in tokens:
        return candidate
    at, _ = draw(weights, rng)
    return at if tokens is None else int(tokens[at])


def _weigh(logits: Logits, best: int, sampling: Sampling) -> tuple[Tokens, Logits]:
    """Apply top-k and temperature. The weights overwrite `logits`."""
    tokens, top = None, logits[best]
    if sampling.top_k and 0 < sampling.top_k < len(logits):
        tokens = top_k(logits, sampling.top_k)
        logits = logits[tokens]
    logits -= top
    logits *= 1 / (sampling.temperature or 1)
    return tokens, np.exp(logits, out=logits)


def _truncate(tokens: Tokens, weights: Logits, sampling: Sampling) -> tuple[Tokens, Logits]:
    """The tokens that top-p, min-p and typical sampling keep, with their weights."""

    def keep(mask: NDArray[np.bool_]) -> None:
        nonlocal tokens, weights
        kept = np.flatnonzero(mask)
        tokens = kept if tokens is None else tokens[kept]
        weights = weights[kept]

    if sampling.top_p is not None and sampling.top_p < 1:
        total = float(weights.sum())
        # Even all together, tokens this light weigh less than what top-p leaves out.
        keep(weights >= min((1 - sampling.top_p) * total / len(weights), 1))
        keep(weights >= _cutoff(weights, weights, sampling.top_p * total))
    if sampling.min_p:
        keep(weights >= sampling.min_p)
    if sampling.typical_p is not None and sampling.typical_p < 1:
        keep(weights > 0)
        shares = weights / weights.sum()
        logs = np.log(weights)
        typicality = -np.abs(logs - (shares * logs).sum())
        keep(typicality >= _cutoff(typicality, shares, sampling.typical_p))
    return tokens, weights


def _cutoff(scores: Logits, weights: Logits, mass: float) -> float:
    """The score at which the weights, taken by falling score, add up to `mass`."""
    # Quickselect narrows the tokens down until they are few enough to sort.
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


def best_token(logits: Logits) -> int:
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        raise BoosterError(
            "the model's output is not a number; its file or cache type may be unsuitable"
        )
    return best


def top_k(logits: Logits, k: int) -> NDArray[np.intp]:
    """The ids of the k best tokens. Among equal logits, lower ids win."""
    # The k-th best of a sample is a floor for the k-th best of all.
    sample = logits[::16] if len(logits) >= 64 * k else logits
    tokens = np.flatnonzero(logits >= np.partition(sample, -k)[-k])
    values = logits[tokens]
    floor = np.partition(values, -k)[-k]
    return np.concatenate([tokens[values > floor], tokens[values == floor]])[:k]


def draw(weights: Logits, rng: np.random.Generator) -> tuple[int, float]:
    """A random index, in proportion to its weight, and the total weight."""
    if len(weights) > 16 * _DRAW_BLOCK:  # a cumulative sum is slow, so first choose a block
        block, total = draw(np.add.reduceat(weights, np.arange(0, len(weights), _DRAW_BLOCK)), rng)
        start = block * _DRAW_BLOCK
        return start + draw(weights[start : start + _DRAW_BLOCK], rng)[0], total
    cumulative = np.add.accumulate(weights, dtype=np.float64)
    total = float(cumulative[-1])
    return int(cumulative.searchsorted((1 - rng.random()) * total)), total
