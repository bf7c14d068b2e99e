"""SentencePiece's Unigram, which GGUF calls `t5`, as XLM-RoBERTa's tokenizer.json applies it."""

from collections.abc import Sequence

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from .keys import Keys, damaged, unsupported
from .pipeline import Pipeline
from .scheme import SPACE, Scheme
from .tokens import NORMAL, Tokens

_CHARSMAP = "precompiled_charsmap"
_DEFAULT_UNKNOWN = 2


class Unigram(Scheme):
    default_eos = 1
    wants_bos = False

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        if not keys.scalar("add_space_prefix", False):
            raise unsupported("a Unigram without a space before each word", "add_space_prefix")
        unknown = keys.token("unknown_token_id", len(tokens.texts), _DEFAULT_UNKNOWN)
        if unknown is None:
            raise damaged("unknown_token_id", "is missing")
        # No word holds a space, so one in its place keeps a token out of reach. Otherwise the
        # normalizer could make a control token out of look-alikes, such as full-width brackets.
        scored = [
            (text.decode(), score) if kind == NORMAL else (" ", 0.0)
            for text, score, kind in zip(tokens.texts, tokens.scores, tokens.types, strict=True)
        ]
        tokenizer = Tokenizer(models.Unigram(scored, unknown, byte_fallback=False))
        if _CHARSMAP in keys:
            tokenizer.normalizer = _read_normalizer(keys)
        steps: list[pre_tokenizers.PreTokenizer] = [pre_tokenizers.Metaspace(SPACE)]
        if keys.scalar("remove_extra_whitespaces", False):
            steps.insert(0, pre_tokenizers.WhitespaceSplit())
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        self._pipeline = Pipeline(tokenizer, safe_cut=r"\w(?= \w)")

    def encode(self, texts: Sequence[bytes]) -> list[list[int]]:
        return self._pipeline.encode(texts)


def _read_normalizer(keys: Keys) -> normalizers.Normalizer:
    """The map is the size of a trie, that trie, and the texts that it points to."""
    charsmap = keys.blob(_CHARSMAP)
    trie_bytes = int.from_bytes(charsmap[:4], "little")
    if not 0 < trie_bytes < len(charsmap) - 4:
        raise damaged(_CHARSMAP, "is truncated")
    try:
        return normalizers.Precompiled(charsmap)
    except Exception:  # the library has no error class of its own
        raise damaged(_CHARSMAP, "is not a SentencePiece normalizer") from None
