"""tokenizer_config.json, with the older files that say the same things."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, NonNegativeInt

from .._files import Document, parse, read_optional_json


def _content(token: object) -> object:
    return token.get("content") if isinstance(token, dict) else token


def _names(tokens: object) -> object:
    return list(tokens.values()) if isinstance(tokens, dict) else tokens or []


_Text = Annotated[str | None, BeforeValidator(_content)]
_Texts = Annotated[list[_Text], BeforeValidator(_names)]


class AddedToken(Document):
    content: str
    special: bool = False


class NumberedToken(AddedToken):
    """An added token as tokenizer.json lists it."""

    id: NonNegativeInt
    normalized: bool = False


class NamedTemplate(Document):
    name: str
    template: str


class _AddedTokensFile(Document):
    token: dict[str, NonNegativeInt]


class Settings(Document):
    bos_token: _Text = None
    eos_token: _Text = None
    unk_token: _Text = None
    pad_token: _Text = None
    cls_token: _Text = None
    sep_token: _Text = None
    mask_token: _Text = None
    additional_special_tokens: _Texts = []  # noqa: RUF012 (pydantic copies defaults)
    extra_special_tokens: _Texts = []  # noqa: RUF012
    added_tokens_decoder: dict[NonNegativeInt, AddedToken] = {}  # noqa: RUF012
    add_bos_token: bool | None = None
    add_prefix_space: bool | None = None
    legacy: bool | None = None
    tokenizer_class: str | None = None
    model_max_length: float | None = None  # 1e30 stands for no limit
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool | None = None
    chat_template: str | list[NamedTemplate] | None = None

    @property
    def special_tokens(self) -> list[str]:
        named = [self.bos_token, self.eos_token, self.unk_token, self.pad_token]
        listed = self.additional_special_tokens + self.extra_special_tokens
        return [text for text in named + listed if text]


def read_settings(folder: Path) -> Settings:
    main, older = (
        parse(Settings, read_optional_json(folder / name), name)
        for name in ("tokenizer_config.json", "special_tokens_map.json")
    )
    # As in transformers, the older files win only where the main one predates their merging.
    modern = "added_tokens_decoder" in main.model_fields_set
    keys = older.model_fields_set - main.model_fields_set if modern else older.model_fields_set
    return main.model_copy(update={key: getattr(older, key) for key in keys})


def read_added_tokens(folder: Path) -> dict[str, int]:
    path = folder / "added_tokens.json"
    return parse(_AddedTokensFile, {"token": read_optional_json(path)}, path.name).token
