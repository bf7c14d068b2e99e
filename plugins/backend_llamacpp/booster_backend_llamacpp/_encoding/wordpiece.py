"""BERT's own tokenizer.

llama.cpp's strips accents by keeping one letter of each character and dropping every mark. That
leaves a third of a Korean text, and no vowels in a Hindi one.
"""

import re
import string
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from booster_core import Vocabulary

_LONGEST_WORD = 100
_CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
    "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)


class WordPiece:
    def __init__(self, vocabulary: Vocabulary, metadata: Mapping[str, Any]) -> None:
        self._lowers = metadata.get("tokenizer.ggml.normalizer.lowercase", True)
        self._strips = metadata.get("tokenizer.ggml.normalizer.strip_accents", self._lowers)
        texts = [piece.decode(errors="replace") for piece in vocabulary.pieces]
        self._ids = {text: token for token, text in enumerate(texts)}  # words begin with a space
        self._unknown = int(metadata.get("tokenizer.ggml.unknown_token_id", 100))
        markers = {texts[token] for token in vocabulary.control_tokens | vocabulary.added_tokens}
        patterns = map(re.escape, sorted(filter(None, markers), key=len, reverse=True))
        self._marker = re.compile(f"({'|'.join(patterns) or '(?!)'})")
        self._plain = lru_cache(1 << 16)(self._normalize)

    def encode(self, text: str) -> list[int]:
        text.encode()  # raises for half a character, as every vocabulary does
        tokens = []
        for at, part in enumerate(self._marker.split(text)):
            if at % 2:
                tokens.append(self._ids[part])
                continue
            for word in "".join(map(self._plain, part)).split():
                tokens += self._split(word)
        return tokens

    def _normalize(self, character: str) -> str:
        """With spaces around what makes a word by itself."""
        if character in "\t\n\r":
            return " "
        if character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Co"):
            return ""
        text = character
        if self._strips:
            parts = unicodedata.normalize("NFD", text)
            text = "".join(part for part in parts if unicodedata.category(part) != "Mn")
        text = text.lower() if self._lowers else text
        return "".join(f" {part} " if _stands_alone(part) else part for part in text)

    def _split(self, word: str) -> list[int]:
        """The longest piece first. A word that cannot be spelt is unknown as a whole."""
        if len(word) > _LONGEST_WORD:
            return [self._unknown]
        tokens, rest = [], f" {word}"
        while rest:
            end = next((n for n in range(len(rest), 0, -1) if rest[:n] in self._ids), 0)
            if not end:
                return [self._unknown]
            tokens.append(self._ids[rest[:end]])
            rest = rest[end:]
        return tokens


def _stands_alone(character: str) -> bool:
    is_punctuation = character in string.punctuation or unicodedata.category(character)[0] == "P"
    return is_punctuation or bool(_CHINESE.match(character))
