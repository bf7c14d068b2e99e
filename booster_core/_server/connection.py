"""One HTTP connection, with the limits on connections and on slow clients that uvicorn lacks.

uvicorn documents no way to extend its protocol class, so pyproject.toml caps its version.
"""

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
from .gate import ServerGate
from .request_context import status_of

ADMITTED = "booster.admitted"
"""The key, in a request's ASGI state, of the Event that marks its connection as admitted."""


class Connection(H11Protocol):
    """Uses h11, because httptools loses the body that Java's client sends with `Upgrade: h2c`.

    The connection starts TLS itself, or asyncio would hide it from the limits during the handshake.
    """

    def __init__(self, gate: ServerGate, tls: ssl.SSLContext | None, **from_uvicorn: Any) -> None:
        super().__init__(**from_uvicorn)
        self._gate, self._limits, self._tls = gate, gate.limits, tls
        self._admitted = asyncio.Event()
        self.app_state = {**self.app_state, ADMITTED: self._admitted}
        self._handshake: asyncio.Task[None] | None = None
        self._early_data = b""  # arrived together with the end of the handshake
        self._idle_since = time.monotonic()
        self._header_timer: asyncio.TimerHandle | None = None
        self._send_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport  # `self.transport` is replaced once TLS is up
        self._start_header_timer()
        refusal = None
        if not self._make_room():
            refusal = TooManyRequests(
                f"the server has {self._limits.connections} busy connections; "
                "try again shortly, or raise its --limit connections"
            )
            self._record(refusal)
        if self._tls:
            # The task's first step runs before the socket's first read.
            self._handshake = self.loop.create_task(self._start_tls(self._tls, refusal))
        elif refusal:
            self._refuse(refusal)

    def connection_lost(self, exc: Exception | None) -> None:
        # Given an error, uvicorn leaves its keep-alive timer running, and that holds the request.
        super().connection_lost(None)
        for timer in self._header_timer, self._send_timer:
            if timer:
                timer.cancel()

    def data_received(self, data: bytes) -> None:
        if self._handshake:
            self._early_data += data
            return
        super().data_received(data)
        self._start_header_timer()

    def handle_events(self) -> None:
        super().handle_events()
        if self._header_timer and not self._is_idle():
            self._header_timer.cancel()
            self._header_timer = None

    def on_response_complete(self) -> None:
        if self._admitted.is_set():  # asking for public routes must not put off an eviction
            self._idle_since = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._send_timer:
            self._send_timer.cancel()

    def has_unsent_bytes(self) -> bool:
        return self._socket.get_write_buffer_size() > 0

    def _is_idle(self) -> bool:
        """No handler is running. Headers, or the rest of a refused body, may still be arriving."""
        return self.cycle is None or self.cycle.response_complete

    def _is_evictable(self) -> bool:
        return not self._admitted.is_set() or (self._is_idle() and not self.flow.write_paused)

    def _make_room(self) -> bool:
        """Evict the oldest connections. A refused one counts, so at most one is past the limit."""
        while len(self.connections) > self._limits.connections:
            others = (c for c in self.connections if isinstance(c, Connection) and c is not self)
            evictable = [other for other in others if other._is_evictable()]
            if not evictable:
                return False
            oldest = min(evictable, key=lambda other: other._idle_since)
            self.connections.discard(oldest)
            oldest._socket.abort()
        return True

    async def _start_tls(self, tls: ssl.SSLContext, refusal: BoosterError | None) -> None:
        secure = None
        if not self._socket.is_closing():
            timeout_s = self._limits.receive_s
            with suppress(OSError):
                secure = await self.loop.start_tls(
                    self._socket, self, tls, server_side=True, ssl_handshake_timeout=timeout_s
                )
        self._handshake = None
        early_data, self._early_data = self._early_data, b""
        if secure is None or self._socket.is_closing():
            self.connection_lost(None)  # asyncio does not always call this during a handshake
            return
        self.transport, self.flow, self.scheme = secure, FlowControl(secure), "https"
        if refusal:
            self._refuse(refusal)
        elif early_data:
            self.data_received(early_data)

    def _start_header_timer(self) -> None:
        if self._is_idle() and not self._header_timer:
            self._header_timer = self.loop.call_later(self._limits.receive_s, self._time_out)

    def _time_out(self) -> None:
        if self.transport.is_closing():
            return
        partial_headers, _ = self.conn.trailing_data
        if not partial_headers:
            self.transport.close()
            return
        refusal = RequestTooSlow(
            f"the request's headers took more than {self._limits.receive_s:g} s; "
            "send them faster, or raise the server's --limit receive_s"
        )
        self._record(refusal)
        self._refuse(refusal)

    def _drop_if_stalled(self, unsent_before: int | None) -> None:
        """Look every `send_s`, and drop a client that has read nothing since the last look."""
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self._socket.abort()
            return
        self._send_timer = self.loop.call_later(self._limits.send_s, self._drop_if_stalled, unsent)

    def _record(self, error: BoosterError) -> None:
        with self._gate.record("connection", {}, self.client[0] if self.client else "") as context:
            context.note_error(error)

    def _refuse(self, error: BoosterError) -> None:
        """Write a plain JSON error and close. No route is known yet, so no frontend renders it."""
        status = HTTPStatus(status_of(type(error)))
        body = json.dumps({"error": str(error)})
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        headers += "retry-after: 1\r\nconnection: close\r\n"
        self.transport.write(f"HTTP/1.1 {status:d} {status.phrase}\r\n{headers}\r\n{body}".encode())
        self.transport.close()
