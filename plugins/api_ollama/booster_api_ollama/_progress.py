"""Reports the progress of pull and create."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response

from booster_core import Engine, Progress

from ._wire import Json, json_response, lines_response


async def progress_response(
    engine: Engine, name: str, steps: AsyncGenerator[Progress, None], stream: bool
) -> Response:
    """`steps` end with the model `name` stored. Without `stream`, only the last line is sent."""
    lines = _lines(engine, name, steps)
    if stream:
        return await lines_response(lines)
    async with aclosing(lines):
        async for line in lines:
            last = line
    return json_response(last)


async def _lines(
    engine: Engine, name: str, steps: AsyncGenerator[Progress, None]
) -> AsyncGenerator[Json, None]:
    async with aclosing(steps):
        async for step in steps:
            yield _line(step)
    warnings = (await engine.model(name)).preset.warnings
    for warning in warnings:
        # A status is all that the `ollama` command shows.
        yield {"status": f"warning: {warning}"}
    yield {"status": "success"} | ({"warnings": warnings} if warnings else {})


def _line(step: Progress) -> Json:
    line: Json = {"status": step.stage}
    if step.digest:
        line = {"status": f"pulling {step.digest[:12]}", "digest": f"sha256:{step.digest}"}
    if step.total:
        line |= {"total": step.total, "completed": step.done}
    return line
