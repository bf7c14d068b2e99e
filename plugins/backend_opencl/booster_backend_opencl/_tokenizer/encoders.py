"""The tokenizer models of embedders and rerankers, and the special tokens around their inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from booster_core import Passage, Vocabulary

from .base import NORMAL, SPACE, TokenizerKeys, Tokens, damaged, unsupported
from .chunking import LibraryModel

_CHARSMAP = "precompiled_charsmap"
_SEPARATOR = "seperator_token_id"  # GGUF's spelling
_BERT_SEPARATOR = 102


class WordPiece(LibraryModel):
    """BERT's WordPiece, which GGUF calls `bert`. It follows the original and not llama.cpp, whose
    way of stripping accents loses letters of Korean and Hindi."""

    default_bos = 101

    def __init__(self, keys: TokenizerKeys, tokens: Tokens) -> None:
        unknown = _unknown_token(keys, tokens, default=100)
        ids = {_respell(text.decode()): token for text, token in tokens.ids.items()}
        unknown_text = _respell(tokens.texts[unknown].decode())
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token=unknown_text))
        lowercase = keys.scalar("normalizer.lowercase", True)
        tokenizer.normalizer = normalizers.BertNormalizer(
            lowercase=lowercase, strip_accents=keys.scalar("normalizer.strip_accents", lowercase)
        )
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        super().__init__(tokenizer, safe_cut=r"[ \n,.，。]")


def _unknown_token(keys: TokenizerKeys, tokens: Tokens, default: int) -> int:
    unknown = keys.token("unknown_token_id", len(tokens.texts), default)
    if unknown is None:
        raise damaged("unknown_token_id", "is missing")
    return unknown


def _respell(text: str) -> str:
    """GGUF marks the tokens that start a word, and the library those that continue one."""
    return text[1:] if text.startswith(SPACE) else f"##{text}"


class Unigram(LibraryModel):
    """SentencePiece's Unigram, which GGUF calls `t5`, as XLM-RoBERTa applies it."""

    default_eos = 1
    wants_bos = False

    def __init__(self, keys: TokenizerKeys, tokens: Tokens) -> None:
        if not keys.scalar("add_space_prefix", False):
            raise unsupported("a Unigram without a space before each word", "add_space_prefix")
        unknown = _unknown_token(keys, tokens, default=2)
        # Special tokens are spelled as a space here, which no word contains. Otherwise the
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
        super().__init__(tokenizer, safe_cut=r"\w(?= \w)")


def _read_normalizer(keys: TokenizerKeys) -> normalizers.Normalizer:
    """The map is the size of a trie, that trie, and the texts that it points to."""
    charsmap = keys.blob(_CHARSMAP)
    trie_bytes = int.from_bytes(charsmap[:4], "little")
    if not 0 < trie_bytes < len(charsmap) - 4:
        raise damaged(_CHARSMAP, "is truncated")
    try:
        return normalizers.Precompiled(charsmap)
    except Exception:  # the library has no error class of its own
        raise damaged(_CHARSMAP, "is not a SentencePiece normalizer") from None


class Framing:
    """Adds the tokens that an encoder expects around one text, or around a query and a document."""

    def __init__(self, keys: Mapping[str, Any], vocabulary: Vocabulary) -> None:
        """`keys` is `ModelFile.read_tokenizer()`. Raises InvalidModel."""
        checked, count = TokenizerKeys(keys), len(vocabulary.pieces)
        kind = checked.scalar("model", "none")
        self.has_segments: bool = kind == "bert"
        """Whether a pair's document takes the second row of token types. RoBERTa's does not."""
        self._filler = vocabulary.eos or 0
        if self.has_segments:
            # BERT is always [CLS] query [SEP] document [SEP], whatever flags a converter wrote.
            self._opening = _as_list(vocabulary.bos)
            self._closing = _as_list(checked.token(_SEPARATOR, count, _BERT_SEPARATOR))
            self._divider = self._closing
            return
        separator = checked.token(_SEPARATOR, count)
        end = separator if vocabulary.eos is None else vocabulary.eos
        wants_end = checked.scalar("add_eos_token", kind == "t5")
        is_roberta = checked.scalar("pre", "") == "roberta-bpe"
        wants_separator = checked.scalar("add_sep_token", is_roberta)
        self._opening = _as_list(vocabulary.bos) if vocabulary.wants_bos else []
        self._closing = _as_list(end) if wants_end else []
        self._divider = self._closing + (_as_list(separator) if wants_separator else [])

    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        """The result is never empty, as there would be nothing to pool."""
        if document is None:
            tokens = [*self._opening, *text, *self._closing] or [self._filler]
            return Passage(tokens, len(tokens))
        query = [*self._opening, *text, *self._divider]
        return Passage([*query, *document, *self._closing] or [self._filler], len(query))


def _as_list(token: int | None) -> list[int]:
    return [] if token is None else [token]
