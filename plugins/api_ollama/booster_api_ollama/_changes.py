"""The routes that change the store: pull, create, copy and delete."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, InvalidRequest, Preset, Progress, offload

from ._blobs import read_digest
from ._messages import MessageBodies, read_messages
from ._models.bases import pull_if_missing
from ._models.names import check_name, pull_reference, without_defaults
from ._models.presets import make_preset
from ._progress import progress_response
from ._requests import refuse_if_asked
from ._wire import Body, NamedBody, Options, looking_for, read_body


class PullBody(NamedBody):
    stream: bool = True
    insecure: bool = False


class CreateBody(NamedBody):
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
        for at, message in enumerate(self.messages):  # a Modelfile has no way to write these
            beyond_text = message.model_dump(include={"images", "tool_calls", "thinking"})
            refuse_if_asked(beyond_text, f"messages.{at}.")

    def preset(self, base: Preset | None) -> Preset:
        return make_preset(
            base,
            system=self.system,
            template=self.template,
            parameters=self.parameters,
            messages=read_messages(self.messages),
            license=self.license,
        )


class CopyBody(Body):
    source: str = Field(min_length=1)
    destination: str


async def pull(engine: Engine, request: Request) -> Response:
    body = await read_body(request, PullBody)
    reference, name = pull_reference(body.named, body.insecure)
    return await progress_response(engine, name, _pull(engine, reference, name), body.stream)


async def create(engine: Engine, request: Request) -> Response:
    body = await read_body(request, CreateBody)
    name = check_name(body.named)
    await offload(body.refuse_unsupported)
    if not (body.base or body.files):
        raise InvalidRequest("give 'from' or 'files'", "from")
    return await progress_response(engine, name, _create(engine, name, body), body.stream)


async def copy(engine: Engine, request: Request) -> Response:
    body = await read_body(request, CopyBody)
    name = check_name(body.destination)
    with looking_for(body.source):
        async with aclosing(
            engine.library.create(name, base=without_defaults(body.source))
        ) as steps:
            async for _ in steps:
                pass
    return Response()


async def delete(engine: Engine, request: Request) -> Response:
    if not (name := (await read_body(request, NamedBody)).named):
        raise InvalidRequest("model: is required", "model")
    with looking_for(name):
        await engine.library.remove(without_defaults(name))
    return Response()


async def _pull(engine: Engine, reference: str, name: str) -> AsyncGenerator[Progress, None]:
    async with aclosing(engine.library.pull(reference, name=name)) as steps:
        yield Progress(stage="pulling manifest")  # only now, so that a refusal has its status
        async for step in steps:
            yield step


async def _create(engine: Engine, name: str, body: CreateBody) -> AsyncGenerator[Progress, None]:
    files = {file: read_digest(digest) for file, digest in body.files.items()}
    adapters = [read_digest(digest) for digest in body.adapters.values()]
    # Made first, so that a mistake in it is found before a long download.
    preset = await offload(body.preset, None)
    if body.base:
        async with aclosing(pull_if_missing(engine, body.base)) as steps:
            async for step in steps:
                yield step
        base = await engine.model(without_defaults(body.base))
        preset = await offload(body.preset, base.preset)
    steps = engine.library.create(
        name,
        base=without_defaults(body.base) or None,
        files=files or None,
        adapters=adapters or None,
        quant=(body.quantize or body.quantization).upper() or None,
        preset=preset,
    )
    async with aclosing(steps):
        async for step in steps:
            yield step
