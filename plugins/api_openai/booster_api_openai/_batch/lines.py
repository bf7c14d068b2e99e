"""Reads the input file a line at a time. Each line becomes a request, or a note of its fault."""

import hashlib
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic_core import from_json

from booster_core import InvalidRequest, InvalidSettings, Task

from .._parsing import Json, OpenObject, invalid

TASKS: dict[str, Task] = {
    "/v1/chat/completions": "generate",
    "/v1/completions": "generate",
    "/v1/responses": "generate",
    "/v1/embeddings": "embed",
    "/v1/rerank": "rerank",
}
"""The URLs that a line may name, with the kind of model that each needs."""

_ONE_OBJECT = "each line should be one JSON object"


class _LineFields(OpenObject):
    """A line of the file. Its `body` is checked by the route that it is posted to."""

    custom_id: str = Field(min_length=1, max_length=1024)
    method: Literal["POST", "post"] = "POST"
    url: str
    body: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class BatchRequest:
    """A line that can be posted."""

    line: int
    custom_id: str
    url: str
    body: Json
    digest: str
    """A hash of what is asked. It goes into the result, so that a later run notices an edit."""


@dataclass(frozen=True, kw_only=True)
class BadLine:
    """A line that holds no request."""

    line: int
    custom_id: str | None
    problem: str


def read_lines(path: Path, body_mb: int, model: str | None) -> Iterator[BatchRequest | BadLine]:
    """Yield each line that is not blank. `model` is the flag's value, which the digests cover."""
    for number, text in enumerate(_texts(path, body_mb << 20), 1):
        data = None
        try:
            if text is None:
                raise InvalidRequest(
                    f"is larger than {body_mb} MiB; send less, or raise --limit body_mb"
                )
            # Files that were joined end to end can have a byte order mark in the middle.
            if text := text.lstrip("\ufeff").rstrip():
                data = _parse_object(text)
                yield _as_request(data, number, model)
        except InvalidRequest as error:
            given_id = data.get("custom_id") if data else None
            custom_id = given_id if isinstance(given_id, str) else None
            yield BadLine(line=number, custom_id=custom_id, problem=str(error))


def _texts(path: Path, max_characters: int) -> Iterator[str | None]:
    """Yield the lines of a UTF-8 or UTF-16 file. A line that is too long is skipped, as None."""
    try:
        with path.open("rb") as data:
            encoding = json.detect_encoding(data.peek(4)[:4])
            # Bytes that are not UTF-8 are kept as surrogates, so that they spoil only their line.
            file = io.TextIOWrapper(data, encoding, errors="surrogateescape")
            while text := file.readline(max_characters + 1):
                if len(text) <= max_characters:
                    yield text
                    continue
                while text and not text.endswith("\n"):
                    text = file.readline(max_characters)
                yield None
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise InvalidSettings(f"{path} is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def _parse_object(text: str) -> Json:
    try:
        data = from_json(text.encode(), allow_inf_nan=False)
    except UnicodeEncodeError:
        raise InvalidRequest("is not UTF-8; save the file as UTF-8") from None
    except ValueError as error:
        cause = str(error).replace("line 1 column", "column")
        raise InvalidRequest(f"is not valid JSON ({cause}); {_ONE_OBJECT}") from None
    if not isinstance(data, dict):
        raise InvalidRequest(f"is not in braces; {_ONE_OBJECT}")
    return data


def _as_request(data: Json, line: int, model: str | None) -> BatchRequest:
    fields = _LineFields.parse(data)
    url = "/v1/" + fields.url.strip("/").removeprefix("v1/")
    if url not in TASKS:
        raise invalid("url", f"should be one of {', '.join(TASKS)}, not {fields.url[:60]!r}")
    # The body is hashed as it was parsed, so a file that was only saved anew has the same digests.
    asked = json.dumps([fields.custom_id, url, fields.body, model])
    digest = hashlib.sha256(asked.encode()).hexdigest()[:32]
    return BatchRequest(
        line=line, custom_id=fields.custom_id, url=url, body=fields.body, digest=digest
    )
