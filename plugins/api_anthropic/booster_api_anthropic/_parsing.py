"""A client's JSON is parsed with pydantic models, and each error names the field at fault."""

from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from booster_core import InvalidRequest, parse_request, refuse_unknown

Json = dict[str, Any]
FieldPaths = dict[str, str]
"""Maps the Engine's dotted path of a field to the client's, as `stop` to `stop_sequences`."""
Model = TypeVar("Model", bound=BaseModel)


class OpenObject(BaseModel):
    """A JSON object whose unknown fields are ignored, as clients leave their own in the history."""

    model_config = ConfigDict(strict=True)


class ClosedObject(OpenObject):
    """A JSON object whose unknown fields are refused, since they might have changed the answer."""

    without_effect: ClassVar[tuple[str, ...]] = ()


def parse(model: type[Model], data: object, path: str = "") -> Model:
    """Validate `data`, which stands at `path` in the body. A null field counts as absent."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
        if issubclass(model, ClosedObject):
            known = [field.alias or name for name, field in model.model_fields.items()]
            refuse_unknown(data, [*known, *model.without_effect], path)
    return parse_request(model, data, path)


def invalid(path: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{path}: {problem}", path)
