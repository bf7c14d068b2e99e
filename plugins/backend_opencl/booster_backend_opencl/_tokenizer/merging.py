"""SentencePiece's pair merging.

The `tokenizers` library cannot do this: it gives each pair a rank of its own, whereas pairs of
equal score must merge from left to right.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import pairwise

_CACHED_WORDS = 1 << 15
_CACHED_WORD_BYTES = 48

EncodeWord = Callable[[bytes], Sequence[int]]


def merge(symbols: list[bytes], ranks: Mapping[bytes, float]) -> list[bytes]:
    """Join neighbours until no pair has a rank: the lowest first, and of equals the leftmost."""
    rank_of = ranks.get
    # The empty symbol closes the chain at both ends, as index -1 is also the last.
    parts = [*symbols, b""]
    before, after = list(range(-1, len(parts))), list(range(1, len(parts) + 1))
    current = [rank_of(left + right) for left, right in pairwise(symbols)]
    queue = [(rank, at) for at, rank in enumerate(current) if rank is not None]
    current.append(None)
    heapify(queue)
    while queue:
        queued, at = heappop(queue)
        if current[at] != queued:  # one of its halves has since been merged with something else
            continue
        gone = after[at]
        joined = parts[at] = parts[at] + parts[gone]
        parts[gone], current[gone] = b"", None
        left, right = before[at], after[gone]
        after[at], before[right] = right, at
        rank = current[at] = rank_of(joined + parts[right]) if parts[right] else None
        if rank is not None:
            heappush(queue, (rank, at))
        if parts[left]:
            rank = current[left] = rank_of(parts[left] + joined)
            if rank is not None:
                heappush(queue, (rank, left))
    return list(filter(None, parts))


def with_cache(encode_word: EncodeWord) -> EncodeWord:
    """Remember recent words. Leaving out long ones bounds the memory as well as the count."""
    cached = lru_cache(_CACHED_WORDS)(encode_word)
    return lambda word: cached(word) if len(word) <= _CACHED_WORD_BYTES else encode_word(word)
