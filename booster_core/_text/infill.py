"""Prompts for filling in the middle, which a model's vocabulary shows that it knows."""

from collections.abc import Sequence
from dataclasses import dataclass

# What goes before the prefix, before the suffix, and before the answer.
_FAMILIES = [
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    ("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),  # SantaCoder
    ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),  # DeepSeek
    (" <PRE>", " <SUF>", " <MID>"),  # Code Llama
    ("[PREFIX]", "[SUFFIX]", None),  # Codestral, whose suffix comes first
]


@dataclass(frozen=True)
class Markers:
    prefix: int
    suffix: int
    middle: int | None

    def around(self, prefix: list[int], suffix: list[int]) -> list[int]:
        if self.middle is None:
            return [self.suffix, *suffix, self.prefix, *prefix]
        return [self.prefix, *prefix, self.suffix, *suffix, self.middle]


def find_markers(pieces: Sequence[bytes]) -> Markers | None:
    wanted = {_plain(text.encode()) for family in _FAMILIES for text in family if text}
    ids = {
        _plain(piece): token
        for token, piece in enumerate(pieces)
        if piece.endswith((b">", b"]")) and _plain(piece) in wanted
    }
    for family in _FAMILIES:
        found = [ids.get(_plain(text.encode()), -1) for text in family if text]
        if -1 not in found:
            return Markers(found[0], found[1], found[2] if found[2:] else None)
    return None


def _plain(piece: bytes) -> bytes:
    return piece.replace("▁".encode(), b" ")
