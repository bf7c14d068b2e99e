"""Runs the Engine and the frontends until the process is told to stop."""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from socket import socket

import uvicorn

from .._contracts.frontend import Frontend, FrontendSetup
from .._engine.local import LocalEngine
from .._errors import BoosterError, InvalidSettings
from .._plugins.registry import Plugins
from .app import build_app

logger = logging.getLogger(__name__)

_DRAIN_S = 5
_DROP_S = _DRAIN_S + 2  # for connections whose clients do not read their last error

Hook = Callable[[], Awaitable[None]]


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        engine: LocalEngine,
        frontends: Collection[Frontend],
        ready: Hook,
        drained: Hook,
    ) -> None:
        super().__init__(config)
        self._engine = engine
        self._frontends = frontends
        self._ready = ready
        self._drained = drained

    async def startup(self, sockets: list[socket] | None = None) -> None:
        await super().startup(sockets)
        await self._ready()

    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        """Answers get a while to finish. Then the Engine ends the rest with a clear error."""
        draining = asyncio.gather(super().shutdown(sockets), self._drain_frontends())
        await asyncio.wait([draining], timeout=_DRAIN_S)
        await self._drained()
        await self._engine.close()
        await draining

    async def _drain_frontends(self) -> None:
        """As uvicorn does its connections: until they end, time is up, or a second Ctrl-C."""
        draining = asyncio.gather(*(frontend.drain() for frontend in self._frontends))
        until = time.monotonic() + _DROP_S
        while not (draining.done() or self.force_exit or time.monotonic() > until):
            await asyncio.wait([draining], timeout=0.1)
        draining.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await draining

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """As uvicorn's, without raising the signal again before the Engine has closed."""
        before = {s: signal.signal(s, self.handle_exit) for s in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def make_frontends(setups: Mapping[str, FrontendSetup], plugins: Plugins) -> dict[str, Frontend]:
    frontends = {}
    for name, offer in plugins.offers("frontend").items():
        try:
            frontends[name] = offer.factory(setups[name])
        except BoosterError:
            raise
        except Exception as error:
            logger.warning("the frontend %s failed to start and is left out: %r", name, error)
    if not frontends:
        advice = "no API frontend is installed; run: booster install openai"
        raise InvalidSettings("; ".join([advice, *plugins.problems()]))
    return frontends


async def serve(
    engine: LocalEngine,
    frontends: dict[str, Frontend],
    sockets: list[socket],
    origins: Collection[str],
    ready: Hook,
    drained: Hook,
) -> None:
    config = uvicorn.Config(
        build_app(engine, frontends, origins),
        # Java's client sends `Upgrade: h2c` with a body, which httptools would lose.
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than clients keep idle connections, so they never reuse one that is closing.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=_DROP_S,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_a_fault)
    async with contextlib.AsyncExitStack() as stack:
        for frontend in frontends.values():
            await stack.enter_async_context(frontend.running())
        await _Server(config, engine, frontends.values(), ready, drained).serve(sockets)


def _is_a_fault(record: logging.LogRecord) -> bool:
    """uvicorn also logs clients' mistakes, and each connection that it drops at shutdown."""
    cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return record.levelno >= logging.ERROR and not cancelled
