"""The standard sampler: penalties, temperature, top-k, top-p, min-p and typical, in that order.

It makes a few passes over the vocabulary, and sorts only what may be kept.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._contracts.backend import Logits, Vocabulary
from .._contracts.request import Sampling
from .._contracts.sampler import Picker, Sampler, SamplerSetup
from .._errors import BoosterError

_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, repetition_window=64)
_COLDEST = 1e-5  # below it, dividing overflows, and the result is the best token anyway
_SORT_AT_MOST = 4096
_BLOCK = 512


class StandardSampler(Sampler):
    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._size = len(vocabulary.pieces)

    def start(self, setup: SamplerSetup) -> Picker:
        sampling = setup.sampling.over(setup.suggested.over(_DEFAULTS))
        penalties = _Penalties(sampling, setup.prompt, self._size)

        def pick(logits: Logits, output: Sequence[int]) -> int:
            penalties.apply(logits, output)
            best = int(logits.argmax())
            if not np.isfinite(logits[best]):
                raise BoosterError(
                    "the model's output is not a number; its file or cache type may be unsuitable"
                )
            if (sampling.temperature or 0) < _COLDEST:
                return best
            tokens, weights = candidates(logits, best, sampling)
            at = _draw(weights, setup.rng)
            return at if tokens is None else int(tokens[at])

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


def candidates(
    logits: Logits, best: int, sampling: Sampling
) -> tuple[NDArray[np.intp] | None, Logits]:
    """The tokens that may be drawn (None for all) and their weights. It overwrites `logits`."""
    tokens: NDArray[np.intp] | None = None
    top = logits[best]
    if 0 < (top_k := sampling.top_k or 0) < len(logits):
        tokens = _top_k(logits, top_k)
        logits = logits[tokens]
    logits -= top
    logits *= np.float32(1 / (sampling.temperature or 1))
    weights = np.exp(logits, out=logits)  # the best token weighs 1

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


def _top_k(logits: Logits, k: int) -> NDArray[np.intp]:
    """Among equal logits, lower ids win."""
    # The k-th best of a sample is a floor for the k-th best of all.
    sample = logits[::16] if len(logits) >= 64 * k else logits
    tokens = np.flatnonzero(logits >= np.partition(sample, -k)[-k])
    values = logits[tokens]
    floor = np.partition(values, -k)[-k]
    return np.concatenate([tokens[values > floor], tokens[values == floor]])[:k]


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


def _draw(weights: Logits, rng: np.random.Generator) -> int:
    """An index, in proportion to its weight. A running sum is slow, so long lists go by blocks."""
    if len(weights) > 8 * _BLOCK:
        start = _BLOCK * _draw(np.add.reduceat(weights, range(0, len(weights), _BLOCK)), rng)
        return start + _draw(weights[start : start + _BLOCK], rng)
    running = np.cumsum(weights, dtype=np.float64)
    return int(np.searchsorted(running, (1 - rng.random()) * running[-1]))
