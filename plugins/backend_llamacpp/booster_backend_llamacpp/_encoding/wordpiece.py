"""Tokenizes for BERT with the `tokenizers` library instead of llama.cpp.

llama.cpp's WordPiece strips accents by keeping one letter of each character and dropping every
mark. That leaves a third of a Korean text, and no vowels in a Hindi one.
"""

from collections.abc import Mapping
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from booster_core import Vocabulary

_UNKNOWN = "unknown token"  # no word can match this, as words have no spaces


class WordPiece:
    """BERT's original tokenizer, rebuilt from a GGUF vocabulary."""

    def __init__(self, vocabulary: Vocabulary, metadata: Mapping[str, Any]) -> None:
        special = vocabulary.control_tokens | vocabulary.added_tokens
        texts = [piece.decode(errors="replace") for piece in vocabulary.pieces]
        ids = {_spelling(text): token for token, text in enumerate(texts) if token not in special}
        ids |= {texts[token]: token for token in special}
        ids[_UNKNOWN] = int(metadata.get("tokenizer.ggml.unknown_token_id", 100))
        lowercase = bool(metadata.get("tokenizer.ggml.normalizer.lowercase", True))
        strip_accents = bool(metadata.get("tokenizer.ggml.normalizer.strip_accents", lowercase))
        self._tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
        self._tokenizer.normalizer = normalizers.BertNormalizer(
            lowercase=lowercase, strip_accents=strip_accents
        )
        self._tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self._tokenizer.add_special_tokens([texts[token] for token in special])

    def encode(self, text: str) -> list[int]:
        text.encode()  # every vocabulary raises UnicodeEncodeError for a lone surrogate
        return self._tokenizer.encode(text, add_special_tokens=False).ids


def _spelling(piece: str) -> str:
    """llama.cpp marks the pieces that start a word, and WordPiece those that continue one."""
    return piece[1:] if piece.startswith(" ") else f"##{piece}"
