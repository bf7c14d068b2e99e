"""The contract of a Frontend, as tests."""

import json
import logging
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import pytest
from starlette.responses import Response
from starlette.routing import compile_path

from .. import Frontend, LocalEngine, Route
from .._contracts import errors as errors
from .._hooks.registry import Offer, Plugins
from .._server.request_context import status_of
from ._serving import CONTEXT, KEY, RecordingGate, Serving, make_frontend
from ._suite import Suite, fail, kept, require, unfailing

_NOT_OBJECTS = [b"", b'{"a": ', b"\xff\xfe{", b"[]", b"7", b"[" * 5000]
# None of these is a string, which a route might take for something to fetch or to delete.
_WRONG_VALUES: list[object] = [None, -1.5, True, [[]], [None], {"": []}]
_CLASSES = [each for each in vars(errors).values() if isinstance(each, type)]
_ERRORS = [each for each in _CLASSES if issubclass(each, errors.BoosterError)]
_Serve = Callable[[Path | None], Serving]
_NEED_ASK = (
    "test_it_answers",
    "test_answers_at_the_same_time_reach_their_own_clients",
    "test_a_wrong_key_gets_no_answer",
    "test_a_refusal_of_the_engine_reaches_the_client",
)


class FrontendSuite(Suite):
    """Serves the frontend alone on loopback, with a key, over a fake backend.

    The backend answers `Say "TEXT".` with TEXT, and any other prompt with `Hello.`
    """

    _kind = "frontend"

    def ask(self, address: str, key: str, prompt: str) -> str:
        """Send one prompt to the default model, and return the text. Raise if it is refused.

        `address` is what `listening` gave, or else the server's URL. A frontend that asks no model
        for text says `ask = None`.
        """
        fail(
            f"Give {type(self).__name__} a method ask(self, address, key, prompt) that returns the "
            "answer's text. If the frontend asks no model for text, write: ask = None"
        )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "ask" in vars(cls):
            for name in sorted(set(_NEED_ASK) - vars(cls).keys()):
                setattr(cls, name, vars(cls)["ask"] and getattr(FrontendSuite, name))

    @pytest.fixture
    def address(self, _serving: Serving) -> str:
        """As `ask` gets it, for tests of your own. The server lasts for the whole class."""
        return _serving.own_address or _serving.url

    @pytest.fixture
    def key(self) -> str:
        """The server's API key."""
        return KEY

    @pytest.fixture
    def _serve(
        self, tmp_path_factory: pytest.TempPathFactory, _installed: Plugins, _offer: Offer
    ) -> _Serve:
        options = _offer.parse_options(self.options)
        return lambda model: Serving(
            _offer, options, _installed, tmp_path_factory.mktemp("server"), model
        )

    @pytest.fixture
    def _serving(self, request: pytest.FixtureRequest, model: Path, _serve: _Serve) -> Serving:
        serving = kept(request, f"server of {model}", lambda: _serve(model))
        serving.take_faults()
        return serving

    @pytest.fixture
    def _http(self, _serving: Serving) -> Iterator[httpx2.Client]:
        # No proxy may stand in between, and plain HTTP need not wait for certificates to load.
        url = _serving.url
        with httpx2.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http:
            yield http

    @pytest.fixture
    def _frontend(self, tmp_path: Path, _offer: Offer) -> Frontend:
        """A frontend that is not started."""
        return _unstarted(_offer, self.options, tmp_path)

    def test_it_starts_and_stops_cleanly(self, _serve: _Serve) -> None:
        with _serve(None) as serving:
            port = re.search(r"127\.0\.0\.1:(\d+)", serving.own_address or serving.url)
            if not port:
                fail(f"Listen on setup.host, and not at {serving.own_address}.")
            require(_is_open(int(port[1])), "`listening` must yield the address that it opened.")
        require(not _is_open(int(port[1])), "Close the port when `listening` is left.")
        require(
            not serving.stray_tasks,
            f"{serving.stray_tasks} outlived the server. Cancel tasks when `running` is left.",
        )
        require(not (faults := serving.take_faults()), f"Start and stop without errors.{faults}")

    def test_it_answers(self, _serving: Serving, address: str) -> None:
        self._require_said(_serving, address, "Grüße, 世界 🙂")

    def test_answers_at_the_same_time_reach_their_own_clients(
        self, _serving: Serving, address: str
    ) -> None:
        texts = [f"Answer {letter * 30}" for letter in "abcd"]
        with ThreadPoolExecutor(len(texts)) as pool:
            list(pool.map(lambda text: self._require_said(_serving, address, text), texts))

    def test_a_wrong_key_gets_no_answer(self, _serving: Serving, address: str) -> None:
        demand = "Let no public route ask a model, and use gate.admit on a port of your own."
        outcome = self._refused(_serving, address, f"not-{KEY}", 'Say "Secret".', demand)
        is_refused = any(request.status == 401 for request in _serving.gate.requests)
        require(is_refused, f"The server never refused the wrong key: {outcome}. {demand}")

    def test_a_refusal_of_the_engine_reaches_the_client(
        self, _serving: Serving, address: str
    ) -> None:
        demand = "Let a BoosterError leave the handler, or send it in your protocol's own way."
        outcome = self._refused(_serving, address, KEY, "Too long. " * CONTEXT, demand)
        faults = _serving.take_faults()
        require(not faults, f"{demand} Before a stream's headers, wait for Started.{faults}")
        requests = _serving.gate.requests
        is_refused = any(errors.ContextExceeded in request.error_types for request in requests)
        is_server_error = any(request.status >= 500 for request in requests)
        require(
            is_refused and not is_server_error,
            f"A prompt past the context must be refused as ContextExceeded: {outcome}. {demand}",
        )

    def test_a_route_needs_a_key_unless_it_is_public(
        self, _serving: Serving, _http: httpx2.Client
    ) -> None:
        require(
            _serving.frontend.routes() or _serving.own_address,
            "It has neither routes nor a port of its own, so no client can reach it.",
        )
        for route in _serving.frontend.routes():
            status = _send(_http, route, None, key=None).status_code
            if route.public:
                is_right = status not in (401, 500)
                demand = "A public route may ask the Engine only for stats."
            else:
                is_right = status == 401
                demand = "It must be 401: have error_response use the status that it is given."
            faults = _serving.take_faults()
            require(is_right, f"Without a key, {_named(route)} gave {status}. {demand}{faults}")

    def test_no_malformed_request_is_an_internal_error(
        self, _serving: Serving, _http: httpx2.Client
    ) -> None:
        document = _serving.frontend.openapi()
        for route in _serving.frontend.routes():
            fields = _described_fields(document, route)
            bodies: list[bytes | None] = [None]
            if route.method not in ("GET", "HEAD"):
                objects = [dict.fromkeys(fields or (), value) for value in _WRONG_VALUES]
                bodies = [*_NOT_OBJECTS, *dict.fromkeys(json.dumps(o).encode() for o in objects)]
            for body in bodies:
                status = _send(_http, route, body).status_code
                is_bad = fields is not None and body in _NOT_OBJECTS and status != 501
                require(
                    400 <= status < 500 if is_bad else status != 500,
                    f"{_named(route)} gave {status} for the body {body and body[:80]!r}. Raise "
                    "InvalidRequest or NotFound for what a client got wrong: read_json and "
                    f"parse_request do.{_serving.take_faults()}",
                )

    def test_the_server_is_healthy(self, _serving: Serving, _http: httpx2.Client) -> None:
        status, faults = _http.get("/health").status_code, _serving.take_faults()
        require(
            status == 200 and not faults,
            f"Have `health` return JSON, and ask the Engine only for stats.{faults}",
        )

    def test_every_error_is_rendered_with_its_message_and_status(self, _frontend: Frontend) -> None:
        for kind in _ERRORS:
            error, status = kind("cause-and-fix"), status_of(kind)
            with unfailing(f"error_response({error!r})", "It must render every BoosterError."):
                response = _frontend.error_response(error, status)
            require(
                isinstance(response, Response) and response.status_code == status,
                f"error_response({error!r}, {status}) must return a Response with that status.",
            )
            require(
                b"cause-and-fix" in bytes(response.body),
                f"error_response leaves out the message of {error!r}. Include str(error).",
            )

    def test_its_openapi_is_sound(
        self, _http: httpx2.Client, caplog: pytest.LogCaptureFixture
    ) -> None:
        _http.get("/openapi.json", headers={"x-api-key": KEY}).raise_for_status()
        faults = [each.getMessage() for each in caplog.records if each.levelno > logging.INFO]
        require(not faults, f"Correct `openapi`: {'; '.join(faults)}")

    def test_its_openapi_describes_only_routes_that_it_has(self, _frontend: Frontend) -> None:
        routes = {(compile_path(r.path)[1], r.method.lower()) for r in _frontend.routes()}
        described = {
            (path, method)
            for path, item in _frontend.openapi().get("paths", {}).items()
            for method in item.keys() - {"parameters", "summary", "description", "servers"}
        }
        require(
            described <= routes,
            f"`openapi` describes {sorted(described - routes)}, which no Route serves. Write each "
            "path as its Route does, with no convertor, and each method in lower case.",
        )

    def test_no_other_installed_frontend_has_one_of_its_routes(
        self, _frontend: Frontend, _installed: Plugins, tmp_path: Path
    ) -> None:
        own = {_named(route) for route in _frontend.routes()}
        for name, offer in _installed.offers("frontend").items():
            theirs = set()
            with suppress(errors.BoosterError, pytest.fail.Exception):  # its own suite's business
                theirs = {_named(route) for route in _unstarted(offer, {}, tmp_path).routes()}
            require(
                name == self.name or own.isdisjoint(theirs),
                f"{name} serves {sorted(own & theirs)} too, so no server with both would start. "
                "Choose other paths.",
            )

    def _refused(self, serving: Serving, address: str, key: str, prompt: str, demand: str) -> str:
        """Require that `ask` raises, and describe how. `serving.gate.requests` are its requests."""
        serving.gate.requests = []
        try:
            fail(f"ask returned {self.ask(address, key, prompt)!r:.80}, not an error. {demand}")
        except Exception as error:  # a failure of pytest's is no Exception
            statuses = [request.status for request in serving.gate.requests]
            return f"ask raised {error!r}, and the server recorded {statuses}"

    def _require_said(self, serving: Serving, address: str, text: str) -> None:
        try:
            said = self.ask(address, KEY, f'Say "{text}".')
        except Exception as error:
            raise pytest.fail.Exception(
                f"ask raised {error!r}. It must send the key, and a port of your own must serve "
                f"each call inside gate.admit.{serving.take_faults()}"
            ) from error
        require(
            said == text,
            f"The model said {text!r}, but ask returned {said!r}. Give the Engine the whole "
            "prompt, return all of the text, and keep no request's state on self.",
        )


