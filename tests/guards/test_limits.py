"""Past each limit comes a quick, clear refusal, on every frontend's routes."""

import json
import socket
import time
from contextlib import ExitStack, closing, suppress

import pytest

from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings, ServerLimits, TooManyRequests
from booster_core._hooks.registry import Plugins
from booster_core._server.quotas import Quotas
from support.plugins import install_plugin
from support.server import Server, wait_until

NAIVE = """
from starlette.responses import JSONResponse, StreamingResponse
from booster_core import Frontend, GenerateRequest, Route, hookimpl

class Naive(Frontend):
    def __init__(self, setup):
        self.engine = setup.engine

    def routes(self):
        return [
            Route("POST", "/naive", self.answer),
            Route("POST", "/file", self.count, upload=True),
            Route("GET", "/flood", self.flood),
        ]

    async def answer(self, request):
        answer = await self.engine.answer(GenerateRequest(**await request.json()))
        return JSONResponse(answer.text)

    async def count(self, request):
        return JSONResponse(len(await request.body()))

    async def flood(self, request):
        async def chunks():
            while True:
                yield bytes(65536)
        return StreamingResponse(chunks())

@hookimpl
def register_frontends(register):
    register("naive", Naive)
"""
LIMITS = {"body_mb": 1, "json_depth": 8, "messages": 3, "stop_strings": 2, "choices": 2, "queue": 2}
LIMITS |= {"key_requests": 4, "connections": 12, "receive_s": 1.5, "send_s": 0.5, "drain_s": 0}
LIMITS |= {"json_containers": 20, "text_characters": 5, "token_ids": 3}
ANN, BOB = {"x-api-key": "ann"}, {"x-api-key": "bob"}
HEAD = b"POST %s HTTP/1.1\r\nhost: localhost\r\nx-api-key: ann\r\n"


@pytest.fixture(scope="module")
def tight(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tight")
    flags = [part for name, value in LIMITS.items() for part in ("--limit", f"{name}={value}")]
    flags += ["--api-key", "ann:ann", "--api-key", "bob:bob", "--sequences", 1]
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "faults", module="support.fault_plugin")
        install_plugin(folder, patch, "naive", source=NAIVE)
        server = Server("--model", tiny, "--backend", "slow", *flags, home=folder)
    with server:
        yield server


def connect(server):
    return closing(socket.create_connection(("127.0.0.1", server.port), timeout=60))


def gauge(server, name):
    lines = server.metrics(BOB).splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"booster_{name} "))


def nested(depth):
    return json.loads('{"a":' * depth + "0" + "}" * depth)


@pytest.mark.parametrize(
    ("limit", "body"),
    [
        ("choices", lambda n: {"prompt": "a", "n": n}),
        ("stop_strings", lambda n: {"prompt": "a", "stop": ["x"] * n}),
        ("messages", lambda n: {"messages": [{"role": "user", "content": "a"}] * n}),
        (
            "json_containers",
            lambda n: {
                "messages": [{"role": "user", "content": '\\"' + "[{" * 30 + "\\"}],
                "template_options": {"a": [[]] * (n - 5)},
            },
        ),
        (
            "json_containers",
            lambda n: {
                "messages": [
                    {"role": "user", "content": "a"},
                    {
                        "role": "assistant",
                        "content": "",
                        "tool_calls": [
                            {"name": "f", "arguments": json.dumps({"a": [[]] * (n - 2)})}
                        ],
                    },
                ]
            },
        ),
        (
            "json_depth",
            lambda n: {
                "messages": [{"role": "user", "content": "[[[[[[[[["}],
                "template_options": nested(n - 1),
            },
        ),
    ],
)
def test_a_frontend_that_checks_nothing_is_held_to_each_count(tight, limit, body):
    most = LIMITS[limit]
    assert tight.call("POST", "/naive", body(most) | {"max_tokens": 1}, ANN)[0] == 200
    status, answer = tight.call("POST", "/naive", body(most + 1), ANN)
    assert status == 400
    assert f"--limit {limit}" in answer["error"]


@pytest.mark.parametrize(
    ("limit", "path", "body"),
    [
        ("text_characters", "/tokenize", lambda n: {"content": "a" * n}),
        ("token_ids", "/tokenize", lambda n: {"content": "a" * n, "with_pieces": True}),
        ("token_ids", "/detokenize", lambda n: {"tokens": [97] * n}),
    ],
)
def test_text_and_tokens_to_translate_are_counted(tight, limit, path, body):
    assert tight.call("POST", path, body(LIMITS[limit]), ANN)[0] == 200
    status, answer = tight.call("POST", path, body(LIMITS[limit] + 1), ANN)
    assert status == 400
    assert f"--limit {limit}" in answer["error"]["message"]


