"""The standard sampler: penalties, temperature, top-k, top-p, min-p and typical, in that order.

It makes a few passes over the vocabulary, and sorts only the tokens that may be kept. A weight is
a probability that is not normalized: the best token's weight is 1. Where a backend hands over
only a row's highest logits, `shortlists.py` draws from those. A request that gives another order
is served by `chain.py`.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from booster_core import (
    Logits,
    Picker,
    Sampler,
    SamplerSetup,
    Sampling,
    Shortlist,
    Vocabulary,
)
from booster_core._contracts.sampler import Bias, ShortlistPicker

from .chain import ChainPicker
from .drawing import draw
from .penalties import Penalties
from .shortlists import draw_from_head, greedy, lowered_head, settle, top_k_head, whole_head
from .truncation import MIN_TEMPERATURE, Tokens, best_token, top_k, truncate

_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, repetition_window=64)


class StandardSampler(Sampler):
    """The default sampler, which honours every sampling setting."""

    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._blank_row = np.full(len(vocabulary.pieces), np.nan, np.float32)

    def start(self, setup: SamplerSetup) -> Picker:
        if setup.options and setup.options.chain is not None:
            return ChainPicker(setup, setup.sampling.over(_DEFAULTS), self._vocabulary)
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
    tokens, weights = truncate(*_weigh(logits, best, sampling), sampling)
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
