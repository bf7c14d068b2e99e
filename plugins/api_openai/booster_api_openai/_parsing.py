"""A client's JSON is parsed with pydantic models, and each error names the field at fault.

A model gives a field the type Any when the Engine's request checks that value. The Engine has its
own names for fields, so a parser notes in a FieldPaths where the client put each one.
"""

import json
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from pydantic import BaseModel, model_validator

from booster_core import InvalidRequest, ignore_unknown, parse_request

from ._foreign_fields import HINTS

Json = dict[str, Any]
FieldPaths = dict[str, str]
"""Maps the Engine's dotted path of a field to the client's, as `tools.0` to `tools.0.function`."""
Unsupported = Mapping[str, list[object]]
"""Maps the field of a feature that Booster lacks to the values that leave the feature off."""

_NUMBER = re.compile(r" *-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})? *")


class OpenObject(BaseModel):
    """A JSON object whose unknown fields are ignored, as clients send back what they were sent."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: object) -> object:
        return without_nulls(data) if isinstance(data, dict) else data

    @classmethod
    def parse(cls, data: object, path: str = "") -> Self:
        """Validate `data`, which stands at `path` in the body, or raise InvalidRequest."""
        try:
            return parse_request(cls, data, path)
        except InvalidRequest as error:
            raise _ClientFieldError(str(error), error.field) from None


class ClosedObject(OpenObject):
    """A JSON object of settings. An unknown field is reported, and a misspelt one is refused."""

    other_fields: ClassVar[Set[str]] = frozenset()
    """Fields that are accepted too: they have no effect, or are read from the raw JSON."""
    unsupported: ClassVar[Unsupported] = {}

    @classmethod
    def parse(cls, data: object, path: str = "") -> Self:
        if isinstance(data, dict):
            given = without_nulls(data)
            for key, off_values in cls.unsupported.items():
                is_set = key in given and unquoted(given[key]) not in (*off_values, "")
                if is_set and key not in cls.model_fields:
                    field = f"{path}.{key}" if path else key
                    raise invalid(field, "is not supported by this server; leave it out")
            known = {*cls.model_fields, *cls.other_fields, *cls.unsupported} - HINTS
            ignore_unknown(dict.fromkeys(key for key in given if key not in HINTS), known, path)
        return super().parse(data, path)


def without_nulls(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def unquoted(value: object) -> object:
    """A number that a settings form sends in quotes, for comparing it. pydantic reads it too."""
    is_number = isinstance(value, str) and _NUMBER.fullmatch(value)
    return json.loads(str(value)) if is_number else value


def first_given(data: Json, spellings: tuple[str, ...]) -> tuple[str, object]:
    """The name and the value of a setting that has several spellings."""
    name = next((name for name in spellings if data.get(name) not in (None, "")), None)
    return (name, unquoted(data[name])) if name else (spellings[0], None)


@contextmanager
def client_paths() -> Iterator[FieldPaths]:
    """Yield an empty FieldPaths, and use it to rename the field of an InvalidRequest."""
    paths: FieldPaths = {}
    try:
        yield paths
    except InvalidRequest as error:
        raise error.renamed(paths) from None


class _ClientFieldError(InvalidRequest):
    """An error whose field is the client's path already, and so must not be renamed."""

    def renamed(self, names: Mapping[str, str]) -> Self:
        return self


def invalid(path: str, problem: str) -> InvalidRequest:
    return _ClientFieldError(f"{path}: {problem}", path)
