"""Unicode NFC normalization, which some tokenizers, such as Qwen's, apply before all else."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

# Python sorts a run of combining marks in quadratic time, and holds the GIL meanwhile. No
# language puts 30 marks on a letter, so longer runs are normalized in pieces. Every combining mark
# is outside ASCII and is not a word character.
_LONG_RUN = re.compile(r"[^\w\x00-\x7f]{30}")


def wants_nfc(metadata: Mapping[str, Any]) -> bool:
    """Whether a model's file says that its original tokenizer normalizes to NFC."""
    return metadata.get("tokenizer.ggml.normalizer.nfc") is True


def normalized_parts(text: str, whole: re.Pattern[str], special: re.Pattern[str]) -> Iterator[str]:
    """Normalize only between `whole` tokens, so that no `special` token is lost or gained.

    NFC would lose one by joining its `>` to a combining slash that follows. It would gain one by
    turning a look-alike, such as the Kelvin sign, into one of its letters.
    """
    for at, part in enumerate(whole.split(text)):
        is_whole_token = at % 2 == 1
        normalized = part if is_whole_token else to_nfc(part)
        yield part if special.search(normalized) else normalized


def to_nfc(text: str) -> str:
    cuts = [run.end() for run in _LONG_RUN.finditer(text)]
    pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)
