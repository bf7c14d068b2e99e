"""Starts, drains and stops the gRPC server together with Booster's HTTP server."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from booster_core import Frontend, FrontendSetup, Int, Route

if TYPE_CHECKING:
    from ._server import Server


class Options(BaseModel):
    """The settings under `frontends.grpc`."""

    port: Int | None = Field(default=50051, ge=0, le=65535)
    """The port to listen on, which `--grpc-port` sets. None turns gRPC off."""


class GrpcFrontend(Frontend):
    """A frontend with a port of its own and no HTTP routes."""

    def __init__(self, setup: FrontendSetup) -> None:
        self._setup = setup
        self._server: Server | None = None

    def routes(self) -> Sequence[Route]:
        return ()

    def example(self, url: str) -> str | None:
        if not self._server:
            return None
        body = json.dumps({"messages": [{"role": "ROLE_USER", "content": "Hello!"}]})
        method = "booster.v1.InferenceService/Chat"
        tls = self._setup.gate.tls
        trust = f"-cacert {shlex.quote(str(tls.certificate))}" if tls else "-plaintext"
        return f"grpcurl {trust} -d '{body}' {self._server.address} {method}"

    def listening(self) -> AbstractAsyncContextManager[str | None]:
        options: Options = self._setup.options
        if options.port is None:
            return nullcontext()
        # grpc reads these variables at import. By default its fork handlers delay the start of
        # workers, and it prints every failed TLS handshake.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
        from ._server import Server

        self._server = Server(self._setup.engine, self._setup.gate, self._setup.host, options.port)
        return self._server

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def report_when_started() -> None:
            # Other frontends may still be starting, and a client that trusts a probe must get in.
            await self._setup.gate.has_started.wait()
            if self._server:
                await self._server.report_serving()

        reporter = asyncio.create_task(report_when_started())
        try:
            yield
        finally:
            reporter.cancel()

    async def drain(self) -> None:
        if self._server:
            await self._server.drain()
