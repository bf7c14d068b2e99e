"""The port, and the three services on it: ours, health and reflection."""

import asyncio
import math

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from booster_core import Engine, Gate, InvalidSettings, ServerLimits, Tls, listen, local_address

from ._calls import Calls
from ._service import SERVICE, Service

_LAST_WRITES_S = 0.5


class Server:
    def __init__(self, engine: Engine, gate: Gate, host: str, port: int) -> None:
        self._calls = Calls(
            gate, public_services=[health.SERVICE_NAME], only_ipv4=host == "0.0.0.0"
        )
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(
            handlers=[Service(engine).handler()],
            interceptors=[self._calls],
            options=_options(gate.limits),
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        self.address = local_address(host, self._bind(host, port, gate.tls))

    async def start(self) -> None:
        """Answer probes. The Gate refuses other calls until the models have loaded."""
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()

    async def open(self) -> None:
        await self._report(health_pb2.HealthCheckResponse.SERVING)

    async def drain(self) -> None:
        """The port stays open meanwhile, so that probes are told and not just cut off."""
        await self._report(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._calls.ended()

    async def stop(self) -> None:
        await self._server.stop(_LAST_WRITES_S)
        # That can return before its calls end, and one that outlives the loop prints a traceback.
        if self._calls.tasks:
            await asyncio.wait(self._calls.tasks, timeout=2)

    async def _report(self, status: int) -> None:
        for name in ("", SERVICE.full_name):
            await self._health.set(name, status)

    def _bind(self, host: str, port: int, tls: Tls | None) -> int:
        # grpc says no more than that it failed, and is content with one of a name's addresses.
        addresses = []
        for probe in listen(host, port, "--grpc-port"):
            with probe:
                addresses.append(probe.getsockname()[0])
        for address in addresses:
            place = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
            try:
                if tls:
                    pair = tls.key.read_bytes(), tls.certificate.read_bytes()
                    port = self._server.add_secure_port(place, grpc.ssl_server_credentials([pair]))
                else:
                    port = self._server.add_insecure_port(place)
            except RuntimeError:
                raise InvalidSettings(
                    f"gRPC cannot listen on port {port} of {host}; pick another with --grpc-port"
                ) from None
        return port


def _options(limits: ServerLimits) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or two servers would share the port, and each get some calls
        ("grpc.max_receive_message_length", limits.body_mb << 20),
        ("grpc.max_allowed_incoming_connections", limits.connections),
        ("grpc.server_handshake_timeout_ms", math.ceil(limits.receive_s * 1000)),
        # An unused connection gives its place up. Python's clients print a notice, so not soon.
        ("grpc.max_connection_idle_ms", 3_600_000),
        # An answer can be silent for minutes. By default a client that pings meanwhile is dropped.
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.keepalive_time_ms", 60_000),  # so that the work of a client that vanished is stopped
    ]
