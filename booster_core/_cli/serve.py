"""`booster serve`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import click

from .._plugins.registry import Plugins
from .model_options import model_options, model_settings

if TYPE_CHECKING:
    from .._contracts.engine import Engine
    from .._contracts.frontend import Frontend

logger = logging.getLogger(__name__)


@click.command()
@model_options
@click.option("--host", default="127.0.0.1", show_default=True, metavar="HOST")
@click.option("--port", default=8080, show_default=True, type=click.IntRange(0, 65535), metavar="N")
@click.option(
    "--allow-origin",
    "origins",
    metavar="URL",
    multiple=True,
    help="Let the web page at this origin call the server; may be repeated.",
)
@click.pass_obj
def serve(
    plugins: Plugins, /, host: str, port: int, origins: tuple[str, ...], **flags: Any
) -> None:
    """Serve a model over HTTP."""
    import asyncio

    from .._engine.local import LocalEngine
    from .._server import listener, server

    engine = LocalEngine(model_settings(flags))
    frontends = server.make_frontends(engine, plugins)
    for problem in plugins.problems():
        logger.warning("%s", problem)
    sockets = listener.listen(host, port)
    url = listener.url(host, sockets)
    allowed = [origin.rstrip("/").lower() for origin in origins]

    async def run() -> None:
        async with engine:
            await server.serve(
                engine, frontends, sockets, allowed, lambda: _announce(engine, url, frontends)
            )

    asyncio.run(run())


async def _announce(engine: Engine, url: str, frontends: dict[str, Frontend]) -> None:
    for model in await engine.models():
        click.echo(
            f"{model.name}: {model.backend} on {model.device}; context {model.context}, "
            f"cache {model.cache_tokens} tokens, {model.sequences} answers at once"
        )
    examples = filter(None, (frontend.example(url) for frontend in frontends.values()))
    lines = [f"Listening on {url} ({', '.join(frontends)})", *(f"  {line}" for line in examples)]
    click.echo("\n".join(lines))
