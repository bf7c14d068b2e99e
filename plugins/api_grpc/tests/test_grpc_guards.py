"""Keys, limits and TLS, on one server that has them all."""

import asyncio
import json
import re
import shlex
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import AsyncClient, Client
from support.certificates import self_signed
from support.plugins import install_plugin
from support.server import Server, wait_until
from support.tiny_models import write_tiny_model

PATH = "/booster.v1.InferenceService/"
KEY, OTHER_KEY = "the-first-secret-key", "the-second-secret-key"
BEARER = (("authorization", f"Bearer {KEY}"),)
SHORT, ENDLESS = pb.GenerateRequest(prompt="a", max_tokens=3), pb.GenerateRequest(prompt="a")
LIMITS = {"body_mb": 1, "messages": 3, "json_depth": 5, "key_requests": 2}
LIMITS |= {"receive_s": 2, "send_s": 1}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    certificate, key = self_signed(folder / "a folder")
    flags = ["--model", write_tiny_model(folder / "tiny.gguf"), "--backend", "slow"]
    flags += [f"--api-key=one:{KEY}", f"--api-key=two:{OTHER_KEY}"]
    flags += ["--tls-cert", certificate, "--tls-key", key]
    flags += [f"--limit={name}={value}" for name, value in LIMITS.items()]
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "faults", module="support.fault_plugin")
        server = Server(*flags, home=folder)
    with server:
        server.certificate = certificate
        yield server
        assert KEY not in server.log


def connect(server, options=()):
    credentials = grpc.ssl_channel_credentials(server.certificate.read_bytes())
    return grpc.secure_channel(server.grpc_address, credentials, options)


@pytest.fixture
def channel(guarded):
    with connect(guarded) as connected:
        yield connected


@pytest.fixture
def keyed(guarded):
    with Client(guarded.grpc_address, api_key=KEY, tls=guarded.certificate) as connected:
        yield connected


def logged(server, request_id):
    return wait_until(lambda: re.search(rf".*\b{request_id}\b.*\n", server.log))[0]


@contextmanager
def silent_call(channel, path, metadata=()):
    """A call that is opened, and whose message never comes."""
    release = threading.Event()
    try:
        yield channel.stream_unary(path).future(iter(release.wait, True), metadata=metadata)
    finally:
        release.set()


@contextmanager
def quota_used_up(server, client):
    names = [f"holder-{id(client)}-{at}" for at in range(LIMITS["key_requests"])]
    with ExitStack() as stack:
        for name in names:
            events = client.stream_generate(ENDLESS, metadata=(("x-request-id", name),))
            next(stack.enter_context(closing(events)))
        yield stack.close
    for name in names:
        assert "499" in logged(server, name)


def test_a_key_is_taken_in_either_form(channel, failure):
    client = Client(channel)
    for metadata in (BEARER, (("x-api-key", KEY), ("trace-bin", b"\xff"))):
        assert client.generate(SHORT, metadata=metadata).usage.output_tokens == 3
    status, message = failure(client.generate, SHORT)
    assert (status, "needs an API key" in message) == ("UNAUTHENTICATED", True)


def test_the_async_client_has_a_key_and_tls(guarded):
    async def ask():
        options = {"api_key": f"{KEY}\n", "tls": str(guarded.certificate)}
        async with AsyncClient(guarded.grpc_address, **options) as client:
            events = [event async for event in client.stream_generate(SHORT)]
            return events[-1].finished.usage, (await client.generate(SHORT)).usage

    assert [usage.output_tokens for usage in asyncio.run(ask())] == [3, 3]


def test_the_client_refuses_what_it_cannot_honour(channel):
    with pytest.raises(ValueError, match="only with an address"):
        Client(channel, tls=True)
    with pytest.raises(ValueError, match=r"^an API key has only printable ASCII characters$"):
        Client(channel, api_key="sé\ncret")


@pytest.mark.parametrize("tls", [False, True])
def test_a_client_without_tls_or_without_trust_fails_and_fills_no_log(guarded, failure, tls):
    with Client(guarded.grpc_address, api_key=KEY, tls=tls) as client:
        assert failure(client.generate, SHORT)[0] == "UNAVAILABLE"
    assert "andshake" not in guarded.log


