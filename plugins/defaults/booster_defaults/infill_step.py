"""The sampling step for code completion that llama.cpp calls `infill`.

A wrong suggestion costs more than a short one. So this step ends the answer as soon as the model is
unsure, and otherwise keeps only the few tokens that are likely.
"""

import numpy as np
from numpy.typing import NDArray

from booster_core import Logits, Vocabulary

_END_PREFERENCE = 3
_LEAST_PROBABILITY = 0.2
_MOST_POOLED_TOKENS = 128  # pooling compares each with each


class InfillStep:
    """Narrows down the candidates of one model."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._end_tokens = np.array(sorted(vocabulary.end_tokens), np.intp)

    def narrow(self, logits: Logits, tokens: NDArray[np.intp], weights: Logits) -> NDArray[np.intp]:
        """The candidates that stay. `logits` is the whole row, and `weights` go with `tokens`."""
        shares = weights / weights.sum()
        is_end = np.isin(tokens, self._end_tokens)
        # The more candidates there are, the less sure the model is, and the sooner an end wins.
        if _END_PREFERENCE * len(tokens) * shares[is_end].sum() > shares[~is_end].sum():
            return tokens[is_end]

        ends, end_share = tokens[is_end], float(shares[is_end].sum())
        pooled = self._pool(tokens[~is_end], shares[~is_end])
        likely = {token: share for token, share in pooled.items() if share >= _LEAST_PROBABILITY}
        if not likely:
            return self._best_end(logits, tokens)
        # Of those, keep what has at least an even share, were there one more of them.
        least = (sum(likely.values()) + end_share) / (len(likely) + 1)
        least = min(least, max(likely.values()))
        kept = [token for token, share in likely.items() if share >= least]
        return np.array([*kept, *ends], np.intp)

    def _pool(self, tokens: NDArray[np.intp], shares: Logits) -> dict[int, float]:
        """Where one token's text begins another's, the likelier token gets the share of both."""
        best = np.argsort(-shares, kind="stable")[:_MOST_POOLED_TOKENS]
        pooled = dict(zip(tokens[best].tolist(), shares[best].tolist(), strict=True))
        pieces, controls = self._vocabulary.pieces, self._vocabulary.control_tokens
        texts = {one: pieces[one] for one in pooled if pieces[one] and one not in controls}
        for short, start in texts.items():
            for long, text in texts.items():
                if short != long and text.startswith(start) and short in pooled and long in pooled:
                    winner, loser = (long, short) if pooled[long] > pooled[short] else (short, long)
                    pooled[winner] += pooled.pop(loser)
        return pooled

    def _best_end(self, logits: Logits, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
        """The likeliest end token, or else the candidates, where a constraint allows no end."""
        allowed = self._end_tokens[logits[self._end_tokens] > -np.inf]
        return allowed[[logits[allowed].argmax()]] if len(allowed) else tokens
