"""Defines the form that every kind of tokenizer is read into, and the schema of tokenizer.json."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gguf import TokenType
from pydantic import Field, NonNegativeInt

from booster_core import InvalidModel

from .._files import Schema, damaged
from .._writer import Metadata
from .tokenizer_config import AddedToken

ModelT = TypeVar("ModelT")

FILE_NAME = "tokenizer.json"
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
        kind = TokenType.CONTROL if special else TokenType.USER_DEFINED
        self.tokens[token_id] = Token(text, kind)


def unsupported(name: str, feature: str) -> InvalidModel:
    return InvalidModel(
        f"{name} uses {feature}, so the converted model would tokenize differently; "
        "pull a GGUF release of the model"
    )


class NumberedToken(AddedToken):
    """An added token as tokenizer.json lists it."""

    id: NonNegativeInt
    normalized: bool = False


class _TemplateItem(Schema):
    """A reference, by name, from a post-processor's template to a special token."""

    id: str


class _SpecialTokenIds(Schema):
    """The ids that a special token of a post-processor stands for."""

    ids: list[int]


class Step(Schema):
    """A normalizer, pre-tokenizer or post-processor. Each type uses a few of the fields."""

    type: str
    normalizers: list["Step"] = Field(default_factory=list)
    pretokenizers: list["Step"] = Field(default_factory=list)
    processors: list["Step"] = Field(default_factory=list)

    pattern: dict[str, str] = Field(default_factory=dict)
    content: str | None = None
    prepend: str | None = None
    behavior: str | None = None
    invert: bool = False
    individual_digits: bool = False
    add_prefix_space: bool = True
    use_regex: bool = True
    replacement: str | None = None
    prepend_scheme: str | None = None
    split: bool = True
    precompiled_charsmap: str = ""
    clean_text: bool = True
    handle_chinese_chars: bool = True
    lowercase: bool = True
    strip_accents: bool | None = None
    single: list[dict[str, _TemplateItem]] = Field(default_factory=list)
    pair: list[object] = Field(default_factory=list)
    special_tokens: dict[str, _SpecialTokenIds] = Field(default_factory=dict)

    def __str__(self) -> str:
        return self.model_dump_json(exclude_unset=True)


class TokenizerJson(Schema, Generic[ModelT]):
    """tokenizer.json. Each kind of tokenizer has its own schema for `model`."""

    model: ModelT
    added_tokens: list[NumberedToken] = Field(default_factory=list)
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None
    post_processor: Step | None = None


def tokenizer_kind(content: dict[str, Any], default: str) -> object:
    """The `type` of the model in tokenizer.json, which old files leave out."""
    model = content.get("model")
    return model.get("type", default) if isinstance(model, dict) else default


def tokens_by_id(vocab: dict[str, int]) -> dict[int, Token]:
    tokens = {token_id: Token(text) for text, token_id in vocab.items()}
    if len(tokens) < len(vocab):
        raise damaged(FILE_NAME, "gives two tokens the same id")
    return tokens


def flatten(step: Step | None) -> list[Step]:
    """List the steps in order, with each `Sequence` replaced by its members."""
    if step is None:
        return []
    if step.type != "Sequence":
        return [step]
    inner = step.normalizers + step.pretokenizers + step.processors
    return [leaf for part in inner for leaf in flatten(part)]
