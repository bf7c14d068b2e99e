"""Fill-in-the-middle prompts, for the models whose vocabulary has the special tokens for them."""

from collections.abc import Sequence

from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest
from .tokenizer import TokenizedPrompt, Tokenizer

# The tokens before the prefix, before the suffix and, if there is one, before the answer.
_FAMILIES = [
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    ("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),  # SantaCoder
    ("<｜fim begin｜>", "<｜fim hole｜>", "<｜fim end｜>"),  # DeepSeek
    (" <PRE>", " <SUF>", " <MID>"),  # Code Llama
    ("[PREFIX]", "[SUFFIX]"),  # Codestral, whose suffix comes first
]


def find_infill_tokens(pieces: Sequence[bytes]) -> tuple[int, ...] | None:
    """In `pieces`, a space may also be spelt as SentencePiece's `▁`."""
    ids = {
        piece.decode(errors="replace").replace("▁", " "): token
        for token, piece in enumerate(pieces)
        if piece.endswith((b">", b"]"))
    }
    for family in _FAMILIES:
        if all(text in ids for text in family):
            return tuple(ids[text] for text in family)
    return None


def tokenize(
    request: GenerateRequest, markers: tuple[int, ...] | None, tokenizer: Tokenizer, limit: int
) -> TokenizedPrompt:
    if not markers:
        problem = "this model cannot fill in the middle; leave it out, or use a model for code"
        raise InvalidRequest(f"suffix: {problem}", "suffix")
    before, after, encode = request.prompt or "", request.suffix or "", tokenizer.encode_literal
    if estimate := tokenizer.estimate_overflow(before + after, encode, limit):
        return TokenizedPrompt(before, [], estimate)
    prefix, suffix = [markers[0], *encode(before)], [markers[1], *encode(after)]
    tokens = [*prefix, *suffix, markers[2]] if len(markers) == 3 else [*suffix, *prefix]
    return TokenizedPrompt(before, tokenizer.with_bos(tokens))
