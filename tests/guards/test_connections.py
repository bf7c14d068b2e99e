"""Who keeps a connection when there are too many, with TLS and without."""

import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from support.certificates import self_signed
from support.plugins import install_plugin
from support.server import Server, wait_until

FLOOD = """
from starlette.responses import StreamingResponse
from booster_core import Frontend, Route, hookimpl

class Flood(Frontend):
    def routes(self):
        return [Route("GET", "/closed", self.flood), Route("GET", "/open", self.flood, public=True)]

    async def flood(self, request):
        return StreamingResponse(iter(lambda: bytes(1 << 20), None))

@hookimpl
def register_frontends(register):
    register("flood", lambda setup: Flood())
"""
KEY = "x-api-key: ann\r\n"


@pytest.fixture(scope="module", params=["plain", "tls"])
def small(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    flags = ["--api-key", "ann", "--limit", "connections=2", "--limit", "receive_s=2"]
    trust = None
    if request.param == "tls":
        certificate, key = self_signed(folder)
        flags += ["--tls-cert", certificate, "--tls-key", key]
        trust = ssl.create_default_context(cafile=certificate)
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "flood", source=FLOOD)
        server = Server(*flags, "--grpc-port", "off", home=folder)
    with server:
        server.trust = trust
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def get(server, path, headers=""):
    """The status, and the connection with the rest unread."""
    client = connect(server)
    if server.trust:
        client = server.trust.wrap_socket(client, server_hostname="localhost")
    if path:
        head = f"GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{headers}\r\n"
        client.sendall(head.encode())
    return int(client.recv(12)[9:]), client


def is_closed(client):
    with suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


def test_a_client_that_says_nothing_is_held_to_both_limits(small):
    with connect(small) as first, connect(small) as second, connect(small) as third:
        assert is_closed(first)
        second.setblocking(False)
        with pytest.raises(BlockingIOError):  # so it was not the time that closed the first
            second.recv(1)
        assert is_closed(third)


def test_clients_without_a_key_are_evicted_for_one_with_a_key(small):
    with ExitStack() as stack:
        for path, headers in [("/open", ""), ("/open", ""), ("/loaded", KEY)]:
            status, client = get(small, path, headers)
            stack.enter_context(client)
            assert status == 200


def test_busy_clients_with_a_key_stay_and_the_refusal_is_logged_and_counted(small):
    with ExitStack() as stack:
        for path, expected in [("/closed", 200), ("/closed", 200), (None, 429)]:
            status, client = get(small, path, KEY)
            stack.enter_context(client)
            assert status == expected
    wait_until(lambda: small.log.count('operation="GET /closed"') == 2)
    assert "operation=connection status=429" in small.log
    with get(small, "/metrics", KEY)[1] as client, client.makefile("rb") as metrics:
        assert b'requests_total{operation="connection",status="429"} 1.0' in metrics.read()
