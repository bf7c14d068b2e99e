"""SentencePiece BPE, which GGUF calls `llama`."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import neg

from .keys import Keys, damaged
from .merging import merge, with_cache
from .scheme import SPACE, Scheme
from .tokens import Tokens

_SPACE = SPACE.encode()


class SentencePiece(Scheme):
    default_bos, default_eos = 1, 2

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        self._prefix = _SPACE if keys.scalar("add_space_prefix", True) else b""
        self._ids = tokens.ids
        self._ranks = dict(zip(tokens.texts, map(neg, tokens.scores), strict=True))
        self._byte_tokens = [_byte_token(tokens, byte) for byte in range(256)]
        self._word_start = _word_start(tokens)
        self._encode_word = with_cache(self._merge_word)

    def encode(self, texts: Sequence[bytes]) -> Iterable[Iterable[int]]:
        return map(self._encode_text, texts)

    def _encode_text(self, text: bytes) -> Iterable[int]:
        words = self._word_start.split(self._prefix + text.replace(b" ", _SPACE))
        return chain.from_iterable(map(self._encode_word, words))

    def _merge_word(self, word: bytes) -> list[int]:
        tokens = []
        for symbol in merge(list(map(str.encode, word.decode())), self._ranks):
            if symbol in self._ids:
                tokens.append(self._ids[symbol])
            else:
                tokens += [self._byte_tokens[byte] for byte in symbol]
        return tokens


def _byte_token(tokens: Tokens, byte: int) -> int:
    name = f"<0x{byte:02X}>"
    token = tokens.ids.get(name.encode(), tokens.ids.get(bytes([byte])))
    if token is None:
        raise damaged("tokens", f"lacks {name}, so it cannot spell every text")
    return token


def _word_start(tokens: Tokens) -> re.Pattern[bytes]:
    """Matches before each space that no token joins to the byte before it.

    The merges are defined over the whole text, but none can cross such a place. So the words
    between can be merged apart, and cached.
    """
    inner_space = re.compile(rb"%s(?<=([^\0])%s)" % (_SPACE, _SPACE))
    joined = b"".join(set(inner_space.findall(b"\0".join(tokens.texts))))
    return re.compile(rb"(?=%s)(?<![\0%s])" % (_SPACE, re.escape(joined)))
