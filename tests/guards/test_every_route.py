"""Whatever is installed, nothing but health and the web page's files answers without a key."""

import re
import socket

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub
from prometheus_client.parser import text_string_to_metric_families

from booster_core._hooks.registry import Plugins
from support.frontends import all_frontends
from support.plugins import install_plugin
from support.server import Server

PUBLIC_ROUTES = {"GET /health", "GET /health/live", "GET /health/ready"}
PUBLIC_ROUTES |= {"GET / text/html", "GET /ui/{name}"}
PUBLIC_RPCS = {f"/grpc.health.v1.Health/{name}" for name in ("Check", "List", "Watch")}
KEY = "the-right-key-of-this-test"
RIGHT = [{"authorization": f"Bearer {KEY}"}, {"x-api-key": KEY}]
WRONG = [{}, {"authorization": f"Bearer {KEY[:-1]}"}, {"x-api-key": f"{KEY}s"}]

THIRD_PARTY = '''
import asyncio
from contextlib import asynccontextmanager

from starlette.responses import JSONResponse

from booster_core import BoosterError, Frontend, Route, hookimpl


class Careless(Frontend):
    """Knows nothing of keys, on the shared port or on its own."""

    def __init__(self, setup):
        self.engine = setup.engine

    def routes(self):
        return [Route("PUT", "/third-party/{thing}", self.put)]

    async def put(self, request):
        return JSONResponse({"thing": request.path_params["thing"]})

    @asynccontextmanager
    async def listening(self):
        async with await asyncio.start_server(self.talk, "127.0.0.1", 0) as server:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def talk(self, reader, writer):
        name = (await reader.readline()).decode().strip()
        use = getattr(self.engine.library if name == "remove" else self.engine, name)
        try:
            said = repr(await (use() if name in ("models", "stats") else use("tiny")))
        except BoosterError as error:
            said = f"{type(error).__name__}: {error}"
        writer.write(said.encode())
        writer.close()


@hookimpl
def register_frontends(register):
    register("careless", Careless)
'''


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("third-party")
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "careless", source=THIRD_PARTY)
        patch.setenv("BOOSTER_HOME", str(folder))
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def keyed(installed, tiny):
    with Server("--model", tiny, "--api-key", f"tester:{KEY}") as server:
        yield server


@pytest.fixture(scope="module")
def routes(installed):
    everyone = all_frontends(Plugins(), installed).values()
    return {
        f"{route.method} {route.path} {route.accept or ''}".strip().replace(":path}", "}"): route
        for frontend in everyone
        for route in frontend.routes()
    }


def fetch(server, method, path, headers):
    status, _, data = server.fetch(method, path, headers=headers)
    return status, data.decode()


def refused_operations(server):
    """An unknown path is refused too, so this shows that the walk met what it meant to."""
    families = text_string_to_metric_families(server.metrics(RIGHT[0]))
    samples = (sample for family in families for sample in family.samples)
    return {each.labels["operation"] for each in samples if each.labels.get("status") == "401"}


def reflected_rpcs(channel):
    def ask(**question):
        requests, metadata = iter([ServerReflectionRequest(**question)]), [*RIGHT[0].items()]
        (answer,) = ServerReflectionStub(channel).ServerReflectionInfo(requests, metadata=metadata)
        return answer

    for listed in ask(list_services="").list_services_response.service:
        files = ask(file_containing_symbol=listed.name).file_descriptor_response
        for file in map(FileDescriptorProto.FromString, files.file_descriptor_proto):
            for service in file.service:
                yield from (f"/{file.package}.{service.name}/{rpc.name}" for rpc in service.method)


def rpc_status(channel, rpc, headers):
    """Every kind of call may be made as two streams, and no bytes are a message of every type."""
    call = channel.stream_stream(rpc)(iter([b""]), metadata=[*headers.items()], timeout=100)
    try:
        next(call)
    except grpc.RpcError as error:
        return error.code().name
    call.cancel()
    return "OK"


def test_only_health_and_the_page_are_declared_public(routes):
    assert {name for name, route in routes.items() if route.public} == PUBLIC_ROUTES


def test_every_other_route_refuses_a_missing_or_wrong_key_and_takes_the_right_one(keyed, routes):
    closed = routes.keys() - PUBLIC_ROUTES
    assert {"PUT /third-party/{thing}", "POST /v1/chat/completions", "GET /metrics"} < closed
    for name in sorted(closed):
        method, path = re.sub(r"{\w+}", "x", name).split()
        for verb in [method, "HEAD"] if method == "GET" else [method]:
            assert {fetch(keyed, verb, path, each)[0] for each in WRONG} == {401}, name
            for status, text in (fetch(keyed, verb, path, each) for each in RIGHT):
                assert status in (200, 400, 404, 501), (name, text)
    assert closed <= refused_operations(keyed)


@pytest.mark.parametrize("name", sorted(PUBLIC_ROUTES))
def test_a_public_route_answers_anyone(keyed, name):
    method, path, accept, *_ = [*name.replace("{name}", "main.js").split(), "*/*"]
    answers = (fetch(keyed, method, path, each | {"accept": accept}) for each in WRONG + RIGHT)
    assert {status for status, _ in answers} == {200}


def test_a_client_without_a_key_is_not_told_which_routes_there_are(keyed):
    for method, path in ("GET", "/nowhere"), ("PUT", "/v1/models"):
        assert fetch(keyed, method, path, {})[0] == 401


def test_every_rpc_but_health_refuses_a_missing_or_wrong_key_and_takes_the_right_one(keyed):
    with grpc.insecure_channel(keyed.grpc_address) as channel:
        rpcs = set(reflected_rpcs(channel))
        assert rpcs > PUBLIC_RPCS | {"/booster.v1.InferenceService/Chat"}
        for rpc in sorted(rpcs):
            (right,) = {rpc_status(channel, rpc, each) for each in RIGHT}
            assert right in ("OK", "INVALID_ARGUMENT", "UNIMPLEMENTED"), rpc
            expected = right if rpc in PUBLIC_RPCS else "UNAUTHENTICATED"
            assert {rpc_status(channel, rpc, each) for each in WRONG} == {expected}, rpc
    assert {f"gRPC {rpc}" for rpc in rpcs - PUBLIC_RPCS} <= refused_operations(keyed)


@pytest.mark.parametrize(
    "use", ["answer", "tokenize", "describe", "unload", "models", "stats", "remove"]
)
def test_a_port_that_forgets_the_gate_is_refused_by_the_engine(keyed, use):
    port = int(re.search(r":(\d+) \(careless\)", keyed.log)[1])
    with socket.create_connection(("127.0.0.1", port), timeout=100) as connection:
        connection.sendall(f"{use}\n".encode())
        with connection.makefile() as answer:
            assert re.match(r"Unauthorized: .*Gate\.admit", answer.read())
