"""A client's JSON is parsed with pydantic models, and each error names the field at fault."""

from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Strict, create_model

from booster_core import Int, InvalidRequest, ignore_unknown, parse_request

Json = dict[str, Any]
FieldPaths = dict[str, str]
"""Maps the Engine's dotted path of a field to the client's, as `stop` to `stop_sequences`."""
Model = TypeVar("Model", bound=BaseModel)
Count = Annotated[Int, Strict(False)]
"""A whole number, which a settings form may send in quotes."""


class OpenObject(BaseModel):
    """A JSON object whose unknown fields are ignored, as clients leave their own in the history."""

    model_config = ConfigDict(strict=True)


class ClosedObject(OpenObject):
    """A JSON object of settings. An unknown field is reported, and a misspelt one is refused."""

    without_effect: ClassVar[tuple[str, ...]] = ()
    read_elsewhere: ClassVar[tuple[str, ...]] = ()
    refused: ClassVar[dict[str, str]] = {}
    """Maps a field that would change the answer, and that Booster lacks here, to the fix."""


def parse(model: type[Model], data: object, path: str = "") -> Model:
    """Validate `data`, which stands at `path` in the body. A null field counts as absent."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
        if issubclass(model, ClosedObject):
            _check_names(model, data, path)
    return parse_request(model, data, path)


def _check_names(model: type[ClosedObject], data: Json, path: str) -> None:
    for name, fix in model.refused.items():
        if data.get(name):
            raise invalid(f"{path}.{name}".lstrip("."), f"is not supported here; {fix}")
    known = [field.alias or name for name, field in model.model_fields.items()]
    given = dict.fromkeys(
        name for name in data if name not in (*model.without_effect, *model.refused)
    )
    ignore_unknown(given, [*known, *model.read_elsewhere], path)


def string_field(data: object, path: str, name: str, default: str | None = None) -> str:
    """Read one string from the JSON object at `path`. Without a `default`, it is required."""
    value: str = getattr(parse(_model_with_string(name, default), data, path), name)
    return value


@cache
def _model_with_string(name: str, default: str | None) -> type[OpenObject]:
    fields: Json = {name: (str, ... if default is None else default)}
    return create_model(name, __base__=OpenObject, **fields)


def invalid(path: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{path}: {problem}", path)
