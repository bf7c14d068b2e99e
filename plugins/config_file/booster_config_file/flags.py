"""Makes click's options from the schema, and lays their values over the config's sections."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import click

from booster_core import InvalidRequest, InvalidSettings, ModelSettings, parse_request
from booster_core._contracts.validation import fold

from .fields import Section
from .schema import CommandLine, Config, Model, Pod, SamplingEntry
from .shorthands import FrontendShorthands

AnySection = TypeVar("AnySection", bound=Section)

_SECTIONS = (CommandLine, Model, Pod, SamplingEntry, Config)
_FLAGS = {key: flag for section in _SECTIONS for key, flag in section.flags().items()}
_FIELDS = {key: section.model_fields[key] for section in _SECTIONS for key in section.flags()}
FILE_FLAGS = {key for key, field in _FIELDS.items() if Path in get_args(field.annotation)}
# These flags mean nothing to a command that opens no port.
_SERVING_FLAGS = {
    *("host", "port", "allow_origins", "allow_hosts", "tls_cert", "tls_key"),
    *("api_keys", "admin_keys", "api_key_file", "admin_key_file"),
    *FrontendShorthands.flags(),
}


class Flags(dict[str, Any]):
    """The flags that were given, as they were typed, by the key that each overrides."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__({key: v for key, v in values.items() if v not in (None, (), {})})

    def has_any(self, *keys: str) -> bool:
        return any(key in self for key in keys)

    def spelling(self, key: str) -> str:
        return _spellings(key)[-1]

    def over(self, section: AnySection) -> AnySection:
        """The section with the flags in place of its keys. KEY=VALUE flags add to their table."""
        schema = type(section)
        # `--model` names a file or chooses pods. It is not a pod's `model`.
        keys = (self.keys() & schema.model_fields.keys()) - {"model"}
        try:
            given = parse_request(schema, {key: self[key] for key in keys})
        except InvalidRequest as error:
            key = (error.field or "").partition(".")[0]
            raise InvalidSettings(f"{self.spelling(key)}: {error.problem}") from None
        update = {key: getattr(given, key) for key in keys}
        for key in keys:
            if get_origin(schema.model_fields[key].annotation) is dict:
                replaced = set(map(fold, update[key]))
                kept = {k: v for k, v in getattr(section, key).items() if fold(k) not in replaced}
                update[key] = kept | update[key]
        return section.model_copy(update=update)


def click_options(keys: Collection[str], serving: bool = True) -> list[click.Option]:
    """The options for these keys, or for all keys if none is named."""
    return [_click_option(key) for key in keys or _FLAGS if serving or key not in _SERVING_FLAGS]


def _click_option(key: str) -> click.Option:
    flag, field = _FLAGS[key], _FIELDS[key]
    if not flag.metavar:
        return click.Option([*_spellings(key), key], is_flag=True, default=None, help=flag.help)
    # A field that is a plain list or table collects the values of a repeated flag.
    collection = get_origin(field.annotation)
    how: dict[str, Any] = {"multiple": collection in (list, dict), "help": flag.help}
    default = ModelSettings.model_fields[flag.sets].default if flag.sets else field.default
    if how["multiple"]:
        how["help"] += " May be repeated."
    elif default:
        how["help"] += f"  [default: {','.join(default) if isinstance(default, dict) else default}]"
    if collection is dict:
        how["callback"] = _as_table
    if key in FILE_FLAGS:
        how["type"] = Path
    if flag.bare_value:
        how |= {"is_flag": False, "flag_value": flag.bare_value}
    return click.Option([*_spellings(key), key], metavar=flag.metavar, **how)


def _spellings(key: str) -> list[str]:
    declared = _FLAGS[key].spelling if key in _FLAGS else ""  # a command may have flags of its own
    return declared.split() or ["--" + key.replace("_", "-")]


def _as_table(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    table = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InvalidSettings(f"{option.opts[-1]} takes KEY=VALUE, not {pair!r}")
        table[key.strip()] = value.strip()
    return table
