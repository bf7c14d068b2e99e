"""One HTTP connection, with the limits that uvicorn lacks."""

import asyncio
import json
import ssl
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.h11_impl import H11Protocol

from .._contracts.errors import BoosterError, RequestTooSlow, TooManyRequests
from .._contracts.gate import Tls
from .gate import ServerGate
from .request_context import status_of

ADMITTED = "booster.admitted"
"""In a request's state: the Event to set when a request on its connection is let in."""


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    return context


class Connection(H11Protocol):
    """h11, as Java's client sends `Upgrade: h2c` with a body, which httptools would lose.

    It starts TLS itself, as asyncio would hide it from the limits until its handshake was over.
    """

    def __init__(
        self, gate: ServerGate, tls: ssl.SSLContext | None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._gate, self._limits, self._tls = gate, gate.limits, tls
        self._admitted = asyncio.Event()
        self.app_state = {**self.app_state, ADMITTED: self._admitted}
        self._handshake: asyncio.Task[None] | None = None
        self._early = b""  # what came with the handshake's end
        self._idle_since = time.monotonic()
        self._receiving: asyncio.TimerHandle | None = None
        self._sending: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport
        self._time_the_headers()
        refusal = None
        if not self._make_room():
            refusal = TooManyRequests(
                f"the server has {self._limits.connections} busy connections; "
                "try again shortly, or raise its --limit connections"
            )
            self._record(refusal)
        if self._tls:
            # The task's first step comes before the socket's first read.
            self._handshake = self.loop.create_task(self._shake_hands(self._tls, refusal))
        elif refusal:
            self._refuse(refusal)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()  # or after a reset it would hold the last request
        for timer in filter(None, [self._receiving, self._sending]):
            timer.cancel()

    def handle_events(self) -> None:
        super().handle_events()
        if not self._is_idle and self._receiving:
            self._receiving.cancel()
            self._receiving = None

    def data_received(self, data: bytes) -> None:
        if self._handshake:
            self._early += data
            return
        super().data_received(data)
        self._time_the_headers()

    def on_response_complete(self) -> None:
        if self._admitted.is_set():  # or a stranger could stay the newest by asking for files
            self._idle_since = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_the_reader(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._sending:
            self._sending.cancel()

    @property
    def _is_idle(self) -> bool:
        """No handler runs. It may be receiving headers, or the rest of a body that was refused."""
        return self.cycle is None or self.cycle.response_complete

    @property
    def _gives_way(self) -> bool:
        return not self._admitted.is_set() or (self._is_idle and not self.flow.write_paused)

    async def _shake_hands(self, tls: ssl.SSLContext, refusal: BoosterError | None) -> None:
        secure = None
        if not self._socket.is_closing():
            with suppress(OSError):
                secure = await self.loop.start_tls(
                    self._socket,
                    self,
                    tls,
                    server_side=True,
                    ssl_handshake_timeout=self._limits.receive_s,
                )
        early, self._early, self._handshake = self._early, b"", None
        if secure is None or self._socket.is_closing():
            self.connection_lost(None)  # asyncio does not always say so during a handshake
            return
        self.transport, self.flow, self.scheme = secure, FlowControl(secure), "https"
        if refusal:
            self._refuse(refusal)
        elif early:
            self.data_received(early)

    def _time_the_headers(self) -> None:
        if self._is_idle and not self._receiving:
            self._receiving = self.loop.call_later(self._limits.receive_s, self._give_up)

    def _give_up(self) -> None:
        if self.conn.trailing_data[0] and not self.transport.is_closing():
            refusal = RequestTooSlow(
                f"the request's headers took more than {self._limits.receive_s:g} s; "
                "send them faster, or raise the server's --limit receive_s"
            )
            self._record(refusal)
            self._refuse(refusal)
        elif not self.transport.is_closing():
            self.transport.close()

    def _watch_the_reader(self, before: int | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == before:
            self._socket.abort()
        else:
            self._sending = self.loop.call_later(
                self._limits.send_s, self._watch_the_reader, unsent
            )

    def _make_room(self) -> bool:
        """One that is being refused gives way too, so there is at most one past the limit."""
        while len(self.connections) > self._limits.connections:
            others = (c for c in self.connections if isinstance(c, Connection) and c is not self)
            spare = (other for other in others if other._gives_way)
            if not (oldest := min(spare, key=lambda other: other._idle_since, default=None)):
                return False
            self.connections.discard(oldest)
            oldest._socket.abort()
        return True

    def _record(self, error: BoosterError) -> None:
        with self._gate.record("connection", {}, self.client[0] if self.client else "") as visit:
            visit.error = error

    def _refuse(self, error: BoosterError) -> None:
        """No route is known yet, and so no protocol."""
        status, body = HTTPStatus(status_of(error)), json.dumps({"error": str(error)})
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        headers += "retry-after: 1\r\nconnection: close\r\n"
        self.transport.write(f"HTTP/1.1 {status:d} {status.phrase}\r\n{headers}\r\n{body}".encode())
        self.transport.close()
