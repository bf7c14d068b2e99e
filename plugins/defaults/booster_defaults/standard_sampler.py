"""The standard sampler: penalties, temperature, top-k, top-p, min-p and typical, in that order.

It makes a few passes over the vocabulary, and sorts only the tokens that may be kept. A weight is
a probability that is not normalized: the best token's weight is 1. Where a backend hands over
only a row's highest logits, `shortlists.py` draws from those.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import (
    BoosterError,
    Logits,
    Picker,
    Sampler,
    SamplerSetup,
    Sampling,
    Shortlist,
    Vocabulary,
)
from booster_core._contracts.sampler import Bias, ShortlistPicker

from .drawing import draw
from .penalties import Penalties
from .shortlists import draw_from_head, greedy, lowered_head, settle, top_k_head, whole_head

MIN_TEMPERATURE = 1e-5  # below this dividing overflows, and the best token wins anyway
_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, repetition_window=64)
_SORT_AT_MOST = 4096

Tokens = NDArray[np.intp] | None
"""The ids that a list of weights stands for. None is the whole vocabulary."""


class StandardSampler(Sampler):
    """The default sampler, which honours every sampling setting."""

    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._blank_row = np.full(len(vocabulary.pieces), np.nan, np.float32)

    def start(self, setup: SamplerSetup) -> Picker:
        return _StandardPicker(setup, self._blank_row)


class _StandardPicker(ShortlistPicker):
    """Picks the tokens of one answer, from whole rows or from shortlists."""

    def __init__(self, setup: SamplerSetup, blank_row: Logits) -> None:
        self._sampling = sampling = setup.sampling.over(_DEFAULTS)
        self._rng, self._blank_row = setup.rng, blank_row
        self._penalties = Penalties(sampling, setup.prompt)
        self._is_greedy = (sampling.temperature or 0) < MIN_TEMPERATURE
        self._top_k = sampling.top_k if 0 < (sampling.top_k or 0) < len(blank_row) else None
        # A token whose logit is raised may come from anywhere in the vocabulary. Typical sampling
        # needs every weight. And a seed must give one answer, however the logits arrive.
        highest_bias = max((sampling.logit_bias or {}).values(), default=0)
        only_lowers = self._penalties.only_lower and highest_bias <= 0
        if only_lowers and self._is_greedy:
            self.shortlist_temperature = 1.0
        elif only_lowers and sampling.typical_p in (None, 1) and sampling.seed is None:
            self.shortlist_temperature = sampling.temperature

    def __call__(self, logits: Logits, output: Sequence[int]) -> int:
        self._penalties.apply(logits, output)
        best = best_token(logits)
        return best if self._is_greedy else _sample(logits, best, self._sampling, self._rng)

    def pick_from(
        self, shortlist: Shortlist, bias: Bias, output: Sequence[int], whole: Callable[[], Logits]
    ) -> int:
        tokens, logits = shortlist.tokens, shortlist.logits
        floor, num_ranked = -math.inf, len(tokens)
        is_lowered = self._penalties.are_on or len(bias.tokens)
        if is_lowered:
            floor = float(logits[logits.argmin()])
            logits = self._lowered_logits(shortlist, bias, output)
            num_ranked = int(np.count_nonzero(logits >= floor))  # others may trail unlisted tokens
        num_needed = 1 if self._is_greedy else self._top_k or 1
        if num_ranked < num_needed or not math.isfinite(logits[logits.argmax()]):
            return self(whole(), output)
        if self._is_greedy:
            return greedy(tokens, logits)

        if self._top_k:
            head = top_k_head(tokens, logits, self._top_k, shortlist.temperature)
        elif is_lowered:
            num_lowered = len(bias.tokens) + self._penalties.most_tokens
            head = lowered_head(shortlist, logits, floor, num_lowered, len(self._blank_row))
        else:
            head = whole_head(shortlist)
        token, is_accepted = draw_from_head(head, self._sampling, self._rng)
        if token is not None and is_accepted:
            return token
        logits = whole()
        self._penalties.apply(logits, output)
        token = settle(head, token, logits, self._sampling, self._rng)
        if token is None:
            return _sample(logits, best_token(logits), self._sampling, self._rng)
        return token

    def _lowered_logits(self, shortlist: Shortlist, bias: Bias, output: Sequence[int]) -> Logits:
        """Apply the bias and the penalties, which find logits by id, in a row that is else NaN."""
        row, tokens = self._blank_row, shortlist.tokens.astype(np.intp)
        row[tokens] = shortlist.logits
        bias.apply(row)
        self._penalties.apply(row, output)
        logits = row[tokens]
        row[tokens] = np.nan
        return logits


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
