"""Chunked prefill: how many prompt tokens go into a step, and which prompts get them."""

from collections.abc import Sequence

# While sequences are decoding, a step should take about this long, so that they keep streaming.
TARGET_STEP_S = 0.25
# Smaller chunks waste a pass over the weights, and CPUs run attention for them at half the speed.
_MIN_CHUNK_TOKENS = 64


class PrefillBudget:
    """Sizes prefill chunks by the measured time of a prompt token."""

    def __init__(self, batch_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        self.token_s = 0.0  # a moving average

    def tokens(self, decode_tokens: int, *, repeatable: bool) -> int:
        """How many prompt tokens go into a step beside that many decode tokens."""
        if not decode_tokens:
            wanted = self._batch_tokens
        elif repeatable or not self.token_s:
            wanted = max(self._batch_tokens // 4, 1)
        else:
            wanted = max(int(TARGET_STEP_S / self.token_s) - decode_tokens, _MIN_CHUNK_TOKENS)
        return min(wanted, self._batch_tokens - decode_tokens)

    def record(self, tokens: int, took_s: float) -> None:
        if tokens >= _MIN_CHUNK_TOKENS:
            token_s = took_s / tokens
            self.token_s = (token_s + (self.token_s or token_s)) / 2


def split_budget(budget: int, wanted: Sequence[int]) -> list[int]:
    """The oldest prompt, which comes first, gets at least half. The rest goes to the shortest.

    So neither a long prompt nor a flood of short ones can hold up the others.
    """
    if len(wanted) == 1 and 2 * _MIN_CHUNK_TOKENS <= budget < wanted[0]:
        budget = min(budget, wanted[0] - _MIN_CHUNK_TOKENS)  # so that the last chunk is not tiny
    chunks = [0] * len(wanted)
    chunks[0] = min(wanted[0], (budget + 1) // 2)
    budget -= chunks[0]
    for at in sorted(range(len(wanted)), key=lambda at: wanted[at]):
        more = min(wanted[at] - chunks[at], budget)
        chunks[at] += more
        budget -= more
    return chunks
