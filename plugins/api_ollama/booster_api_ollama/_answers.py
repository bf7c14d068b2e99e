"""Answers chat and generate."""

import time

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, InvalidRequest, offload

from ._durations import keep_alive_s
from ._models.names import without_defaults
from ._replies import Reply
from ._requests import Question
from ._wire import json_response, large_response, lines_response, looking_for, read_body


async def answer(engine: Engine, kind: type[Question], request: Request) -> Response:
    began = time.perf_counter()
    body = await read_body(request, kind)
    with looking_for(body.model):
        info = await engine.model(name := without_defaults(body.model))
        reply = Reply(body, body.model or info.name, began)
        body.refuse_unsupported()
        if body.is_empty:
            reason = await _load_or_unload(engine, name, body)
            return json_response(reply.part() | {"done": True, "done_reason": reason})
        if body.think and not (await engine.describe(name)).reasons:
            # Clients look for these words.
            raise InvalidRequest(f'"{info.name}" does not support thinking; leave think out')
        try:
            events = engine.generate(await offload(body.request, info))
            if body.stream:
                return await lines_response(reply.lines(events), filler=reply.part)
            return await large_response(await reply.whole(events))
        except InvalidRequest as error:
            raise error.renamed(body.field_names()) from None


async def _load_or_unload(engine: Engine, name: str, body: Question) -> str:
    seconds = keep_alive_s(body.keep_alive)
    if seconds == 0:
        await engine.unload(name)
        return "unload"
    context = (await offload(body.parameters)).context
    await engine.load(name, context=context, keep_alive_s=seconds)
    return "load"