def test_the_banners_example_runs_under_tls_with_a_key(guarded):
    program, *words = shlex.split(re.search(r"grpcurl .*", guarded.log)[0])
    words[words.index("-d") + 1] = json.dumps(
        json.loads(words[words.index("-d") + 1]) | {"max_tokens": 3}
    )

    def run(*flags):
        command = [program, *flags, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=100)

    assert "needs an API key" in run().stderr
    answer = json.loads(run("-H", f"Authorization: Bearer {KEY}").stdout)
    assert re.fullmatch("[a-z]{3}", answer["choices"][0]["text"])


def test_a_stranger_is_refused_before_any_message(channel):
    with silent_call(channel, PATH + "Chat") as call:
        assert call.code().name == "UNAUTHENTICATED"


def test_an_unknown_method_needs_a_key_and_stays_out_of_the_log(guarded, channel, failure):
    method = channel.unary_unary("/grpc.health.v1.Health/Nonsense")
    assert failure(method, b"")[0] == "UNAUTHENTICATED"
    metadata = (*BEARER, ("x-request-id", "lost"))
    assert failure(method, b"", metadata=metadata)[0] == "UNIMPLEMENTED"
    assert "Nonsense" not in logged(guarded, "lost")


def test_health_needs_no_key_and_keeps_its_own_statuses(channel, failure):
    check = HealthStub(channel).Check
    assert check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    assert failure(check, HealthCheckRequest(service="nope"))[0] == "NOT_FOUND"
    for name, data, status in (
        ("Check", b"\xff", "INVALID_ARGUMENT"),
        ("List", b"", "UNIMPLEMENTED"),
    ):
        assert failure(channel.unary_unary(f"/grpc.health.v1.Health/{name}"), data)[0] == status


def test_the_requests_id_comes_back_and_is_in_the_log(guarded, channel):
    method = channel.unary_unary(PATH + "Generate").future
    answered, refused = (method(SHORT.SerializeToString(), metadata=m) for m in (BEARER, ()))
    name = dict(answered.trailing_metadata())["x-request-id"]
    assert dict(answered.initial_metadata())["x-request-id"] == name
    for part in (PATH + "Generate", "200", "one", "127.0.0.1"):
        assert part in logged(guarded, name)
    assert "401" in logged(guarded, dict(refused.trailing_metadata())["x-request-id"])
    own = method(SHORT.SerializeToString(), metadata=(*BEARER, ("x-request-id", "mine")))
    assert dict(own.trailing_metadata())["x-request-id"] == "mine"


def test_one_key_gets_nothing_from_anothers_cache(channel, keyed):
    request = pb.GenerateRequest(prompt="a secret " * 20, max_tokens=1)
    keyed.generate(request)
    assert keyed.generate(request).usage.cached_tokens
    assert not Client(channel, api_key=OTHER_KEY).generate(request).usage.cached_tokens


def test_a_key_past_its_quota_is_told_when_to_come_back(guarded, channel, keyed):
    with quota_used_up(guarded, keyed):
        with pytest.raises(grpc.RpcError) as caught:
            keyed.generate(SHORT)
        assert Client(channel, api_key=OTHER_KEY).generate(SHORT).usage.output_tokens == 3
    assert caught.value.code().name == "RESOURCE_EXHAUSTED"
    assert dict(caught.value.trailing_metadata())["retry-after"] == "1"


def test_a_retry_policy_waits_as_it_is_told(guarded, channel):
    # By its own back-off, it would wait past its deadline.
    policy = {"maxAttempts": 5, "initialBackoff": "100000s", "maxBackoff": "100000s"}
    policy |= {"backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    with (
        connect(guarded, [("grpc.service_config", config)]) as patient,
        quota_used_up(guarded, Client(channel, api_key=KEY)) as release,
    ):
        metadata = (*BEARER, ("x-request-id", "patient"))
        call = patient.unary_unary(PATH + "ListModels").future(b"", 30, metadata)
        assert "429" in logged(guarded, "patient")
        release()
        assert call.code().name == "OK"


