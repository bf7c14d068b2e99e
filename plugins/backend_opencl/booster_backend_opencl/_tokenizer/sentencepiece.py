"""SentencePiece BPE, which GGUF calls `llama`.

This is written in Python because the `tokenizers` library gives each pair a rank of its own,
whereas pairs of equal score must merge from left to right.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import chain, pairwise
from operator import neg

from .base import SPACE, TokenizerKeys, TokenizerModel, Tokens

_SPACE = SPACE.encode()
_CACHED_WORDS = 1 << 15
_MAX_CACHED_WORD_BYTES = 48  # leaving out long words bounds the cache's memory


class SentencePiece(TokenizerModel):
    """Merges the characters of each word by the scores of tokens, and falls back to bytes."""

    default_bos, default_eos = 1, 2

    def __init__(self, keys: TokenizerKeys, tokens: Tokens) -> None:
        self._prefix = _SPACE if keys.scalar("add_space_prefix", True) else b""
        self._ids = tokens.ids
        self._ranks = dict(zip(tokens.texts, map(neg, tokens.scores), strict=True))
        self._byte_tokens = tokens.byte_tokens(allows_plain=True)
        self._word_start = _word_start(tokens)
        self._merge_cached = lru_cache(_CACHED_WORDS)(self._merge_word)

    def encode(self, texts: Sequence[bytes]) -> Iterable[Iterable[int]]:
        return map(self._encode_text, texts)

    def _encode_text(self, text: bytes) -> Iterable[int]:
        words = self._word_start.split(self._prefix + text.replace(b" ", _SPACE))
        return chain.from_iterable(map(self._encode_word, words))

    def _encode_word(self, word: bytes) -> list[int]:
        is_short = len(word) <= _MAX_CACHED_WORD_BYTES
        return self._merge_cached(word) if is_short else self._merge_word(word)

    def _merge_word(self, word: bytes) -> list[int]:
        tokens = []
        for symbol in _merge(list(map(str.encode, word.decode())), self._ranks):
            if symbol in self._ids:
                tokens.append(self._ids[symbol])
            else:
                tokens += [self._byte_tokens[byte] for byte in symbol]
        return tokens


def _word_start(tokens: Tokens) -> re.Pattern[bytes]:
    """Matches before each space that no token joins to the byte before it.

    The merges are defined over the whole text, but none can cross such a place. So the words
    between can be merged separately, and cached.
    """
    inner_space = re.compile(rb"%s(?<=([^\0])%s)" % (_SPACE, _SPACE))
    joined = b"".join(set(inner_space.findall(b"\0".join(tokens.texts))))
    return re.compile(rb"(?=%s)(?<![\0%s])" % (_SPACE, re.escape(joined)))


def _merge(symbols: list[bytes], ranks: Mapping[bytes, float]) -> list[bytes]:
    """Merge adjacent symbols until no pair has a rank. The lowest goes first, then the leftmost."""
    rank_of = ranks.get
    # The symbols form a linked list. The empty one ends it on both sides, as index -1 is the last.
    parts = [*symbols, b""]
    before, after = list(range(-1, len(parts))), list(range(1, len(parts) + 1))
    pair_ranks = [rank_of(left + right) for left, right in pairwise(symbols)]
    queue = [(rank, i) for i, rank in enumerate(pair_ranks) if rank is not None]
    pair_ranks.append(None)
    heapify(queue)
    while queue:
        queued, i = heappop(queue)
        if pair_ranks[i] != queued:  # stale: one of the pair has been merged since
            continue
        gone = after[i]
        joined = parts[i] = parts[i] + parts[gone]
        parts[gone], pair_ranks[gone] = b"", None
        left, right = before[i], after[gone]
        after[i], before[right] = right, i
        rank = pair_ranks[i] = rank_of(joined + parts[right]) if parts[right] else None
        if rank is not None:
            heappush(queue, (rank, i))
        if parts[left]:
            rank = pair_ranks[left] = rank_of(parts[left] + joined)
            if rank is not None:
                heappush(queue, (rank, left))
    return [part for part in parts if part]
