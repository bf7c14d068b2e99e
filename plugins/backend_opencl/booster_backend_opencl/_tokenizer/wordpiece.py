"""BERT's WordPiece, which GGUF calls `bert`.

It follows the original and not llama.cpp, whose way to strip accents loses letters of Korean and
Hindi.
"""

from collections.abc import Sequence

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from .keys import Keys, damaged
from .pipeline import Pipeline
from .scheme import SPACE, Scheme
from .tokens import Tokens

_DEFAULT_UNKNOWN = 100


class WordPiece(Scheme):
    default_bos = 101

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        unknown = keys.token("unknown_token_id", len(tokens.texts), _DEFAULT_UNKNOWN)
        if unknown is None:
            raise damaged("unknown_token_id", "is missing")
        ids = {_respell(text.decode()): token for text, token in tokens.ids.items()}
        unknown_text = _respell(tokens.texts[unknown].decode())
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token=unknown_text))
        lowercase = keys.scalar("normalizer.lowercase", True)
        tokenizer.normalizer = normalizers.BertNormalizer(
            lowercase=lowercase, strip_accents=keys.scalar("normalizer.strip_accents", lowercase)
        )
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self._pipeline = Pipeline(tokenizer, safe_cut=r"[ \n,.，。]")

    def encode(self, texts: Sequence[bytes]) -> list[list[int]]:
        return self._pipeline.encode(texts)


def _respell(text: str) -> str:
    """GGUF marks the tokens that start a word, and the library those that continue one."""
    return text[1:] if text.startswith(SPACE) else f"##{text}"
