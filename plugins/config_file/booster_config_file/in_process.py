"""Runs one frontend behind a server's own routing and guards, but with no port and no keys."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.types import ASGIApp

from booster_core import Engine, Frontend, FrontendSetup, ServerLimits
from booster_core._server.app import build_app
from booster_core._server.browsers import BrowserRules
from booster_core._server.gate import ServerGate
from booster_core._server.guarded_engine import GuardedEngine
from booster_core._server.keys import Keys

# Quotas share a server among its clients. Here the only client is the command itself.
_NO_QUOTAS = dict.fromkeys(("queue", "key_requests", "key_requests_per_minute"), 10**9)


@asynccontextmanager
async def frontend_app(
    factory: Callable[[FrontendSetup], Frontend],
    options: object,
    engine: Engine,
    limits: ServerLimits,
    server_id: str,
) -> AsyncIterator[ASGIApp]:
    """Start a frontend on a running Engine, and give its routes as an ASGI application."""
    gate = ServerGate(Keys(), limits.model_copy(update=_NO_QUOTAS))
    with TemporaryDirectory(prefix="booster-") as folder:
        setup = FrontendSetup(
            engine=GuardedEngine(engine, gate),
            gate=gate,
            server_id=server_id,
            folder=Path(folder),
            options=options,
        )
        frontend = factory(setup)
        async with frontend.running():
            gate.open()
            yield build_app({"frontend": frontend}, gate, BrowserRules((), None))
