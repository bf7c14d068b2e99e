"""Ollama's routes share these conventions for bodies, streams, durations and errors."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, Strict, model_validator
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Int,
    ModelNotFound,
    large_json_response,
    offload,
    parse_keep_alive,
    parse_request,
    read_json,
    report_ignored,
    stream_response,
)

from ._models.names import canonical_name, short_name

Json = dict[str, Any]
Options = Annotated[Json, Field(max_length=128)]
"""Ollama has about 40 options. Their number is bounded, since each typo costs a fuzzy search."""

_JSON = "application/json; charset=utf-8"
_MAX_REPORTED_FIELDS = 16
Count = Annotated[Int, Strict(False)]
"""A whole number, which a settings form may send in quotes."""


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
        return await offload(cls._parse_body, await read_json(request))

    @classmethod
    def _parse_body(cls, data: Json) -> Self:
        """Even a misspelt field is only reported, since clients that work with Ollama send some."""
        known = {field.alias or name for name, field in cls.model_fields.items()}
        unknown = (
            key
            for key, value in data.items()
            if value not in ("", [], {}) and key.lower() not in known
        )
        report_ignored(islice(unknown, _MAX_REPORTED_FIELDS))
        return parse_request(cls, data)


class ModelBody(OllamaObject):
    """A body that asks a model for work. With no input, it only loads or unloads the model."""

    model: str = ""
    options: Options = Field(default_factory=dict)
    keep_alive: Any = None

    def common_fields(self) -> Json:
        """The fields that every request for the Engine has."""
        return {"model": short_name(self.model), "keep_alive_s": parse_keep_alive(self.keep_alive)}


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
