"""This module serves llama-server's `POST /completion` and `POST /infill`.

Infill is a completion whose prompt is the text around an editor's cursor. Both answer with one
result for each choice of each prompt, which `results.py` writes.
"""

from typing import Any, ClassVar

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Engine,
    GenerateRequest,
    Int,
    large_json_response,
    offload,
    parse_request,
    read_json,
)

from .._constraints import parse_constraint
from .._foreign_fields import LACKING
from .._generation import GENERATION_FIELDS, count_choices, generation_fields
from .._parsing import ClosedObject, FieldPaths, Json, OpenObject, Unsupported, client_paths
from .._prompts import parse_prompts
from .._replies import sse_response
from .results import Results
from .settings import LLAMA_FIELDS, with_llama_settings

_LIMIT_NAMES = ("n_predict",)


class _Body(ClosedObject):
    """What the bodies of both routes have."""

    other_fields = frozenset({*GENERATION_FIELDS, *LLAMA_FIELDS})
    unsupported: ClassVar[Unsupported] = LACKING

    n_cmpl: Int | None = None
    n: Int = 1
    n_probs: Int = Field(default=0, ge=0)
    return_tokens: bool = False
    response_fields: list[str] = Field(default=[], max_length=256, fail_fast=True)
    response_format: Any = None
    stream: bool = False

    def common_fields(self, data: Json, paths: FieldPaths) -> Json:
        paths["logprobs"] = "n_probs"
        choices = count_choices(self.n, self.n_cmpl, paths)
        return with_llama_settings(generation_fields(data, _LIMIT_NAMES, paths), data, paths) | {
            "n": choices,
            "logprobs": self.n_probs or None,
            "return_tokens": self.return_tokens,
            "constraint": parse_constraint(data, self.response_format, "response_format", paths),
        }


class LlamaCompletionBody(_Body):
    """The body of `POST /completion`."""

    prompt: Any


class _ExtraFile(OpenObject):
    """One entry of `input_extra`: text from another file, as context."""

    filename: str = "tmp"
    text: str


class InfillBody(_Body):
    """The body of `POST /infill`. Editors send the cursor's line up to the cursor as `prompt`."""

    input_prefix: str
    input_suffix: str
    input_extra: list[_ExtraFile] = Field(default=[], max_length=1024, fail_fast=True)
    prompt: str = ""


async def completion(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        return await _respond(engine, *await offload(_parse_completion, data, paths))


async def infill(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        return await _respond(engine, *await offload(_parse_infill, data, paths))


def _parse_completion(data: Json, paths: FieldPaths) -> tuple[_Body, list[GenerateRequest]]:
    body = LlamaCompletionBody.parse(data)
    return body, parse_prompts(body.prompt, body.common_fields(data, paths), paths)


def _parse_infill(data: Json, paths: FieldPaths) -> tuple[_Body, list[GenerateRequest]]:
    body = InfillBody.parse(data)
    paths |= {"prompt": "input_prefix", "suffix": "input_suffix", "files": "input_extra"}
    fields = body.common_fields(data, paths) | {
        "prompt": body.input_prefix + body.prompt,
        "suffix": body.input_suffix,
        "files": [{"name": extra.filename, "text": extra.text} for extra in body.input_extra],
        # An editor does not know the context, and shows nothing when a request is refused.
        "overflow": data.get("overflow", "trim"),
    }
    return body, [parse_request(GenerateRequest, fields)]


async def _respond(engine: Engine, body: _Body, requests: list[GenerateRequest]) -> Response:
    results = Results(engine, requests, body.response_fields)
    if body.stream:
        return await sse_response(results.stream())
    return await large_json_response(await results.whole())
