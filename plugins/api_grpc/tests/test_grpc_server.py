"""The port, health, shutdown, and clients that leave or do not read."""

import asyncio
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import Mock

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc._interceptor import Interceptor
from booster_api_grpc.client import Client
from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings
from booster_core._hooks.registry import Plugins
from support.server import BOOSTER, Server, booster, wait_until

ENDLESS = pb.GenerateRequest(prompt="a")
SHORT = pb.GenerateRequest(prompt="a", max_tokens=3)


def is_idle(server):
    stats = server.stats()
    return stats["running"] + stats["waiting"] == 0


def has_finished_an_answer(server):
    return "\nbooster_output_tokens_total{" in server.metrics()


def options_for(flags, plugins):
    return Deployment(flags, plugins).frontend_options()


@pytest.mark.parametrize(
    ("flags", "config", "variable", "port"),
    [
        ({}, "", "", 50051),
        ({"port": "0"}, "", "", 0),
        ({"port": "0"}, "", "7", 7),
        ({}, "", "off", None),
        ({}, "grpc_port: 8", "7", 8),
        ({}, "grpc_port: off", "7", None),
        ({"grpc_port": "9"}, "grpc_port: off", "7", 9),
        ({"grpc_port": "OFF"}, "grpc_port: 8", "", None),
    ],
)
def test_the_nearest_setting_names_the_port(tmp_path, monkeypatch, flags, config, variable, port):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOOSTER_GRPC_PORT", variable)
    Path("config.yaml").write_text(f"id: a\n{config}")
    assert options_for(flags, Plugins())["grpc"].port == port


@pytest.mark.parametrize("port", ["65536", "-1", "on"])
def test_a_bad_port_is_refused(port):
    with pytest.raises(InvalidSettings, match="--grpc-port: should be a port from 0 to 65535"):
        options_for({"grpc_port": port}, Plugins())


def test_without_the_plugin_the_flag_says_what_to_install():
    plugins = Plugins()
    del plugins.offers("frontend")["grpc"]
    assert "grpc" not in options_for({"grpc_port": "off"}, plugins)
    with pytest.raises(InvalidSettings, match=r"--grpc-port: .* booster install grpc"):
        options_for({"grpc_port": "50051"}, plugins)


def test_a_port_that_another_grpc_server_would_share_is_an_error_before_any_model(fake_model):
    Path(os.environ["BOOSTER_HOME"], "gate").touch()  # a load would never end
    with ThreadPoolExecutor(1) as threads:
        other = grpc.server(threads)
        port = other.add_insecure_port("127.0.0.1:0")
        other.start()
        result = booster("serve", "--port", 0, "--grpc-port", port, *fake_model)
        other.stop(None).wait()
    assert result.returncode == 1
    assert result.stderr == (
        f"Error: port {port} on 127.0.0.1 is taken; "
        "stop what uses it, or pick another with --grpc-port\n"
    )


def test_off_opens_no_port():
    with Server("--grpc-port", "off") as server:
        assert "grpc" not in server.log.partition("Listening on")[2]


def test_health_follows_loading_and_shutdown(fake_model, failure):
    (gate := Path(os.environ["BOOSTER_HOME"], "gate")).touch()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*BOOSTER, "serve", *fake_model, "--port=0", f"--grpc-port={port}", "--silent"]
    command.append("--limit=drain_s=4")
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        stack.callback(gate.unlink, missing_ok=True)
        channel = grpc.insecure_channel(
            f"127.0.0.1:{port}", [("grpc.max_reconnect_backoff_ms", 200)]
        )
        client, health = stack.enter_context(Client(channel)), HealthStub(channel)
        ours = HealthCheckRequest(service="booster.v1.InferenceService")
        changes = health.Watch(ours, wait_for_ready=True, timeout=200)
        assert next(changes).status == HealthCheckResponse.NOT_SERVING
        assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
        assert failure(client.generate, SHORT)[0] == "UNAVAILABLE"

        gate.unlink()
        assert next(changes).status == HealthCheckResponse.SERVING
        endless = client.stream_generate(ENDLESS)
        finite = client.stream_generate(pb.GenerateRequest(prompt="a", max_tokens=40))
        assert next(endless).started.model == next(finite).started.model == "tiny"

        process.terminate()
        assert next(changes).status == HealthCheckResponse.NOT_SERVING
        assert failure(client.generate, SHORT) == ("UNAVAILABLE", "the server is shutting down")
        assert list(finite)[-1].finished.usage.output_tokens == 40
        assert failure(lambda _: endless, None) == ("UNAVAILABLE", "tiny was stopped")
        log = process.communicate(timeout=60)[1]
        assert not log.replace("a stray line on standard output\n", "")
        assert process.returncode == 0


