"""Defines the form that every kind of tokenizer is read into."""

from dataclasses import dataclass, field

from gguf import TokenType

from booster_core import InvalidModel

from .._writer import Metadata

SPACE_MARK = "▁"  # SentencePiece writes a space as this character


@dataclass
class Token:
    """One token, with GGUF's type and score."""

    text: str
    kind: TokenType = TokenType.NORMAL
    score: float = 0.0


@dataclass
class Vocabulary:
    """A tokenizer's tokens by id, and the GGUF keys that say how text is split into them."""

    tokens: dict[int, Token]
    keys: Metadata
    """The keys leave out the prefix `tokenizer.ggml.`."""
    added: set[int] = field(default_factory=set)
    """The ids of the tokens that were added after training."""
    add_bos: bool | None = None
    bos: int | None = None
    """The token that the tokenizer's own file puts before each text, if it names one."""

    def add(self, token_id: int, text: str, special: bool) -> None:
        """Make `text` a token that is matched whole, before the rest is split."""
        known = self.tokens.get(token_id)
        if known is None:
            self.added.add(token_id)
        elif known.kind in (TokenType.UNKNOWN, TokenType.BYTE):
            return
        elif not special and not text.strip(SPACE_MARK):
            # Gemma lists its runs of spaces again as added tokens. Matching them whole would
            # find only the mark itself in a text, and print the mark in place of spaces.
            return
        self.tokens[token_id] = Token(
            text, TokenType.CONTROL if special else TokenType.USER_DEFINED
        )


def unsupported(name: str, feature: str) -> InvalidModel:
    return InvalidModel(
        f"{name} uses {feature}, so the converted model would tokenize differently; "
        "pull a GGUF release of the model"
    )