@pytest.mark.parametrize(
    "rest",
    [
        b"content-length: 1048577\r\n\r\n",
        b"transfer-encoding: chunked\r\n\r\n100001\r\n" + bytes(0x100001),
    ],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(tight, rest):
    with connect(tight) as client:
        client.sendall(HEAD % b"/naive" + rest)
        assert client.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
def test_a_body_must_be_utf_8(tight, encoding):
    text = '{"prompt": "é", "max_tokens": 1}'
    assert tight.call("POST", "/naive", text.encode("utf-8-sig"), ANN)[0] == 200
    status, answer = tight.call("POST", "/naive", text.encode(encoding), ANN)
    assert status == 400
    assert "not UTF-8" in answer["error"]


def test_an_upload_may_be_large_and_long(tight):
    with connect(tight) as client:
        client.sendall(HEAD % b"/file" + b"connection: close\r\ncontent-length: 8000000\r\n\r\n")
        for _ in range(8):
            client.sendall(bytes(10**6))
            time.sleep(0.25)
        assert client.makefile("rb").read().endswith(b"\r\n\r\n8000000")


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (HEAD % b"/naive" + b"x-slow: ", b"408"),
        (HEAD % b"/naive" + b"content-length: 9999\r\n\r\n", b"408"),
        (b"POST /naive HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9999\r\n\r\n", b"401"),
    ],
    ids=["headers", "body", "refused body"],
)
def test_a_request_that_trickles_in_loses_its_connection(tight, start, status):
    with connect(tight) as client:
        client.sendall(start)
        client.settimeout(0.05)
        answer, is_open = b"", True
        for _ in range(600):
            try:
                answer += (data := client.recv(9999))
                if not (is_open := bool(data)):
                    break
            except TimeoutError:
                with suppress(ConnectionError):
                    client.sendall(b"a")
            except ConnectionError:
                is_open = False
                break
    assert (answer[9:12], is_open) == (status, False)


def test_a_client_that_stops_reading_is_dropped(tight):
    with closing(tight.send("GET", "/flood", headers=ANN)) as connection:
        assert connection.getresponse().status == 200
        wait_until(lambda: 'operation="GET /flood" status=499' in tight.log, 30)


def test_a_full_queue_and_a_full_quota_refuse_one_key_and_not_the_next(tight):
    def refusal(method, path, body=None):
        with closing(tight.send(method, path, body, ANN)) as connection:
            response = connection.getresponse()
            assert (response.status, response.getheader("retry-after")) == (429, "1")
            return response.read().decode()

    with ExitStack() as stack:

        def hold(key):
            stack.enter_context(closing(tight.send("POST", "/naive", {"prompt": "a"}, key)))

        hold(ANN)
        wait_until(lambda: tight.call("GET", "/stats", headers=BOB)[1]["pods"][0]["running"])
        hold(ANN)
        hold(ANN)
        wait_until(lambda: gauge(tight, "queued_requests") == 2)
        assert "--limit queue" in refusal("POST", "/v1/completions", {"prompt": "a"})
        hold(BOB)
        wait_until(lambda: gauge(tight, "queued_requests") == 3)
        stack.enter_context(connect(tight)).sendall(HEAD % b"/file" + b"content-length: 1\r\n\r\n")
        wait_until(lambda: gauge(tight, "open_requests") == 6)
        assert "--limit key_requests" in refusal("GET", "/loaded")
    wait_until(lambda: (gauge(tight, "queued_requests"), gauge(tight, "open_requests")) == (0, 1))


def test_idle_connections_give_way_to_new_ones(tight):
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(tight)) for _ in range(40)]
        assert tight.call("GET", "/loaded", headers=ANN)[0] == 200
        with suppress(ConnectionResetError):
            assert idle[0].recv(1) == b""


def test_a_key_gets_its_rate_and_is_told_when_to_return():
    now = [0.0]
    quotas = Quotas(ServerLimits(key_requests_per_minute=6), lambda: now[0])

    def wait_s(tenant):
        try:
            with quotas.request(tenant):
                return 0
        except TooManyRequests as error:
            return error.retry_after_s

    assert [wait_s("ann") for _ in range(8)] == [0] * 6 + [10, 10]
    assert wait_s("bob") == 0
    now[0] = 10
    assert [wait_s("ann"), wait_s("ann")] == [0, 10]


def test_flags_go_over_the_configs_limits_and_mistakes_are_named(tmp_path):
    def limits(text, **flagged):
        (config := tmp_path / "config.yaml").write_text(text)
        return Deployment({"config": config, "limits": flagged}, Plugins()).limits

    both = limits('limits:\n  Body-MB: "64"\n  queue: 5', QUEUE="7")
    assert both == ServerLimits(body_mb=64, queue=7)
    with pytest.raises(InvalidSettings, match=r"line 1: limits: .*did you mean 'queue'"):
        limits("limits:\n  queu: 5")
    with pytest.raises(InvalidSettings, match="--limit: queue: should be greater"):
        limits("port: 1", queue="0")
