"""Reading one object of a request, so that an error has the path to the field at fault."""

from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from booster_core import InvalidRequest, parse_request, refuse_unknown

Json = dict[str, Any]


class Fields(BaseModel):
    """Keys that it does not define are skipped, as clients leave their own in the history."""

    model_config = ConfigDict(strict=True)


class Settings(Fields):
    """A key that it does not define is refused, unless it cannot change the answer."""

    without_effect: ClassVar[tuple[str, ...]] = ()


Model = TypeVar("Model", bound=BaseModel)


def read(model: type[Model], data: object, where: str = "") -> Model:
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
        if issubclass(model, Settings):
            known = [field.alias or name for name, field in model.model_fields.items()]
            refuse_unknown(data, [*known, *model.without_effect], where)
    return parse_request(model, data, where)


def refusal(field: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{field}: {problem}", field) if field else InvalidRequest(problem)
