"""Describes the parts of tokenizer.json that every kind of tokenizer has."""

from typing import Any

from pydantic import Field, NonNegativeInt

from .._files import Schema, damaged
from .tokenizer_config import AddedToken
from .vocabulary import Token

FILE_NAME = "tokenizer.json"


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


class TokenizerJson(Schema):
    """tokenizer.json. A subclass for each kind of tokenizer gives `model` its schema."""

    model: Any
    added_tokens: list[NumberedToken] = Field(default_factory=list)
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None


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