def _unstarted(offer: Offer, options: Mapping[str, Any], folder: Path) -> Frontend:
    parsed = offer.parse_options(options)
    return make_frontend(offer, parsed, LocalEngine(), RecordingGate(), folder)


def _named(route: Route) -> str:
    return f"{route.method} {route.path} {route.accept or ''}".strip()


def _send(
    http: httpx2.Client, route: Route, body: bytes | None, key: str | None = KEY
) -> httpx2.Response:
    nil = "00000000-0000-0000-0000-000000000000"
    path = re.sub(r"{.*?}", lambda found: nil if ":uuid" in found[0] else "0", route.path)
    headers = {"accept": route.accept or "*/*", "content-type": "application/json"}
    headers |= {"authorization": f"Bearer {key}"} if key else {}
    demand = "Raise before the response begins, and let error_response fail for no error."
    # The body is not read, as a stream may have no end.
    with (
        unfailing(_named(route), demand),
        http.stream(route.method, path, content=body, headers=headers) as response,
    ):
        return response


def _described_fields(document: Mapping[str, Any], route: Route) -> list[str] | None:
    """The fields of the JSON object that the route's OpenAPI requires, or None if there is none."""
    with suppress(LookupError, TypeError):
        body = document["paths"][compile_path(route.path)[1]][route.method.lower()]["requestBody"]
        schema = body["content"]["application/json"]["schema"]
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if body["required"] and schema["type"] == "object":
            return list(schema.get("properties", ()))
    return None


def _is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
        return True
    return False
