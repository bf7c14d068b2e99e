"""Runs the Engine, the frontends and the HTTP server until the process is told to stop."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import Any

import uvicorn

from .._contracts.engine import Engine
from .._contracts.errors import BoosterError, InvalidSettings
from .._contracts.frontend import Frontend, FrontendSetup
from .._hooks.registry import Plugins
from .app import Health, build_app
from .browsers import BrowserRules
from .connection import Connection
from .gate import ServerGate
from .guarded_engine import GuardedEngine

logger = logging.getLogger(__name__)

SHUTDOWN_GRACE_S = 2
"""The grace period after the drain, in which clients read the errors that end their answers."""
_DRAIN_POLL_S = 0.05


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


def with_builtin_routes(
    frontends: Mapping[str, Frontend],
    engine: Engine,
    gate: ServerGate,
    plugins: Plugins,
    memory_mb: int | None = None,
) -> dict[str, Frontend]:
    """Add the health routes and the component `status_api`, a Frontend that describes the rest."""
    others = {**frontends, "core.health": Health(engine, frontends.values(), gate)}
    guarded = GuardedEngine(engine, gate)
    status = plugins.component("status_api", guarded, gate, plugins, others, memory_mb)
    return {**others, "core.status": status}


class Server:
    """Starts the parts of a server in order, and stops them gracefully."""

    def __init__(
        self,
        engine: Engine,
        frontends: Mapping[str, Frontend],
        gate: ServerGate,
        browsers: BrowserRules,
        plugins: Plugins,
        memory_mb: int | None = None,
    ) -> None:
        self._engine, self._frontends, self._gate = engine, frontends, gate
        self.addresses: dict[str, str] = {}
        """The address of each frontend that has a port of its own."""
        self.should_stop = asyncio.Event()
        self._should_skip_drain = asyncio.Event()
        tls = None
        if gate.tls:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(gate.tls.certificate, gate.tls.key)
        make_connection: Any = partial(Connection, gate, tls)
        served = with_builtin_routes(frontends, engine, gate, plugins, memory_mb)
        config = uvicorn.Config(
            build_app(served, gate, browsers),
            http=make_connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than clients keep idle connections, so they never reuse one that is closing.
            timeout_keep_alive=120,
        )
        self._uvicorn = uvicorn.Server(config)
        logging.getLogger("uvicorn.error").addFilter(_is_a_fault)

    async def run(
        self,
        sockets: list[socket.socket],
        ready: Callable[[], Awaitable[None]],
        drained: Callable[[], Awaitable[None]],
    ) -> None:
        """Serve until told to stop. Ports open before models load, so that probes get answers."""
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._handling_signals())
            for name, frontend in self._frontends.items():
                if address := await stack.enter_async_context(frontend.listening()):
                    self.addresses[name] = address
            http = asyncio.create_task(self._uvicorn.serve(sockets))
            http.add_done_callback(lambda _: self.should_stop.set())
            stack.push_async_callback(self._stop_http, http)
            await stack.enter_async_context(self._engine)
            for frontend in self._frontends.values():
                await stack.enter_async_context(frontend.running())
            stack.enter_context(_tuned_for_latency())
            self._gate.open()
            await ready()
            _notify_systemd("READY=1")
            stack.callback(asyncio.create_task(_feed_systemd_watchdog()).cancel)
            await self.should_stop.wait()
            await self._shut_down(http, drained)

    async def _shut_down(
        self, http: asyncio.Task[None], drained: Callable[[], Awaitable[None]]
    ) -> None:
        """Give answers `drain_s` to finish. Then the Engine ends the rest with a clear error."""
        _notify_systemd("STOPPING=1")
        self._gate.close()
        self._uvicorn.should_exit = True
        draining = asyncio.gather(*(frontend.drain() for frontend in self._frontends.values()))
        answered = asyncio.create_task(self._wait_for_http_answers())
        ports: list[asyncio.Future[Any]] = [answered, draining]
        idle = asyncio.create_task(asyncio.wait(ports))
        skipped = asyncio.create_task(self._should_skip_drain.wait())
        drain_s = self._gate.limits.drain_s
        if drain_s and (count := self._gate.quotas.open.total()):
            requests = "1 request" if count == 1 else f"{count} requests"
            message = "stopping: waiting up to %g s for %s to finish; Ctrl-C now stops at once"
            logger.warning(message, drain_s, requests)
        await asyncio.wait([idle, skipped], timeout=drain_s, return_when=asyncio.FIRST_COMPLETED)
        skipped.cancel()
        await drained()
        closing = asyncio.create_task(self._engine.close())
        await asyncio.wait([idle], timeout=SHUTDOWN_GRACE_S)
        answered.cancel()
        draining.cancel()
        await self._stop_http(http)
        await closing
        with contextlib.suppress(asyncio.CancelledError):
            await draining

    async def _wait_for_http_answers(self) -> None:
        """Return once no handler runs, and all that the handlers wrote has been sent.

        uvicorn waits for connections to close instead. An idle client can put that off for 30 s,
        by not answering the end of a TLS session.
        """
        state = self._uvicorn.server_state

        def has_unsent_bytes(connection: object) -> bool:
            return isinstance(connection, Connection) and connection.has_unsent_bytes()

        while state.tasks or any(map(has_unsent_bytes, state.connections)):
            await asyncio.sleep(_DRAIN_POLL_S)

    async def _stop_http(self, http: asyncio.Task[None]) -> None:
        """Stop uvicorn, and abort the connections and requests that do not end at once."""
        self._gate.close()
        self._uvicorn.should_exit = True
        await asyncio.wait([http], timeout=0.25)
        self._uvicorn.force_exit = True
        for connection in list(self._uvicorn.server_state.connections):
            connection.transport.abort()
        for task in self._uvicorn.server_state.tasks:
            task.cancel()
        await asyncio.wait([http], timeout=1)
        if http.done():
            http.result()

    @contextlib.contextmanager
    def _handling_signals(self) -> Iterator[None]:
        """A signal stops the server, or cancels its start. A second Ctrl-C skips the drain."""
        loop, main = asyncio.get_running_loop(), asyncio.current_task()
        assert main

        def stop(number: int) -> None:
            if self.should_stop.is_set():
                if number == signal.SIGINT:
                    self._should_skip_drain.set()
            elif not self._gate.has_started.is_set():
                main.cancel()
            self.should_stop.set()

        def handle_exit(sig: int, frame: object) -> None:
            loop.call_soon_threadsafe(stop, sig)

        self._uvicorn.handle_exit = handle_exit  # type: ignore[method-assign]
        try:
            with self._uvicorn.capture_signals():
                yield
        except asyncio.CancelledError:
            if not self.should_stop.is_set():
                raise


@contextlib.contextmanager
def _tuned_for_latency() -> Iterator[None]:
    """Shorten the event loop's waits for threads that hold the GIL, and for garbage collection."""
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
    """A log filter. uvicorn also logs clients' mistakes, and each request cancelled at shutdown."""
    cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return record.levelno >= logging.ERROR and not cancelled


def _notify_systemd(state: str) -> None:
    """Report the server's state as sd_notify(3) does, if systemd is listening."""
    if sys.platform == "linux" and (address := os.environ.get("NOTIFY_SOCKET")):
        address = "\0" + address[1:] if address.startswith("@") else address
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix:
            unix.sendto(state.encode(), socket.MSG_DONTWAIT, address)


async def _feed_systemd_watchdog() -> None:
    """Send a heartbeat four times in each WatchdogSec, to show that the event loop still runs."""
    timeout_us = os.environ.get("WATCHDOG_USEC", "")
    while timeout_us.isdecimal() and int(timeout_us):
        _notify_systemd("WATCHDOG=1")
        await asyncio.sleep(int(timeout_us) / 4e6)
