"""The pydantic types that requests and settings are built from, and their validation.

Each error is worded as a sentence with the field, the value and the fix.
"""

import difflib
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from .errors import InvalidRequest, InvalidSettings

Model = TypeVar("Model", bound=BaseModel)

_MANY_KEYS = 100

_brief = reprlib.Repr()
_brief.maxstring = 60
_brief.maxlevel = 2


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Int = Annotated[int, BeforeValidator(_not_boolean)]
Float = Annotated[float, BeforeValidator(_not_boolean)]
"""Numbers that refuse booleans. pydantic's own take `true`, and so YAML's `on`, for 1."""


class Data(BaseModel):
    """A frozen model that refuses unknown fields, infinity and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def parse_request(model: type[Model], data: object, where: str = "") -> Model:
    """Validate `data` as a pydantic `model`, or raise InvalidRequest with the field at fault.

    If `data` is only a part of a request, `where` is the dotted path to it.
    """
    if isinstance(data, dict) and model.model_config.get("extra") == "forbid":
        data = _keep_first_unknown_key(data, model)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        inner, problem = _explain(error, model)
        field = ".".join(part for part in (where, inner) if part)
        raise InvalidRequest(f"{field}: {problem}" if field else problem, field or None) from None


def refuse_unknown(given: Iterable[str], known: Collection[str], where: str = "") -> None:
    """Raise InvalidRequest for a field that is not known, as it might have changed the answer."""
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(key[:100], known, n=1, cutoff=0.75)
            advice = f"did you mean {close[0]!r}?" if close else "leave it out"
            field = f"{where}.{key[:100]}".removeprefix(".")
            raise InvalidRequest(f"this server does not know the field {field!r}; {advice}", field)


def parse_options(model: type[Model] | None, values: Mapping[str, object], owner: str) -> Any:
    """Validate the settings of `owner`, or raise InvalidSettings. Unknown keys never pass."""
    known = {fold(name): name for name in (model.model_fields if model else ())}
    named = {}
    for key, value in values.items():
        if fold(key) not in known:
            advice = suggest(key, known.values())
            raise InvalidSettings(f"{owner} has no option {brief(key)}; {advice}")
        named[known[fold(key)]] = value
    try:
        return parse_request(model, named) if model else None
    except InvalidRequest as error:
        raise InvalidSettings(f"{owner}: {error}") from None


def fold(key: str) -> str:
    """Normalize a key, so that keys match in any letter case and with or without `_` and `-`."""
    return key.lower().replace("_", "").replace("-", "").strip()


def suggest(word: str, known: Iterable[str]) -> str:
    """The advice to give after an unknown `word`: the closest known one, or else all of them."""
    known = list(known)
    if close := difflib.get_close_matches(word[:100].lower(), known, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}?"
    return f"known: {', '.join(known) or 'none'}"


def brief(value: object) -> str:
    """A user's value, made safe for a message: quoted, escaped and short."""
    return _brief.repr(value)


def _keep_first_unknown_key(data: dict[Any, Any], model: type[BaseModel]) -> dict[Any, Any]:
    """Only the first unknown key is reported, and pydantic would make an error for every one."""
    if len(data) < _MANY_KEYS:
        return data
    known = {*model.model_fields, *(field.alias for field in model.model_fields.values())}
    first = next((key for key in data if key not in known), None)
    return {key: value for key, value in data.items() if key in known or key == first}


def _explain(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """The field and the problem of the first fault that pydantic found."""
    fault = error.errors(include_url=False)[0]
    location = [str(part)[:100] for part in fault["loc"] if part != "[key]"]
    field = ".".join(location)
    match fault["type"]:
        case "missing":
            return field, "is required"
        case "extra_forbidden" if len(location) == 1:
            return field, f"unknown field; {suggest(field, model.model_fields)}"
        case "extra_forbidden":
            return field, "unknown field"
        case "value_error":
            return field, str(fault["ctx"]["error"])
        case "model_type" | "dict_type":
            return field, f"should be an object, not {brief(fault['input'])}"
        case "tuple_type" | "list_type":
            return field, f"should be a list, not {brief(fault['input'])}"
        case "too_long":
            return field, f"may have at most {fault['ctx']['max_length']} items"
        case "too_short":
            return field, "may not be empty"
    problem = fault["msg"].removeprefix("Input ").removeprefix("String ")
    return field, f"{problem.split(', unable')[0]}, not {brief(fault['input'])}"
