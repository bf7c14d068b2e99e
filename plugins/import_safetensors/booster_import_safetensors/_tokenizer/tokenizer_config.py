"""Reads tokenizer_config.json, and the older and newer files that hold the same settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, NonNegativeInt

from .._files import Schema, parse_optional, read_text_file
from .._writer import Metadata

TEMPLATE_FOLDER = "additional_chat_templates"


def _content(token: object) -> object:
    return token.get("content") if isinstance(token, dict) else token


def _as_list(tokens: object) -> object:
    return list(tokens.values()) if isinstance(tokens, dict) else tokens or []


# A token may be a string or an object, and a group of tokens may be a list or a mapping.
_Text = Annotated[str | None, BeforeValidator(_content)]
_Texts = Annotated[list[_Text], BeforeValidator(_as_list)]


class AddedToken(Schema):
    """A token that is matched whole, before the rest of a text is split."""

    content: str
    special: bool = False


class NamedTemplate(Schema):
    """One of several chat templates."""

    name: str
    template: str


class TokenizerConfig(Schema):
    """The keys of tokenizer_config.json, and of special_tokens_map.json."""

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


def read_tokenizer_config(folder: Path) -> TokenizerConfig:
    main = parse_optional(TokenizerConfig, folder / "tokenizer_config.json")
    older = parse_optional(TokenizerConfig, folder / "special_tokens_map.json")
    keys = older.model_fields_set
    # As in transformers, the older file wins unless the main one is new enough to have this key.
    if "added_tokens_decoder" in main.model_fields_set:
        keys = keys - main.model_fields_set
    return main.model_copy(update={key: getattr(older, key) for key in keys})


def chat_template_metadata(folder: Path, settings: TokenizerConfig, has_vision: bool) -> Metadata:
    templates = _template_files(folder) or _templates_in_json(folder, settings, has_vision)
    templates = {name: text for name, text in templates.items() if text.strip()}
    if not templates:
        return {}
    default = templates.pop("default", None) or next(iter(templates.values()))
    metadata: Metadata = {"tokenizer.chat_template": default}
    if templates:
        metadata["tokenizer.chat_templates"] = list(templates)
    return metadata | {f"tokenizer.chat_template.{name}": text for name, text in templates.items()}


def _template_files(folder: Path) -> dict[str, str]:
    paths = {path.stem: path for path in sorted((folder / TEMPLATE_FOLDER).glob("*.jinja"))}
    paths["default"] = folder / "chat_template.jinja"
    # transformers saves an empty file for a model whose template is the empty string.
    return {
        name: read_text_file(path)
        for name, path in paths.items()
        if path.exists() and path.stat().st_size
    }


def _templates_in_json(folder: Path, settings: TokenizerConfig, has_vision: bool) -> dict[str, str]:
    stated = settings.chat_template
    # The processor's template places images; the tokenizer's may be left from the text model.
    if has_vision or not stated:
        processor = parse_optional(TokenizerConfig, folder / "chat_template.json")
        stated = processor.chat_template or stated
    if isinstance(stated, str):
        return {"default": stated}
    return {entry.name: entry.template for entry in stated or []}
