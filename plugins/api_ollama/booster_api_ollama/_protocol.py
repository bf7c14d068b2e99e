"""Ollama's routes share these conventions for bodies, streams, durations and errors."""

import re
import reprlib
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    InvalidRequest,
    ModelNotFound,
    large_json_response,
    offload,
    parse_request,
    read_json,
    stream_response,
)

from ._models.names import canonical_name, short_name

Json = dict[str, Any]
Options = Annotated[Json, Field(max_length=128)]
"""Ollama has about 40 options. Their number is bounded, since each typo costs a fuzzy search."""

_JSON = "application/json; charset=utf-8"
_FOREVER = -1.0
_MAX_DURATION_S = 2**63 / 1e9  # Go's largest duration, which clients send to mean "for ever"
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS_S)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_DURATION_PART.pattern})+)")


class OllamaObject(BaseModel):
    """A JSON object. As in Ollama, keys ignore letter case, and unknown ones are skipped."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {key.lower(): value for key, value in data.items() if value is not None}

    @classmethod
    async def read(cls, request: Request) -> Self:
        return await offload(parse_request, cls, await read_json(request))


class ModelBody(OllamaObject):
    """A body that asks a model for work. With no input, it only loads or unloads the model."""

    model: str = ""
    options: Options = Field(default_factory=dict)
    keep_alive: Any = None

    def common_fields(self) -> Json:
        """The fields that every request for the Engine has."""
        return {"model": short_name(self.model), "keep_alive_s": keep_alive_s(self.keep_alive)}


class NamedBody(OllamaObject):
    """A body that names a model."""

    model: str = ""
    name: str = ""
    """What older clients call `model`."""

    @property
    def model_name(self) -> str:
        return self.model or self.name


def json_response(content: Json, status: int = 200) -> Response:
    return Response(_encode(content), status, media_type=_JSON)


async def large_response(content: Json) -> Response:
    return await large_json_response(content, _JSON)


async def ndjson_response(
    lines: AsyncGenerator[Json | None, None], heartbeat: Callable[[], Json] | None = None
) -> Response:
    """Stream JSON lines. A None just sends the headers. After those, an error is the last line."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(lines):
            async for line in lines:
                yield b"" if line is None else _encode(line) + b"\n"

    return await stream_response(
        chunks(),
        "application/x-ndjson",
        filler=(lambda: _encode(heartbeat()) + b"\n") if heartbeat else None,
        on_error=lambda error, _: _encode({"error": str(error)}) + b"\n",
    )


def without_empty(**fields: object) -> Json:
    """Leave out the empty fields, as Go's `omitempty` does."""
    return {key: value for key, value in fields.items() if value}


def keep_alive_s(value: object) -> float | None:
    """Parse `keep_alive`: a number of seconds, or a duration as Go writes it, such as `1h30m`."""
    if value is None:
        return None
    if isinstance(value, str) and len(value) < 100 and _DURATION.fullmatch(value):
        seconds = sum(float(n) * _UNITS_S[unit] for n, unit in _DURATION_PART.findall(value))
        value = -seconds if value.startswith("-") else seconds
    if isinstance(value, bool) or not isinstance(value, int | float):
        problem = 'should be a number of seconds or a duration such as "5m"'
        raise InvalidRequest(f"keep_alive: {problem}, not {reprlib.repr(value)}", "keep_alive")
    return float(value) if 0 <= value < _MAX_DURATION_S else _FOREVER


def nanoseconds(seconds: float) -> int:
    """The result is never 0, since clients divide by a duration."""
    return max(1, round(seconds * 1e9))


def timestamp(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat().replace("+00:00", "Z")


@contextmanager
def model_lookup(name: str) -> Iterator[None]:
    """Report a malformed name as a 400, and a missing model in the words that clients look for."""
    try:
        yield
    except ModelNotFound as error:
        if name:
            canonical_name(name)
        if not error.fix:  # a message in one piece names the model itself
            raise
        reason = ", as the name fits several models" if error.is_ambiguous else ""
        raise ModelNotFound(f"model '{name}' not found{reason}", fix=error.fix) from None


def _encode(content: Json) -> bytes:
    # A GGUF file's metadata may hold numbers that JSON has no form for.
    return to_json(content, inf_nan_mode="null")
