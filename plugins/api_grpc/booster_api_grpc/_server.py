"""The port, and the three services on it: ours, health and reflection."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from booster_core import Engine, InvalidSettings, listen

from ._calls import Calls
from ._service import SERVICE, Service

MAX_REQUEST_BYTES = 16 * 1024 * 1024
_LAST_WRITES_S = 0.5
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two servers would share the port, and each get some calls
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # An answer can be silent for minutes. By default a client that pings meanwhile is dropped.
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),  # so that the work of a client that vanished is stopped
]


class _Tasks(grpc.aio.ServerInterceptor):
    """Knows the task of each call, those of health and reflection too."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if task := asyncio.current_task():
            self.running.add(task)
            task.add_done_callback(self.running.discard)
        return await continuation(handler_call_details)


class Server:
    def __init__(self, engine: Engine, host: str, port: int) -> None:
        self._calls = Calls()
        self._tasks = _Tasks()
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(
            handlers=[Service(engine).handler(self._calls)],
            interceptors=[self._tasks],
            options=_OPTIONS,
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        port = self._bind(host, port)
        self.address = _address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
        """Where a client on this machine finds it."""

    async def start(self) -> None:
        """Answer probes, and refuse calls until `open`."""
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()

    async def open(self) -> None:
        self._calls.refusal = None
        await self._report(health_pb2.HealthCheckResponse.SERVING)

    async def drain(self) -> None:
        """The port stays open meanwhile, so that probes are told and not just cut off."""
        self._calls.refusal = "the server is shutting down"
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._calls.ended()

    async def stop(self) -> None:
        await self._server.stop(_LAST_WRITES_S)
        # That can return before its calls end, and one that outlives the loop prints a traceback.
        if self._tasks.running:
            await asyncio.wait(self._tasks.running, timeout=2)

    async def _report(self, status: int) -> None:
        for name in ("", SERVICE.full_name):
            await self._health.set(name, status)

    def _bind(self, host: str, port: int) -> int:
        # grpc says no more than that it failed, and is content with one of a name's addresses.
        addresses = []
        for probe in listen(host, port, "--grpc-port"):
            with probe:
                addresses.append(probe.getsockname()[0])
        for address in addresses:
            try:
                # TLS belongs here, as add_secure_port.
                port = self._server.add_insecure_port(_address(address, port))
            except RuntimeError:
                raise InvalidSettings(
                    f"gRPC cannot listen on port {port} of {host}; pick another with --grpc-port"
                ) from None
        return port


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
