"""Reading a request's JSON. Each field is honoured, harmless or refused."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, model_validator

from booster_core import InvalidRequest, parse_request, refuse_unknown

Json = dict[str, Any]
Names = dict[str, str]
"""The caller's name for each of the Engine's fields, noted while a body is translated."""
Unsupported = Mapping[str, list[object]]
"""Features that are not there, with the values that do not ask for them."""


class Wire(BaseModel):
    """An object from a client. A field of type Any is left for the Engine's request to check."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: object) -> object:
        return present(fields) if isinstance(fields, dict) else fields


Model = TypeVar("Model", bound=Wire)


def present(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


class _Worded(InvalidRequest):
    """Its field is the caller's already, even where the Engine has one of the same name."""

    def renamed(self, names: Mapping[str, str]) -> Self:
        return self


def invalid(field: str, problem: str) -> InvalidRequest:
    return _Worded(f"{field}: {problem}", field)


@dataclass(frozen=True)
class Form(Generic[Model]):
    """A body whose fields are the model's, `also` (harmless or read elsewhere), or wrong."""

    model: type[Model]
    also: Collection[str] = ()
    unsupported: Unsupported = field(default_factory=dict)

    def read(self, data: object, where: str = "") -> Model:
        if isinstance(data, dict):
            given = present(data)
            for key, unasked in self.unsupported.items():
                if key in given and given[key] not in unasked:
                    path = f"{where}.{key}".removeprefix(".")
                    raise invalid(path, "is not supported by this server; leave it out")
            refuse_unknown(given, {*self.model.model_fields, *self.also, *self.unsupported}, where)
        return read_part(self.model, data, where) if where else parse_request(self.model, data)


def read_part(model: type[Model], data: object, where: str) -> Model:
    """Parse a part of a body. Other fields pass, as clients send back whatever they were sent."""
    try:
        return parse_request(model, data, where)
    except InvalidRequest as error:
        raise _Worded(str(error), error.field) from None


@contextmanager
def callers_words() -> Iterator[Names]:
    names: Names = {}
    try:
        yield names
    except InvalidRequest as error:
        raise error.renamed(names) from None