def test_200_cancelled_streams_leave_no_slot_or_task(fake_model, smollm2):
    def tasks():
        return server.call("GET", "/health")[1]["tasks"]

    def leave_early(number):
        # Some go while they wait in the queue, some as they start, and some during their text.
        request = pb.GenerateRequest(prompt="1, 2, 3,", sampling={"temperature": 0})
        call = start(request.SerializeToString())
        for _ in range(number % 3):
            next(call)
        return call.cancel()

    with (
        Server("--model", smollm2, "--context", 2048, "--sequences", 8) as server,
        grpc.insecure_channel(server.grpc_address) as channel,
        ThreadPoolExecutor(25) as threads,
    ):
        start = channel.unary_stream("/booster.v1.InferenceService/StreamGenerate")
        before = tasks()
        assert sum(threads.map(leave_early, range(200))) == 200
        wait_until(lambda: is_idle(server) and tasks() <= before)
        assert not has_finished_an_answer(server)
        assert Client(channel).generate(SHORT).usage.output_tokens
        assert has_finished_an_answer(server)


def test_deadlines_departures_and_crashes_end_the_work(fake_model, failure):
    with Server(*fake_model) as server, Client(server.grpc_address) as client:
        for method in (client.generate, client.stream_generate):
            assert failure(method, ENDLESS, timeout_s=0.3)[0] == "DEADLINE_EXCEEDED"
            wait_until(lambda: is_idle(server))
        with closing(client.stream_generate(ENDLESS)) as events:
            next(events)
            assert not is_idle(server)
        wait_until(lambda: is_idle(server))
        assert not has_finished_an_answer(server)
        status, message = failure(client.generate, pb.GenerateRequest(prompt="!"))
        assert (status, "ended unexpectedly" in message) == ("UNAVAILABLE", True)
        assert client.generate(SHORT).usage.output_tokens == 3


@pytest.mark.long
def test_a_client_that_does_not_read_holds_up_nobody_and_is_given_up(fake_model, failure):
    flood = pb.GenerateRequest(prompt="a", choice_count=8, top_logprobs=20)
    small_window = [("grpc.http2.bdp_probe", 0)]  # or the client's own buffer takes megabytes
    with (
        Server(*fake_model) as server,
        Client(grpc.insecure_channel(server.grpc_address, small_window)) as client,
    ):
        events = client.stream_generate(flood)
        next(events)
        assert client.generate(SHORT).usage.output_tokens == 3
        wait_until(lambda: is_idle(server))
        assert client.generate(SHORT).usage.output_tokens == 3
        status, message = failure(lambda _: events, None)
    assert status == "UNAVAILABLE"
    assert "16 MiB of it unread" in message


@pytest.mark.parametrize(
    ("peer", "code"),
    [
        ("ipv6:%5B2001:db8::1%5D:5000", grpc.StatusCode.PERMISSION_DENIED),
        ("ipv6:%5B::1%5D:5000", grpc.StatusCode.UNIMPLEMENTED),
        ("ipv4:192.0.2.1:5000", grpc.StatusCode.UNIMPLEMENTED),
    ],
)
def test_a_server_on_all_ipv4_addresses_refuses_remote_ipv6_peers(peer, code):
    """No test machine is sure of an IPv6 address besides ::1, so the peer is a stand-in."""
    raw = Mock(**{"peer.return_value": peer})
    interceptor = Interceptor(Mock(), ["open"], only_ipv4=True)
    asyncio.run(interceptor._serve("/open/missing", None, None, raw))
    raw.set_code.assert_called_once_with(code)
