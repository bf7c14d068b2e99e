"""How long a server that is told to stop goes on, and for whom."""

import json
import signal
import socket
import ssl
import time
from contextlib import closing

import pytest

from support.certificates import self_signed
from support.server import Server, wait_until

ENDLESS = {"prompt": "a", "stream": True}
AT_ONCE_S = 15  # generous for a busy machine, and still well under the drain


@pytest.fixture
def model(faults, tiny, tmp_path):
    copy = tmp_path / "tiny.gguf"
    copy.write_bytes(tiny.read_bytes())
    return copy


def slow_server(model, *flags):
    return Server("--model", model, "--backend", "slow", *flags, drain_s=None)


def last_event(response):
    return response.read().strip().rpartition(b"data: ")[2]


def test_a_first_ctrl_c_says_what_it_waits_for_and_a_second_stops_at_once(model):
    with (
        slow_server(model) as server,
        closing(server.send("POST", "/completions", ENDLESS)) as endless,
    ):
        response = endless.getresponse()
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: "waiting up to 60 s for 1 request to finish" in server.log, AT_ONCE_S)
        assert server.process.poll() is None
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(AT_ONCE_S) == 0
        assert "was stopped" in json.loads(last_event(response))["error"]["message"]


def test_clients_that_only_keep_a_connection_do_not_delay_the_stop(model, tmp_path):
    certificate, key = self_signed(tmp_path / "tls")
    trust = ssl.create_default_context(cafile=certificate)
    with (
        slow_server(model, "--tls-cert", certificate, "--tls-key", key) as server,
        socket.create_connection(("127.0.0.1", server.port)),
        socket.create_connection(("127.0.0.1", server.port)) as plain,
        trust.wrap_socket(plain, server_hostname="localhost") as pooled,
    ):
        pooled.sendall(b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n")
        assert pooled.recv(4096).startswith(b"HTTP/1.1 200")
        server.process.terminate()
        assert server.process.wait(AT_ONCE_S) == 0
        assert "waiting" not in server.log


@pytest.mark.long
def test_an_answer_of_many_seconds_is_finished_and_then_the_server_stops(model):
    model.with_suffix(".brake").touch()
    with (
        slow_server(model, "--drafters", "none") as server,
        closing(server.send("POST", "/completions", ENDLESS | {"max_tokens": 12})) as connection,
    ):
        response = connection.getresponse()
        server.process.terminate()
        began = time.monotonic()
        assert last_event(response) == b"[DONE]"
        assert time.monotonic() - began > 8
        assert server.process.wait(AT_ONCE_S) == 0


@pytest.mark.long
def test_a_large_reply_that_is_read_late_arrives_whole(model):
    body = {"content": "a" * 400_000, "with_pieces": True}
    with (
        slow_server(model) as server,
        closing(server.send("POST", "/tokenize", body)) as connection,
    ):
        response = connection.getresponse()
        server.process.terminate()
        time.sleep(4)
        assert len(json.loads(response.read())["tokens"]) >= 400_000
        assert server.process.wait(AT_ONCE_S) == 0
