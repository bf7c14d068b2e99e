"""The tokens that an encoder expects around one text, or around a query and a document."""

from collections.abc import Mapping, Sequence
from typing import Any

from booster_core import Passage, Vocabulary

from .keys import Keys

_SEPARATOR = "seperator_token_id"  # GGUF's spelling
_BERT_SEPARATOR = 102


class Framing:
    def __init__(self, keys: Mapping[str, Any], vocabulary: Vocabulary) -> None:
        """`keys` is `ModelFile.read_tokenizer()`. Raises InvalidModel."""
        checked, count = Keys(keys), len(vocabulary.pieces)
        kind = checked.scalar("model", "none")
        self.has_segments: bool = kind == "bert"
        """Whether a pair's document takes the second row of token types. RoBERTa's does not."""
        self._filler = vocabulary.eos or 0
        if self.has_segments:
            # BERT is always [CLS] query [SEP] document [SEP], whatever flags a converter wrote.
            self._opening = _present(vocabulary.bos)
            self._closing = _present(checked.token(_SEPARATOR, count, _BERT_SEPARATOR))
            self._divider = self._closing
            return
        separator = checked.token(_SEPARATOR, count)
        end = separator if vocabulary.eos is None else vocabulary.eos
        wants_end = checked.scalar("add_eos_token", kind == "t5")
        wants_separator = checked.scalar(
            "add_sep_token", checked.scalar("pre", "") == "roberta-bpe"
        )
        self._opening = _present(vocabulary.bos) if vocabulary.wants_bos else []
        self._closing = _present(end) if wants_end else []
        self._divider = self._closing + (_present(separator) if wants_separator else [])

    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        """Never empty, as there would be nothing to pool."""
        if document is None:
            tokens = [*self._opening, *text, *self._closing] or [self._filler]
            return Passage(tokens, len(tokens))
        query = [*self._opening, *text, *self._divider]
        return Passage([*query, *document, *self._closing] or [self._filler], len(query))


def _present(token: int | None) -> list[int]:
    return [] if token is None else [token]
