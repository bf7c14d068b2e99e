"""This module serves the routes that change the store: pull, create, copy, delete and blobs."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, InvalidRequest, NotFound, Preset, Progress, offload

from ._models.creating import pull_if_missing
from ._models.names import canonical_name, pull_reference, short_name
from ._models.presets import make_preset
from ._protocol import (
    Json,
    NamedBody,
    OllamaObject,
    Options,
    json_response,
    model_lookup,
    ndjson_response,
    without_empty,
)
from ._requests import MessageBodies, parse_messages, refuse_if_asked


class PullBody(NamedBody):
    """The body of `POST /api/pull`."""

    stream: bool = True
    insecure: bool = False


class CreateBody(NamedBody):
    """The body of `POST /api/create`: a Modelfile that the client has parsed."""

    stream: bool = True
    base: str = Field(default="", alias="from")
    files: dict[str, str] = Field(default={}, max_length=4096, fail_fast=True)
    adapters: dict[str, str] = Field(default={}, max_length=4096, fail_fast=True)
    quantize: str = ""
    quantization: str = ""
    """What older clients call `quantize`."""
    system: str = ""
    template: str = ""
    parameters: Options = Field(default_factory=dict)
    messages: MessageBodies = Field(default=[])
    license: Annotated[list[str], Field(fail_fast=True)] | str = ""
    renderer: str = ""
    parser: str = ""
    remote_host: str = ""
    modelfile: str = ""

    def refuse_unsupported(self) -> None:
        refuse_if_asked(self.model_dump(include={"remote_host", "modelfile", "renderer", "parser"}))
        for index, message in enumerate(self.messages):  # a Modelfile's messages hold only text
            beyond_text = message.model_dump(include={"images", "tool_calls", "thinking"})
            refuse_if_asked(beyond_text, f"messages.{index}.")

    def preset(self, base: Preset | None) -> Preset:
        return make_preset(
            base,
            system=self.system,
            template=self.template,
            parameters=self.parameters,
            messages=parse_messages(self.messages),
            license=self.license,
        )


class CopyBody(OllamaObject):
    """The body of `POST /api/copy`."""

    source: str = Field(min_length=1)
    destination: str


async def pull(engine: Engine, request: Request) -> Response:
    body = await PullBody.read(request)
    reference, name = pull_reference(body.model_name, body.insecure)
    return await _progress_response(engine, name, _pull(engine, reference, name), body.stream)


async def create(engine: Engine, request: Request) -> Response:
    body = await CreateBody.read(request)
    name = canonical_name(body.model_name)
    await offload(body.refuse_unsupported)
    if not (body.base or body.files):
        raise InvalidRequest("give 'from' or 'files'", "from")
    return await _progress_response(engine, name, _create(engine, name, body), body.stream)


async def copy(engine: Engine, request: Request) -> Response:
    body = await CopyBody.read(request)
    name = canonical_name(body.destination)
    with model_lookup(body.source):
        async with aclosing(engine.library.create(name, base=short_name(body.source))) as steps:
            async for _ in steps:
                pass
    return Response()


async def delete(engine: Engine, request: Request) -> Response:
    name = (await NamedBody.read(request)).model_name
    if not name:
        raise InvalidRequest("model: is required", "model")
    with model_lookup(name):
        await engine.library.remove(short_name(name))
    return Response()


async def _pull(engine: Engine, reference: str, name: str) -> AsyncGenerator[Progress, None]:
    async with aclosing(engine.library.pull(reference, name=name)) as steps:
        # The first line follows `pull`, so that a refusal still gets its HTTP status.
        yield Progress(stage="pulling manifest")
        async for step in steps:
            yield step


async def _create(engine: Engine, name: str, body: CreateBody) -> AsyncGenerator[Progress, None]:
    files = {file: _parse_digest(digest) for file, digest in body.files.items()}
    adapters = [_parse_digest(digest) for digest in body.adapters.values()]
    # The preset is made first, so that a mistake in it is found before a long download.
    preset = await offload(body.preset, None)
    if body.base:
        async with aclosing(pull_if_missing(engine, body.base)) as steps:
            async for step in steps:
                yield step
        base = await engine.model(short_name(body.base))
        preset = await offload(body.preset, base.preset)
    steps = engine.library.create(
        name,
        base=short_name(body.base) or None,
        files=files or None,
        adapters=adapters or None,
        quant=(body.quantize or body.quantization).upper() or None,
        preset=preset,
    )
    async with aclosing(steps):
        async for step in steps:
            yield step


async def _progress_response(
    engine: Engine, name: str, steps: AsyncGenerator[Progress, None], stream: bool
) -> Response:
    """Report `steps`, which store the model `name`. Without `stream`, send only the last line."""
    lines = _progress_lines(engine, name, steps)
    if stream:
        return await ndjson_response(lines)
    async with aclosing(lines):
        async for line in lines:
            last = line
    return json_response(last)


async def _progress_lines(
    engine: Engine, name: str, steps: AsyncGenerator[Progress, None]
) -> AsyncGenerator[Json, None]:
    async with aclosing(steps):
        async for step in steps:
            line: Json = {"status": step.stage}
            if step.digest:
                line = {"status": f"pulling {step.digest[:12]}", "digest": f"sha256:{step.digest}"}
            if step.total:
                line |= {"total": step.total, "completed": step.done}
            yield line
    warnings = (await engine.model(name)).preset.warnings
    for warning in warnings:
        yield {"status": f"warning: {warning}"}  # the `ollama` command shows only `status`
    yield {"status": "success"} | without_empty(warnings=warnings)


def _parse_digest(text: str) -> str:
    if not (match := re.fullmatch(r"sha256[:-]([0-9a-fA-F]{64})", text)):
        raise InvalidRequest(f"invalid digest {text[:100]!r}; it is sha256: and 64 hex digits")
    return match[1].lower()


async def has_blob(engine: Engine, request: Request) -> Response:
    digest = _parse_digest(request.path_params["digest"])
    if not await engine.library.has_upload(digest):
        raise NotFound(f"blob sha256:{digest} not found")
    return Response()


async def upload_blob(engine: Engine, request: Request) -> Response:
    digest = _parse_digest(request.path_params["digest"])
    if await engine.library.has_upload(digest):
        return Response()
    await engine.library.upload(digest, request.stream())
    return Response(status_code=201)
