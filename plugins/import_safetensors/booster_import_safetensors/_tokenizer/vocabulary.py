"""What every tokenizer format is read into."""

from dataclasses import dataclass, field

from gguf import TokenType

from booster_core import InvalidModel

from .._metadata import Metadata


@dataclass
class Token:
    text: str
    kind: TokenType = TokenType.NORMAL
    score: float = 0.0


@dataclass
class Vocabulary:
    tokens: dict[int, Token]
    keys: Metadata
    """How llama.cpp splits text into the tokens, without the prefix `tokenizer.ggml.`."""
    added: set[int] = field(default_factory=set)
    """The tokens that were added to the trained ones."""
    add_bos: bool | None = None
    bos: int | None = None
    """The token that the file itself puts first, if it says so."""

    def add(self, token_id: int, text: str, special: bool) -> None:
        """Make `text` a token that is matched whole, before the rest is split."""
        known = self.tokens.get(token_id)
        if known is None:
            self.added.add(token_id)
        elif known.kind in (TokenType.UNKNOWN, TokenType.BYTE):
            return
        elif not special and text.strip("▁") == "":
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
