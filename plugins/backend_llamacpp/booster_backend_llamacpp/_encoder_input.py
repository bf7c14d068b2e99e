"""Turns text into an encoder's input: WordPiece tokens, special tokens and segment embeddings."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from booster_core import Passage, TensorInfo, Vocabulary

from ._native import ggml, llama

_UNKNOWN = "unknown token"  # no word can match this, as words have no spaces
_FIELD = re.compile(r"(\{query\}|\{document\})")
_TO_FP32 = {"F16": "ggml_fp16_to_fp32_row", "BF16": "ggml_bf16_to_fp32_row"}


def use_original_wordpiece(vocabulary: Vocabulary, metadata: Mapping[str, Any]) -> Vocabulary:
    """Give a BERT's vocabulary its original tokenizer, from the `tokenizers` library.

    llama.cpp's WordPiece strips accents by keeping one letter of each character and dropping every
    mark. That leaves a third of a Korean text, and no vowels in a Hindi one.
    """
    special = vocabulary.control_tokens | vocabulary.added_tokens
    texts = [piece.decode(errors="replace") for piece in vocabulary.pieces]
    ids = {_spelling(text): token for token, text in enumerate(texts) if token not in special}
    ids |= {texts[token]: token for token in special}
    ids[_UNKNOWN] = int(metadata.get("tokenizer.ggml.unknown_token_id", 100))
    lower = bool(metadata.get("tokenizer.ggml.normalizer.lowercase", True))
    strip = bool(metadata.get("tokenizer.ggml.normalizer.strip_accents", lower))
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lower, strip_accents=strip)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens([texts[token] for token in special])

    def encode(text: str) -> list[int]:
        text.encode()  # every vocabulary raises UnicodeEncodeError for a lone surrogate
        return tokenizer.encode(text, add_special_tokens=False).ids

    return replace(vocabulary, encode=encode)


def _spelling(piece: str) -> str:
    """llama.cpp marks the pieces that start a word, and WordPiece those that continue one."""
    return piece[1:] if piece.startswith(" ") else f"##{piece}"


class Framing:
    """Builds an encoder's input with its BOS, EOS and SEP tokens or its rerank template."""

    def __init__(self, model: Any, vocabulary: Vocabulary) -> None:
        vocab = llama.llama_model_get_vocab(model)
        kind = llama.llama_vocab_type(vocab)
        self._vocabulary = vocabulary
        self._is_byte_level = kind == llama.LLAMA_VOCAB_TYPE_BPE
        self.is_wordpiece: bool = kind == llama.LLAMA_VOCAB_TYPE_WPM

        def optional(token: int | None, wanted: bool = True) -> list[int]:
            if wanted and token is not None and 0 <= token < len(vocabulary.pieces):
                return [token]
            return []

        bos, eos, sep = vocabulary.bos, vocabulary.eos, llama.llama_vocab_sep(vocab)
        if self.is_wordpiece:  # converters disagree on the add_* flags, so llama.cpp ignores them
            self._start = optional(bos)
            self._between = self._end = optional(sep)
        else:
            self._start = optional(bos, vocabulary.wants_bos)
            self._end = optional(sep if eos is None else eos, llama.llama_vocab_get_add_eos(vocab))
            self._between = self._end + optional(sep, llama.llama_vocab_get_add_sep(vocab))
        template = llama.llama_model_chat_template(model, b"rerank") or b""
        self._template = _FIELD.split(template.decode(errors="replace")) if template else []
        self._template_tokens = {part: vocabulary.encode(part) for part in self._template}

    def frame(self, text: Sequence[int], document: Sequence[int] | None) -> Passage:
        if document is None:
            # A passage of no tokens would have no vector.
            tokens = [*self._start, *text, *self._end] or [self._vocabulary.eos or 0]
        elif self._template:
            tokens = self._render_template({"{query}": text, "{document}": document})
        else:
            first = [*self._start, *text, *self._between]
            return Passage([*first, *document, *self._end] or [0], len(first))
        return Passage(tokens, len(tokens))

    def _render_template(self, fields: dict[str, Sequence[int]]) -> list[int]:
        parts = {**self._template_tokens, **fields}
        joined = [token for part in self._template for token in parts[part]]
        if not self._is_byte_level:
            return joined
        # In training the filled template was tokenized whole, so a space joined the next word.
        vocabulary = self._vocabulary
        text = b"".join(vocabulary.pieces[token] for token in joined).decode(errors="ignore")
        whole = vocabulary.encode(text)
        # A special token that was typed into a document must stay plain text.
        is_safe = self._special_tokens(whole) == self._special_tokens(joined)
        return whole if is_safe and len(whole) <= len(joined) else joined

    def _special_tokens(self, tokens: list[int]) -> list[int]:
        control, added = self._vocabulary.control_tokens, self._vocabulary.added_tokens
        return [token for token in tokens if token in control or token in added]


class SegmentEmbeddings:
    """Embeds a BERT's input so that the model can tell the document from the query.

    llama.cpp adds the first segment's token type embedding to every token. So it is given
    embeddings instead of ids, with the difference between the segments added to the document's.
    """

    def __init__(self, tokens: TensorInfo, types: TensorInfo) -> None:
        self._table, self._type = _map_rows(tokens), tokens.type
        self.width = tokens.shape[-1]
        first, second = _dequantize(_map_rows(types)[:2], types.type, types.shape[-1])
        self._difference = second - first

    def embed(self, tokens: NDArray[np.int32], is_second: NDArray[np.bool_]) -> NDArray[np.float32]:
        rows = _dequantize(self._table[tokens], self._type, self.width)
        rows[is_second] += self._difference
        return rows


def _map_rows(matrix: TensorInfo) -> NDArray[np.uint8]:
    """The bytes of each row of a matrix, mapped from its file."""
    count, _ = matrix.shape
    return np.memmap(matrix.path, np.uint8, "r", matrix.offset, (count, matrix.size_bytes // count))


def _dequantize(stored: NDArray[np.uint8], kind: str, width: int) -> NDArray[np.float32]:
    if kind == "F32":
        return np.array(stored).view(np.float32)
    name = _TO_FP32.get(kind, f"dequantize_row_{kind.lower().replace('_k', '_K')}")
    to_fp32 = ggml(name, None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    rows = np.empty((len(stored), width), np.float32)
    to_fp32(stored.ctypes.data, rows.ctypes.data, rows.size)
    return rows
