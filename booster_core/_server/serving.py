"""Puts a server together from a deployment, and runs it."""

import asyncio
import logging
from socket import socket

import click

from booster_config_file.deployment import Deployment

from .._contracts.engine import Engine
from .._contracts.frontend import FrontendSetup
from .._hooks.registry import Plugins
from . import listener
from .banner import banner, show_profile
from .browsers import BrowserRules
from .gate import ServerGate
from .guarded_engine import GuardedEngine
from .server import Server, make_frontends

logger = logging.getLogger(__name__)


def run_server(deployment: Deployment, plugins: Plugins, engine: Engine) -> None:
    config, flags = deployment.config, deployment.flags.values
    gate = ServerGate(deployment.keys(), deployment.limits, deployment.tls())
    guarded = GuardedEngine(engine, gate)
    setups = {
        name: FrontendSetup(
            engine=guarded,
            gate=gate,
            server_id=config.id,
            folder=deployment.folder,
            options=options,
            host=config.host,
        )
        for name, options in deployment.frontend_options().items()
    }
    frontends = make_frontends(setups, plugins)
    for problem in plugins.problems():
        logger.warning("%s", problem)
    listener.allow_open_files(gate.limits.connections)
    sockets = listener.listen(config.host, config.port)
    url = listener.url(config.host, sockets[0].getsockname()[1], tls=gate.tls is not None)
    _warn_of_exposure(gate, config.host, sockets)
    checks_host = listener.is_loopback(sockets) or config.allow_hosts
    hosts = [config.host, *config.allow_hosts] if checks_host else None
    server = Server(engine, frontends, gate, BrowserRules(config.allow_origins, hosts), plugins)

    async def announce() -> None:
        places = " and ".join([url, *server.addresses.values()])
        logger.info("the server %s is at %s", config.id, places)
        if not flags.get("silent"):
            click.echo(await banner(engine, url, server.addresses, frontends, gate.keys))

    async def sum_up() -> None:
        if flags.get("profile"):
            show_profile(await engine.stats())

    asyncio.run(server.run(sockets, announce, sum_up))


def _warn_of_exposure(gate: ServerGate, host: str, sockets: list[socket]) -> None:
    if listener.is_loopback(sockets):
        return
    if not gate.has_keys:
        # An error, so that --silent shows it too.
        logger.error(
            "THIS SERVER IS OPEN: it listens on %s with no API key, so anyone who can reach it can "
            "run, pull and delete models, and read stored answers. Set --api-key-file.",
            host or "all addresses",
        )
        return
    if not gate.tls:
        logger.warning("keys cross the network unencrypted; set --tls-cert, or use a TLS proxy")
    if any(key.is_short for key in gate.keys.all):
        logger.warning("a key is short enough to guess; make one with: openssl rand -hex 24")
