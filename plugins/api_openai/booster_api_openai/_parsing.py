"""A client's JSON is parsed with pydantic models, and each error names the field at fault.

A model gives a field the type Any when the Engine's request checks that value. The Engine has its
own names for fields, so a parser notes in a FieldPaths where the client put each one.
"""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from pydantic import BaseModel, model_validator

from booster_core import InvalidRequest, parse_request, refuse_unknown

Json = dict[str, Any]
FieldPaths = dict[str, str]
"""Maps the Engine's dotted path of a field to the client's, as `tools.0` to `tools.0.function`."""
Unsupported = Mapping[str, list[object]]
"""Maps the field of a feature that Booster lacks to the values that leave the feature off."""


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
    """A JSON object whose unknown fields are refused, since they might have changed the answer."""

    other_fields: ClassVar[Set[str]] = frozenset()
    """Fields that are accepted too: they have no effect, or are read from the raw JSON."""
    unsupported: ClassVar[Unsupported] = {}

    @classmethod
    def parse(cls, data: object, path: str = "") -> Self:
        if isinstance(data, dict):
            given = without_nulls(data)
            for key, off_values in cls.unsupported.items():
                if key in given and given[key] not in off_values:
                    field = f"{path}.{key}" if path else key
                    raise invalid(field, "is not supported by this server; leave it out")
            refuse_unknown(given, {*cls.model_fields, *cls.other_fields, *cls.unsupported}, path)
        return super().parse(data, path)


def without_nulls(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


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
