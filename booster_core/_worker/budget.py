"""Divides a step's tokens among prompts."""

from collections.abc import Sequence

# While answers are streaming, a step takes about this long, so that they keep moving.
PAUSE_S = 0.25
# Smaller chunks waste a pass over the weights, and CPUs attend for them at half the speed.
_LEAST_TOKENS = 64


class PromptBudget:
    def __init__(self, batch_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        self._untimed = max(batch_tokens // 4, 1)
        self._token_s = 0.0

    def tokens(self, streams: int, *, repeatable: bool) -> int:
        """How many prompt tokens go into a step beside that many streams."""
        wanted = self._batch_tokens
        if streams and (repeatable or not self._token_s):
            wanted = self._untimed
        elif streams:
            wanted = max(int(PAUSE_S / self._token_s) - streams, _LEAST_TOKENS)
        return min(wanted, self._batch_tokens - streams)

    def record(self, tokens: int, took_s: float) -> None:
        if tokens >= _LEAST_TOKENS:
            self._token_s = (took_s / tokens + (self._token_s or took_s / tokens)) / 2


def divide(budget: int, gaps: Sequence[int]) -> list[int]:
    """The oldest prompt is sure of half, and short ones get the rest first.

    So neither a long prompt nor a flood of short ones can hold up the others.
    """
    shares = [0] * len(gaps)
    if len(gaps) == 1 and 2 * _LEAST_TOKENS <= budget < gaps[0]:
        budget = min(budget, gaps[0] - _LEAST_TOKENS)  # so that the last is no small one
    shares[0] = min(gaps[0], (budget + 1) // 2)
    budget -= shares[0]
    for at in sorted(range(len(gaps)), key=gaps.__getitem__):
        more = min(gaps[at] - shares[at], budget)
        shares[at] += more
        budget -= more
    return shares
