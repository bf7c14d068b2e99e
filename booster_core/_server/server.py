"""Runs the Engine and the frontends until the process is told to stop."""

import asyncio
import contextlib
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from socket import socket
from typing import Any

import uvicorn

from booster_api_status.about import About

from .._contracts.engine import Engine
from .._contracts.errors import BoosterError, InvalidSettings
from .._contracts.frontend import Frontend, FrontendSetup
from .._hooks.registry import Plugins
from .app import build_app
from .browsers import BrowserRules
from .connection import Connection, tls_context
from .gate import ServerGate
from .guarded_engine import GuardedEngine
from .status import Status
from .systemd import notify, watched

logger = logging.getLogger(__name__)

LAST_WORDS_S = 2
"""After the drain, for clients to read the errors that end their answers."""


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
        advice = f"no API frontend is installed; {plugins.adviser.for_offer('frontend')}"
        raise InvalidSettings("; ".join([advice, *plugins.gaps()]))
    return frontends


def with_the_cores(
    frontends: Mapping[str, Frontend], engine: Engine, gate: ServerGate, plugins: Plugins
) -> dict[str, Frontend]:
    described = {**frontends, "core.about": About(GuardedEngine(engine, gate), plugins, frontends)}
    return {**described, "the core": Status(engine, described, gate)}


class _Http(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are Server's


class Server:
    def __init__(
        self,
        engine: Engine,
        frontends: Mapping[str, Frontend],
        gate: ServerGate,
        browsers: BrowserRules,
        plugins: Plugins,
    ) -> None:
        self._engine, self._frontends, self._gate = engine, frontends, gate
        self.addresses: dict[str, str] = {}
        """Of the frontends that have a port of their own."""
        self._told_to_stop, self._out_of_patience = asyncio.Event(), asyncio.Event()
        everyone = with_the_cores(frontends, engine, gate, plugins)
        connection: Any = partial(Connection, gate, tls_context(gate.tls) if gate.tls else None)
        config = uvicorn.Config(
            build_app(everyone, gate, browsers),
            http=connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than clients keep idle connections, so they never reuse one that is closing.
            timeout_keep_alive=120,
        )
        self._http = _Http(config)
        logging.getLogger("uvicorn.error").addFilter(_is_a_fault)

    async def run(
        self,
        sockets: list[socket],
        ready: Callable[[], Awaitable[None]],
        drained: Callable[[], Awaitable[None]],
    ) -> None:
        """Ports open before models load, so that probes are answered meanwhile."""
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._signals())
            for name, frontend in self._frontends.items():
                if address := await stack.enter_async_context(frontend.listening()):
                    self.addresses[name] = address
            http = asyncio.create_task(self._http.serve(sockets))
            http.add_done_callback(lambda _: self._told_to_stop.set())
            stack.push_async_callback(self._end_http, http)
            await stack.enter_async_context(self._engine)
            for frontend in self._frontends.values():
                await stack.enter_async_context(frontend.running())
            stack.enter_context(_short_pauses())
            self._gate.open()
            await ready()
            notify("READY=1")
            async with watched():
                await self._told_to_stop.wait()
                await self._shut_down(http, drained)

    async def _shut_down(
        self, http: asyncio.Task[None], drained: Callable[[], Awaitable[None]]
    ) -> None:
        """Answers get a while to finish. Then the Engine ends the rest with a clear error."""
        notify("STOPPING=1")
        self._gate.close()
        self._http.should_exit = True
        draining = asyncio.gather(*(frontend.drain() for frontend in self._frontends.values()))
        parts: list[asyncio.Future[Any]] = [http, draining]
        both = asyncio.create_task(asyncio.wait(parts))
        impatience = asyncio.create_task(self._out_of_patience.wait())
        await asyncio.wait(
            [both, impatience], timeout=self._gate.limits.drain_s, return_when="FIRST_COMPLETED"
        )
        impatience.cancel()
        await drained()
        closing = asyncio.create_task(self._engine.close())
        await asyncio.wait([both], timeout=LAST_WORDS_S)
        draining.cancel()
        await self._end_http(http)
        await closing
        with contextlib.suppress(asyncio.CancelledError):
            await draining

    async def _end_http(self, http: asyncio.Task[None]) -> None:
        self._gate.close()
        self._http.should_exit = True
        await asyncio.wait([http], timeout=0.25)
        self._http.force_exit = True
        for connection in list(self._http.server_state.connections):
            connection.transport.abort()
        for task in self._http.server_state.tasks:
            task.cancel()
        await asyncio.wait([http], timeout=1)
        if http.done():
            http.result()

    @contextlib.contextmanager
    def _signals(self) -> Iterator[None]:
        loop, main = asyncio.get_running_loop(), asyncio.current_task()
        assert main

        def stop(number: int) -> None:
            if not (self._gate.has_started.is_set() or self._told_to_stop.is_set()):
                main.cancel()
            if self._told_to_stop.is_set() and number == signal.SIGINT:
                self._out_of_patience.set()
            self._told_to_stop.set()

        def handle(number: int, _: object) -> None:
            loop.call_soon_threadsafe(stop, number)

        before = {s: signal.signal(s, handle) for s in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        except asyncio.CancelledError:
            if not self._told_to_stop.is_set():
                raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextlib.contextmanager
def _short_pauses() -> Iterator[None]:
    """Shortens the loop's waits for the garbage collector, and for threads that hold the GIL."""
    usual_s = sys.getswitchinterval()
    # The loop gives the GIL up at each system call, and waits this long to get it back.
    sys.setswitchinterval(0.001)
    # Modules and routes stay for good, so full collections need not walk through them.
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual_s)


def _is_a_fault(record: logging.LogRecord) -> bool:
    """uvicorn also logs clients' mistakes, and each connection that it drops at shutdown."""
    cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return record.levelno >= logging.ERROR and not cancelled