def test_sizes_and_depths_are_the_servers(keyed, failure):
    def chat(count=1, content="a", **fields):
        messages = [{"role": "ROLE_USER", "content": content}] * count
        return pb.ChatRequest(messages=messages, max_tokens=1, **fields)

    def nested(depth):
        return '{"a": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert keyed.chat(chat(3, template_options_json=nested(5))).usage.output_tokens == 1
    assert failure(keyed.chat, chat(content="a" * 2**20))[0] == "RESOURCE_EXHAUSTED"
    for request, field, limit in [
        (chat(4), "messages", "messages"),
        (chat(template_options_json=nested(6)), "template_options_json", "json_depth"),
        (chat(template_options_json="[]" * 500_001), "template_options_json", "json_containers"),
        (chat(constraint={"json_schema": nested(6)}), "constraint.json_schema", "json_depth"),
        (chat(sampling={"options_json": nested(6)}), "sampling.options_json", "json_depth"),
        (chat(tools=[{"parameters_json": nested(6)}]), "tools.0.parameters_json", "json_depth"),
    ]:
        status, message = failure(keyed.chat, request)
        assert status == "INVALID_ARGUMENT"
        assert re.fullmatch(f"{field}: .* --limit {limit}", message)


def test_a_call_whose_message_never_comes_is_ended(guarded, channel):
    host, port = guarded.grpc_address.split(":")
    with (
        silent_call(channel, PATH + "Chat", BEARER) as chat,
        silent_call(channel, "/grpc.health.v1.Health/Check") as probe,
        socket.create_connection((host, int(port)), timeout=60) as mute,
    ):
        for call in (chat, probe):
            assert call.code().name == "DEADLINE_EXCEEDED"
            assert "--limit receive_s" in call.details()
        assert mute.recv(1) == b""


def test_a_call_without_a_message_is_refused(channel, failure):
    status, message = failure(channel.stream_unary(PATH + "Chat"), iter(()), metadata=BEARER)
    assert (status, "without a request" in message) == ("INVALID_ARGUMENT", True)


def test_a_stream_that_nobody_reads_is_ended(guarded, failure):
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with Client(connect(guarded, small_window), api_key=KEY) as client:
        request = pb.GenerateRequest(prompt="a", top_logprobs=20)
        events = client.stream_generate(request, metadata=(("x-request-id", "unread"),))
        next(events)
        logged(guarded, "unread")  # its work and its quota are free before it reads again
        status, message = failure(lambda _: events, None)
    assert (status, "--limit send_s" in message) == ("UNAVAILABLE", True)


@pytest.mark.parametrize("method", ["Generate", "StreamGenerate"])
@pytest.mark.parametrize("ending", ["CANCELLED", "DEADLINE_EXCEEDED"])
def test_a_call_that_ends_before_its_status_is_sent_logs_no_traceback(guarded, method, ending):
    """The status waits behind an unread message, so sending it fails when the call ends."""
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    request = pb.GenerateRequest(prompt="a", max_tokens=16, choice_count=4, top_logprobs=20)
    request_id, already_logged = f"{method}-{ending}", len(guarded.log)
    with connect(guarded, small_window) as channel:
        # As a stream, so that the client does not read a unary call's response either.
        call = channel.unary_stream(PATH + method)(
            request.SerializeToString(),
            timeout=3 if ending == "DEADLINE_EXCEEDED" else None,
            metadata=(*BEARER, ("x-request-id", request_id)),
        )
        logged(guarded, request_id)  # `send_s` has passed, and the handler has returned
        if ending == "CANCELLED":
            call.cancel()
        assert call.code().name == ending
        Client(channel, api_key=KEY).generate(SHORT)  # by its end the server has seen the ending
    assert "Traceback" not in guarded.log[already_logged:]


def test_connections_past_the_limit_are_refused_until_one_closes(failure):
    def client():
        options = [("grpc.use_local_subchannel_pool", 1)]  # a connection of its own
        return Client(grpc.insecure_channel(server.grpc_address, options))

    def has_room():
        with client() as late:
            try:
                late.list_models(request)
            except grpc.RpcError as error:
                return error.code().name != "UNAVAILABLE"
            return True

    request = pb.ListModelsRequest()
    with Server("--limit", "connections=2") as server, client() as first:
        with client() as second:
            first.list_models(request)
            second.list_models(request)
            assert not has_room()
        wait_until(has_room)
