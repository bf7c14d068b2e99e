"""What the config's schema is built from: its base class, `flag`, and types that read text.

Flags and a file's scalars both arrive as text, so they are read alike and get the same messages.
"""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field

from booster_core._contracts.validation import Data, brief

_ON_WORDS = ("true", "t", "yes", "y", "on", "1", "enable", "enabled")
_OFF_WORDS = ("false", "f", "no", "n", "off", "0", "disable", "disabled", "none")
_SWITCH_WORDS = dict.fromkeys(_ON_WORDS, True) | dict.fromkeys(_OFF_WORDS, False)


class Flag(NamedTuple):
    """The command-line flag that overrides a key."""

    metavar: str
    help: str
    spelling: str = ""
    """Such as `-m --model`, where that differs from the key's name with dashes."""
    sets: str = ""
    """The field of ModelSettings that takes the value as it is, and has the default."""
    bare_value: str = ""
    """The value of the flag when it is given without one."""


def flag(metavar: str, help: str, default: Any = None, **more: str) -> Any:
    """Declare a key that has a flag. `more` holds the optional fields of Flag."""
    extra: dict[str, Any] = {"flag": Flag(metavar, help, **more)}
    return Field(default, json_schema_extra=extra)


class Section(Data):
    """A table of the config whose keys are fixed."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        extras: dict[str, Any] = {key: f.json_schema_extra for key, f in cls.model_fields.items()}
        return {key: extra["flag"] for key, extra in extras.items() if extra}

    def settings(self) -> dict[str, Any]:
        """The fields of ModelSettings that this section's keys set."""
        return {each.sets: getattr(self, key) for key, each in self.flags().items() if each.sets}


def on_or_off(value: object) -> bool | None:
    """What a word or a boolean plainly says, or None if it says neither."""
    return _SWITCH_WORDS.get(str(value).strip().lower()) if isinstance(value, str | bool) else None


def _as_switch(value: object) -> bool:
    is_on = on_or_off(value)
    if is_on is None:
        raise ValueError(f"should be true or false, not {brief(value)}")
    return is_on


def as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",")]
    return value


def lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Switch = Annotated[bool, BeforeValidator(_as_switch)]
Names = Annotated[list[str], BeforeValidator(as_list)]
Options = dict[str, Any]
"""A plugin's own settings, which the plugin checks."""
