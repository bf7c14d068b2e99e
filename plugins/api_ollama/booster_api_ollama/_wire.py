"""How bodies, times and errors are written in Ollama's protocol."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    BoosterError,
    ModelNotFound,
    large_json_response,
    offload,
    parse_request,
    read_json,
    stream_response,
)

from ._models.names import check_name

Json = dict[str, Any]
Options = Annotated[Json, Field(max_length=128)]
"""Ollama has about 40. Each unknown one costs a search for the name that was meant."""

_JSON = "application/json; charset=utf-8"


class Body(BaseModel):
    """As in Ollama, keys match in any letter case and those that it does not define are skipped."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {key.lower(): value for key, value in data.items() if value is not None}


class NamedBody(Body):
    model: str = ""
    name: str = ""
    """What older clients call `model`."""

    @property
    def named(self) -> str:
        return self.model or self.name


SomeBody = TypeVar("SomeBody", bound=Body)


async def read_body(request: Request, body: type[SomeBody]) -> SomeBody:
    return await offload(parse_request, body, await read_json(request))


def json_response(content: Json, status: int = 200) -> Response:
    return Response(_encode(content), status, media_type=_JSON)


async def large_response(content: Json) -> Response:
    return await large_json_response(content, _JSON)


async def lines_response(
    lines: AsyncGenerator[Json | None, None], filler: Callable[[], Json] | None = None
) -> Response:
    """Stream JSON lines. None only sends the headers, after which an error is the last line."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        begun = False
        try:
            async with aclosing(lines):
                async for line in lines:
                    begun = True
                    yield b"" if line is None else _encode(line) + b"\n"
        except BoosterError as error:
            if not begun:
                raise
            yield _encode({"error": str(error)}) + b"\n"

    line = (lambda: _encode(filler()) + b"\n") if filler else None
    return await stream_response(chunks(), "application/x-ndjson", filler=line)


def nanoseconds(seconds: float) -> int:
    """Never 0, since clients divide by it."""
    return max(1, round(seconds * 1e9))


def timestamp(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat().replace("+00:00", "Z")


@contextmanager
def looking_for(name: str) -> Iterator[None]:
    """Tell a missing model (404, in the words that clients look for) from a bad name (400)."""
    try:
        yield
    except ModelNotFound as error:
        if name:
            check_name(name)
        advice = str(error).partition("; ")[2] or error
        raise ModelNotFound(f"model '{name}' not found; {advice}") from None


def _encode(content: Json) -> bytes:
    # A GGUF file's metadata may hold numbers that JSON has no form for.
    return to_json(content, inf_nan_mode="null")
