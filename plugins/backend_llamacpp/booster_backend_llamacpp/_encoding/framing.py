"""Adds a model's special tokens to a text, or to a query and a document."""

import re
from collections.abc import Sequence
from typing import Any

from booster_core import Passage, Vocabulary

from .._native import llama

_FIELD = re.compile(r"(\{query\}|\{document\})")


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
