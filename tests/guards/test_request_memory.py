"""However a request ends, reference counting alone frees it, in the server and in the worker."""

import json
import socket
import uuid
from contextlib import ExitStack, closing

import grpc
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from support.loop_plugin import BALLAST
from support.plugins import install_plugin
from support.server import Server, wait_until

PADDED = {"padding": BALLAST}
SHORT = [{"role": "user", "content": "a"}]
LONG = [{"role": "user", "content": BALLAST}]
CHAT = {"messages": SHORT, "chat_template_kwargs": PADDED}
OLLAMA_CHAT = {"model": "tiny", "messages": SHORT, "options": PADDED}
GRPC_CHAT = {
    "messages": [{"role": "ROLE_USER", "content": "a"}],
    "template_options_json": json.dumps(PADDED),
}


@pytest.fixture(scope="module")
def watched(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    flags = ["--backend", "watched", "--grpc-port", 0, "--sequences", 2]
    flags += ["--limit", "queue=2", "--limit", "body_mb=2", "--limit", "receive_s=1"]
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "faults", module="support.fault_plugin")
        install_plugin(folder, patch, "watched", module="support.loop_plugin")
        server = Server("--model", tiny, *flags, home=folder)
    with server:
        yield server


@pytest.fixture(autouse=True)
def _leaves_nothing(watched):
    def held():
        in_worker = watched.call("POST", "/tokenize", {"content": "held bytes?"})[1]["tokens"][0]
        return {"server": watched.call("GET", "/held-bytes")[1], "worker": in_worker}

    before = held()
    yield
    wait_until(lambda: all(size <= before[place] for place, size in held().items()), 10)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        # The worker refuses these.
        ("/v1/completions", {"prompt": [1000] * 50_000}, 400),
        ("/v1/completions", {"prompt": [BALLAST, BALLAST]}, 400),
        ("/v1/chat/completions", {"messages": LONG}, 400),
        ("/v1/chat/completions", CHAT | {"guided_regex": "("}, 400),
        ("/v1/responses", {"input": BALLAST}, 400),
        ("/v1/messages", {"messages": LONG}, 400),
        ("/api/chat", {"model": "tiny", "messages": LONG, "truncate": False}, 400),
        ("/infill", {"input_prefix": BALLAST, "input_suffix": ""}, 400),
        # The server refuses these.
        ("/v1/chat/completions", CHAT | {"temperature": True}, 400),
        ("/v1/chat/completions", CHAT | {"model": "missing"}, 404),
        ("/v1/messages", CHAT | {"temperature": 9}, 400),
        ("/api/chat", OLLAMA_CHAT | {"model": "missing"}, 404),
        ("/api/generate", {"model": "tiny", "prompt": "a", "images": [BALLAST + "!"]}, 400),
        ("/careless", PADDED, 400),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_a_refused_generation_is_freed(watched, path, body, status, stream):
    assert watched.call("POST", path, body | {"stream": stream})[0] == status


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/jobs", {"id": str(uuid.uuid4()), "prompt": BALLAST}, 400),
        ("/detokenize", {"tokens": [1000] * 50_000}, 400),
        ("/v1/embeddings", {"input": BALLAST}, 400),
        ("/v1/completions", json.dumps(PADDED).encode()[:-1], 400),
        ("/v1/completions", {"prompt": "a", "guided_json": {"const": BALLAST * 6}}, 413),
    ],
    ids=["job", "tokens", "embedding", "not JSON", "too large"],
)
def test_any_other_refused_request_is_freed(watched, path, body, status):
    assert watched.call("POST", path, body)[0] == status


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"prompt": ["a", "b"], "user": BALLAST, "sampler": "broken"}),
        ("/v1/responses", {"input": "a", "chat_template_kwargs": PADDED, "sampler": "broken"}),
        ("/v1/messages", CHAT | {"sampler": "broken"}),
        ("/api/chat", OLLAMA_CHAT | {"options": PADDED | {"sampler": "broken"}}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_an_answer_that_fails_midway_is_freed(watched, path, body, stream):
    status, _, answer = watched.fetch("POST", path, body | {"stream": stream})
    assert status == (200 if stream else 500)
    assert b"sampler" in answer


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", CHAT),
        ("/v1/responses", {"input": "a", "chat_template_kwargs": PADDED}),
        ("/v1/messages", CHAT),
        ("/api/chat", OLLAMA_CHAT),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_a_request_whose_client_hangs_up_is_freed(watched, path, body, stream):
    with closing(watched.send("POST", path, body | {"stream": stream})):
        wait_until(lambda: watched.stats()["running"])
    wait_until(lambda: not watched.stats()["running"])


@pytest.mark.parametrize("method", ["chat", "stream_chat"])
@pytest.mark.parametrize(
    ("fields", "timeout_s", "status"),
    [
        ({"constraint": {"regex": "("}}, None, "INVALID_ARGUMENT"),
        ({"sampling": {"temperature": 9}}, None, "INVALID_ARGUMENT"),
        ({"model": "missing"}, None, "NOT_FOUND"),
        ({"sampling": {"sampler": "broken"}}, None, "INTERNAL"),
        ({}, 0.3, "DEADLINE_EXCEEDED"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_a_failed_grpc_call_is_freed(watched, method, fields, timeout_s, status):
    request = pb.ChatRequest(**GRPC_CHAT, **fields)
    with Client(watched.grpc_address) as client, pytest.raises(grpc.RpcError) as caught:
        list(getattr(client, method)(request, timeout_s=timeout_s))
    assert caught.value.code().name == status


@pytest.mark.parametrize(("size_bytes", "status"), [(2**20, b"408"), (2**21 + 1, b"413")])
def test_a_body_that_is_refused_halfway_is_freed(watched, size_bytes, status):
    head = b"POST /v1/completions HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"
    with socket.create_connection(("127.0.0.1", watched.port), timeout=60) as client:
        client.sendall(head + b"%x\r\n" % size_bytes + bytes(size_bytes))
        assert client.recv(12).endswith(status)


def test_requests_that_wait_or_find_the_queue_full_are_freed(watched):
    with ExitStack() as stack:
        for count in range(1, 5):
            stack.enter_context(closing(watched.send("POST", "/v1/chat/completions", CHAT)))
            wait_until(lambda n=count: (pod := watched.stats())["running"] + pod["waiting"] == n)
        assert watched.call("POST", "/v1/chat/completions", CHAT)[0] == 429


def test_an_answered_request_is_freed(watched):
    assert watched.call("POST", "/v1/chat/completions", CHAT | {"max_tokens": 2})[0] == 200


def test_a_request_whose_worker_dies_is_freed(watched):
    assert watched.call("POST", "/v1/completions", {"prompt": "!", "user": BALLAST})[0] == 503
