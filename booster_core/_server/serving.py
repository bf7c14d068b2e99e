"""Puts a server together from plain settings, and runs it."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from .._contracts.engine import Engine
from .._contracts.errors import InvalidSettings
from .._contracts.frontend import Frontend, FrontendSetup
from .._hooks.registry import Plugins
from . import listener
from .browsers import BrowserRules
from .gate import ServerGate
from .guarded_engine import GuardedEngine
from .server import Server, make_frontends

logger = logging.getLogger(__name__)

_REQUIRE_KEY_VARIABLE = "BOOSTER_REQUIRE_KEY"  # the container image sets it


def run_server(
    engine: Engine,
    gate: ServerGate,
    plugins: Plugins,
    *,
    server_id: str,
    host: str,
    port: int,
    folder: Path,
    frontend_options: Mapping[str, object],
    allow_origins: Sequence[str],
    allow_hosts: Sequence[str],
    on_ready: Callable[[str, Mapping[str, str], Mapping[str, Frontend]], Awaitable[None]],
    on_drained: Callable[[], Awaitable[None]],
    memory_mb: int | None = None,
) -> None:
    """Serve until told to stop. `on_ready` gets the URL, other ports' addresses and frontends.

    `memory_mb` is the Engine's limit, which the models that the server suggests must keep to.
    """
    guarded = GuardedEngine(engine, gate)
    setups = {
        name: FrontendSetup(
            engine=guarded, gate=gate, server_id=server_id, folder=folder, options=each, host=host
        )
        for name, each in frontend_options.items()
    }
    frontends = make_frontends(setups, plugins)
    for problem in plugins.problems():
        logger.warning("%s", problem)
    listener.allow_open_files(gate.limits.connections)
    sockets = listener.listen(host, port)
    url = listener.url(host, sockets[0].getsockname()[1], tls=gate.tls is not None)
    is_loopback = listener.is_loopback(sockets)
    if not is_loopback:
        if not gate.has_keys and os.environ.get(_REQUIRE_KEY_VARIABLE, "0") != "0":
            for each in sockets:
                each.close()
            raise InvalidSettings(
                f"the server has no API key, so anyone who reaches {host or 'it'} could use it",
                fix="set BOOSTER_API_KEY or --api-key-file, "
                f"or set {_REQUIRE_KEY_VARIABLE}=0 if it is meant to be open",
            )
        _warn_of_exposure(gate, host)
    known_hosts = [host, *allow_hosts] if is_loopback or allow_hosts else None
    browsers = BrowserRules(allow_origins, known_hosts)
    server = Server(engine, frontends, gate, browsers, plugins, memory_mb)

    async def announce() -> None:
        places = " and ".join([url, *server.addresses.values()])
        logger.info("the server %s is at %s", server_id, places)
        await on_ready(url, server.addresses, frontends)

    asyncio.run(server.run(sockets, announce, on_drained))


def _warn_of_exposure(gate: ServerGate, host: str) -> None:
    if not gate.has_keys:
        logger.error(  # an error, so that --silent shows it too
            "THIS SERVER IS OPEN: it listens on %s with no API key, so anyone who can reach it can "
            "run, pull and delete models, and read stored answers. Set --api-key-file.",
            host or "all addresses",
        )
        return
    if not gate.tls:
        logger.warning("keys cross the network unencrypted; set --tls-cert, or use a TLS proxy")
    if any(key.is_short for key in gate.keys.all):
        logger.warning("a key is short enough to guess; make one with: openssl rand -hex 24")
