"""Binds the gRPC port, and serves the inference, health and reflection services on it."""

import asyncio
import logging
import math

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from booster_core import Engine, Gate, InvalidSettings, ServerLimits, Tls, listen, local_address

from ._interceptor import Interceptor
from ._service import SERVICE, Service

_STOP_GRACE_S = 0.5  # for the last writes to go out


class Server:
    """A grpc.aio server whose health status follows Booster's start and shutdown."""

    def __init__(self, engine: Engine, gate: Gate, host: str, port: int) -> None:
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        self._interceptor = Interceptor(
            gate, public_services=[health.SERVICE_NAME], only_ipv4=host == "0.0.0.0"
        )
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(
            handlers=[Service(engine).handler()],
            interceptors=[self._interceptor],
            options=_options(gate.limits),
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        self.address = local_address(host, self._bind(host, port, gate.tls))

    async def __aenter__(self) -> str:
        """Answer health probes. The Gate refuses other calls until the models have loaded."""
        await self._set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()
        return self.address

    async def report_serving(self) -> None:
        await self._set_health(health_pb2.HealthCheckResponse.SERVING)

    async def drain(self) -> None:
        """Wait for running calls. The port stays open, so that health probes get NOT_SERVING."""
        await self._set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._interceptor.wait_for_admitted_calls()

    async def __aexit__(self, *_: object) -> None:
        await self._server.stop(_STOP_GRACE_S)
        # `stop` can return early, and a call that outlives the event loop prints a traceback.
        if self._interceptor.tasks:
            await asyncio.wait(self._interceptor.tasks, timeout=2)

    async def _set_health(self, status: int) -> None:
        for name in ("", SERVICE.full_name):
            await self._health.set(name, status)

    def _bind(self, host: str, port: int, tls: Tls | None) -> int:
        # Try the port with plain sockets first. grpc gives no reason for a failed bind, and it
        # succeeds if it can bind any one of a host name's addresses.
        addresses = []
        for probe in listen(host, port, "--grpc-port"):
            with probe:
                addresses.append(probe.getsockname()[0])
        for address in addresses:
            target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
            try:
                if tls:
                    pair = tls.key.read_bytes(), tls.certificate.read_bytes()
                    port = self._server.add_secure_port(target, grpc.ssl_server_credentials([pair]))
                else:
                    port = self._server.add_insecure_port(target)
            except RuntimeError:
                raise InvalidSettings(
                    f"gRPC cannot listen on port {port} of {host}; pick another with --grpc-port"
                ) from None
        return port


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop grpc's traceback for a status that it could not send, because the call had ended.

    grpc sends the status after the handler has returned, so no handler can catch that failure, an
    ExecuteBatchError. grpc means to ignore it for a cancelled or expired call, but the failure can
    reach the event loop before the cancellation does. The error's public type is InternalError.
    """
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


def _options(limits: ServerLimits) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or two servers would share the port, and each get some calls
        ("grpc.max_receive_message_length", limits.body_mb << 20),
        ("grpc.max_allowed_incoming_connections", limits.connections),
        ("grpc.server_handshake_timeout_ms", math.ceil(limits.receive_s * 1000)),
        # Idle connections count against the limit, but Python clients log each one that is closed.
        ("grpc.max_connection_idle_ms", 3_600_000),
        # An answer can be silent for minutes. By default a client that pings meanwhile is dropped.
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.keepalive_time_ms", 60_000),  # so that the work of a client that vanished is stopped
    ]
