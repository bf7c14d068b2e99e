"""`booster serve` and `booster chat`, which is also what bare `booster` does."""

from __future__ import annotations

import logging
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import click

from .._errors import InvalidSettings
from .._plugins.registry import Plugins
from .flags import given_flags, run_flags

if TYPE_CHECKING:
    from .._config.deployment import Deployment
    from .._contracts.engine import Engine
    from .._contracts.frontend import Frontend

logger = logging.getLogger(__name__)


@click.command()
@run_flags
@click.pass_obj
def serve(plugins: Plugins, /, **flags: Any) -> None:
    """Serve models over HTTP and gRPC."""
    _serve(plugins, flags)


@click.command()
@click.option("--system", metavar="TEXT", help="The system message.")
@click.option("--prompt", metavar="TEXT", help="Answer this once and leave.")
@click.option(
    "--image", "images", metavar="FILE", multiple=True, help="Goes with the first message."
)
@click.option("--chat", "stay", is_flag=True, help="Go on chatting after --prompt.")
@click.option("--server", is_flag=True, help="Serve instead, as `booster serve` does.")
@run_flags
@click.pass_obj
def chat(
    plugins: Plugins,
    /,
    system: str | None,
    prompt: str | None,
    images: tuple[str, ...],
    stay: bool,
    server: bool,
    **flags: Any,
) -> None:
    """Chat with a model in the terminal."""
    if server:
        if stay or images or prompt is not None or system is not None:
            raise InvalidSettings("--chat, --prompt, --image and --system do not go with --server")
        _serve(plugins, flags)
        return
    from .._engine.sync import SyncEngine
    from .output import show_profile
    from .terminal import Terminal

    settings = _begin(plugins, flags).pods()[0]
    defaults = {"sequences": 1, "overflow": "expand"}  # for one person's one conversation
    unset = {key: value for key, value in defaults.items() if key not in settings.model_fields_set}
    with SyncEngine(settings.model_copy(update=unset)) as engine:
        terminal = Terminal(engine, system, silent=bool(flags["silent"]))
        for path in images:
            terminal.attach(path)
        if prompt is not None:
            terminal.answer(prompt)
        if prompt is None or stay:
            terminal.run()
        if flags["profile"]:
            show_profile(engine.stats())


def _begin(plugins: Plugins, flags: dict[str, Any]) -> Deployment:
    from .._config.deployment import Deployment
    from .output import log_more, log_to_terminal

    terminal = log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(given_flags(flags), plugins)
    log_more(terminal, deployment.log, debug=deployment.config.debug)
    return deployment


def _serve(plugins: Plugins, flags: dict[str, Any]) -> None:
    import asyncio

    from .._contracts.frontend import FrontendSetup
    from .._server import listener, server
    from .output import show_profile

    deployment = _begin(plugins, flags)
    config = deployment.config
    engine = deployment.engine()
    setups = {
        name: FrontendSetup(
            engine=engine,
            server_id=config.id,
            folder=deployment.folder,
            options=options,
            host=config.host,
        )
        for name, options in deployment.frontend_options().items()
    }
    frontends = server.make_frontends(setups, plugins)
    for problem in plugins.problems():
        logger.warning("%s", problem)
    sockets = listener.listen(config.host, config.port)
    url = listener.url(config.host, sockets)
    origins = [origin.rstrip("/").lower() for origin in config.allow_origins]

    addresses: dict[str, str] = {}  # of the frontends that have a port of their own

    async def announce() -> None:
        logger.info("the server %s is at %s", config.id, " and ".join([url, *addresses.values()]))
        if not flags["silent"]:
            click.echo(await _banner(engine, url, addresses, frontends))

    async def sum_up() -> None:
        if flags["profile"]:
            show_profile(await engine.stats())

    async def run() -> None:
        async with AsyncExitStack() as stack:
            for name, frontend in frontends.items():
                if address := await stack.enter_async_context(frontend.listening()):
                    addresses[name] = address
            await stack.enter_async_context(engine)
            await server.serve(engine, frontends, sockets, origins, announce, sum_up)

    asyncio.run(run())


async def _banner(
    engine: Engine, url: str, addresses: dict[str, str], frontends: dict[str, Frontend]
) -> str:
    from .._models.display import printable

    lines, pods = [], [pod.model for pod in await engine.stats()]
    models = await engine.models()
    for model in models:
        if not (loaded := model.loaded):
            continue
        title = f" ({model.title})" if model.title != model.name else ""
        count = pods.count(model.name)
        room = f"cache {loaded.cache_tokens} tokens, {loaded.sequences} answers at once"
        lines.append(
            f"{model.name}{title}: {loaded.backend} on {loaded.device}; context {model.context}, "
            + (room if model.task == "generate" else f"made to {model.task}")
            + (f"; the first of {count} pods" if count > 1 else "")
            + f". Why: {loaded.reason}"
        )
    if waiting := [model.name for model in models if not model.loaded]:
        lines.append(
            f"Loaded when asked for: {', '.join(waiting[:8])}{', ...' * bool(waiting[8:])}"
        )
    if not models:
        lines.append(
            "No model is stored yet. Try: booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
        )
    over_http = [name for name, frontend in frontends.items() if frontend.routes()]
    places = [f"{url} ({', '.join(over_http) or 'status only'})"]
    places += [f"{address} ({name})" for name, address in addresses.items()]
    lines.append(f"Listening on {' and '.join(places)}")
    lines += [f"  {line}" for frontend in frontends.values() if (line := frontend.example(url))]
    return "\n".join(map(printable, lines))
