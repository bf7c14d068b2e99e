"""SentencePiece-style BPE: spaces are written as a mark, and unknown characters as bytes."""

from typing import Literal

from gguf import TokenType

from .vocabulary import Token, Vocabulary, unsupported

MARK = "▁"
BYTE_TOKENS = frozenset(f"<0x{byte:02X}>" for byte in range(256))

Prefix = Literal["never", "first", "always"]
"""Where a space is put in: nowhere, at the start of a text, or also after each special token."""


def metaspace_vocabulary(
    name: str, tokens: dict[int, Token], prefix: Prefix, merges: list[str] | None = None
) -> Vocabulary:
    texts = {token.text for token in tokens.values()}
    if not texts >= BYTE_TOKENS:
        raise unsupported(name, "a vocabulary without a token for every byte")
    if prefix != "first":
        return Vocabulary(tokens, {"model": "llama", "add_space_prefix": prefix == "always"})

    # llama.cpp's SentencePiece tokenizer would put a space after every special token, and so into
    # each turn of a chat. Its BPE tokenizer has the right rule, and under this name it handles
    # marks and bytes as SentencePiece does. It also splits at line ends.
    if any("\n" in text and text.strip("\n") for text in texts):
        raise unsupported(name, "a space before the first word only, and tokens that span lines")
    return Vocabulary(
        tokens,
        {
            "model": "gpt2",
            "pre": "sarvam-moe",
            "metaspace.prepend_scheme": "first",
            "merges": merges or _merges(tokens),
        },
    )


def _merges(tokens: dict[int, Token]) -> list[str]:
    """SentencePiece joins any two neighbours that make a token, the best-scored first."""
    normal = [token for token in tokens.values() if token.kind == TokenType.NORMAL]
    texts = {token.text for token in normal}
    return [
        f"{token.text[:cut]} {token.text[cut:]}"
        for token in sorted(normal, key=lambda token: -token.score)
        for cut in range(len(token.text) - 1, 0, -1)
        if token.text[:cut] in texts and token.text[cut:] in texts
    ]
