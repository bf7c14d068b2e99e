"""Unicode NFC normalization, which some tokenizers, such as Qwen's, apply before all else."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

# Python sorts a run of combining marks in quadratic time, and holds the GIL meanwhile. No
# language puts 30 marks on a letter, so longer runs are normalized in pieces. Every combining mark
# is outside ASCII and is not a word character.
_LONG_RUN = re.compile(r"[^\w\x00-\x7f]{30}")


def wants_nfc(metadata: Mapping[str, Any]) -> bool:
    """Whether a model's file says that its original tokenizer normalizes to NFC."""
    return metadata.get("tokenizer.ggml.normalizer.nfc") is True


def to_nfc(text: str) -> str:
    cuts = [run.end() for run in _LONG_RUN.finditer(text)]
    pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)
