"""The server's routes: those of all frontends, and the health probes, as one ASGI application."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._contracts.engine import Engine
from .._contracts.errors import InvalidRequest, InvalidSettings, NotFound, Unavailable
from .._contracts.frontend import Frontend, Route
from .._contracts.validation import brief
from .browsers import BrowserRules
from .endpoint import Endpoint
from .gate import ServerGate
from .operations import Json, describe_route, schema_of

_ROUTES_SHOWN = 3


def build_app(
    frontends: Mapping[str, Frontend], gate: ServerGate, browsers: BrowserRules
) -> ASGIApp:
    owners: dict[tuple[str, str, str | None], str] = {}
    endpoints: dict[tuple[str, str], _ByMediaType] = {}
    for name, frontend in frontends.items():
        for route in frontend.routes():
            owner = owners.setdefault((route.method, route.path, route.accept), name)
            if owner != name:
                raise InvalidSettings(
                    f"{owner} and {name} both serve {route.method} {route.path}; uninstall one"
                )
            choices = endpoints.setdefault((route.method, route.path), _ByMediaType())
            choices.setdefault(route.accept, Endpoint(route, frontend, gate, browsers))

    async def no_route(request: Request, error: HTTPException) -> Endpoint:
        """Refuse behind the guards, in the protocol whose paths are most like the one asked for."""
        asked = request.scope["path"]
        nearest = frontends[owners[max(owners, key=lambda key: _shared_segments(key[1], asked))]]

        async def refuse(_: Request) -> Response:
            if allowed := (error.headers or {}).get("Allow"):
                wrong = InvalidRequest(f"{brief(asked)} takes {allowed}, not {request.method[:20]}")
                response = nearest.error_response(wrong, 405)
                response.headers["Allow"] = allowed
                return response
            raise NotFound(f"there is no {brief(asked)}", fix=_route_advice(asked, endpoints))

        return Endpoint(Route("", "unknown", refuse), nearest, gate, browsers)

    routes = []
    for (method, path), choices in endpoints.items():
        endpoint: ASGIApp = choices if len(choices) > 1 else next(iter(choices.values()))
        routes.append(routing.Route(path, endpoint, methods=[method]))
    handlers: dict[int, Any] = {404: no_route, 405: no_route}
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False  # a redirect would be sent before any guard has run
    if not browsers.origins:
        return app
    exposed = ["retry-after", "x-ignored-fields", "x-request-id"]
    return CORSMiddleware(
        app, browsers.origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed
    )


class _ByMediaType(dict[str | None, Endpoint]):
    """The endpoints that share a method and a path. As an ASGI app, it picks one by `Accept`."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_vary(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"vary", b"accept")]
            await send(message)

        accept = Headers(scope=scope).get("accept", "").lower()
        accepted = [part.partition(";")[0].strip() for part in accept.split(",")]
        # Failing a match, take the route that names no media type, or else the first.
        chosen = next(kind for kind in (*accepted, None, *self) if kind in self)
        await self[chosen](scope, receive, send_with_vary)


def _route_advice(asked: str, routes: Collection[tuple[str, str]]) -> str:
    """The few routes, of these methods and paths, that are most like the path asked for."""
    paths = {path for _, path in routes}
    close = difflib.get_close_matches(asked[:100].lower(), paths, n=_ROUTES_SHOWN, cutoff=0.7)
    longer = [path for _, path in routes if path.startswith(f"{asked.rstrip('/')}/")]
    candidates = dict.fromkeys([*longer[:1], *close])
    nearest = [f"{method} {path}" for each in candidates for method, path in routes if path == each]
    everything = "GET /openapi.json lists every route"
    if not nearest:
        return everything
    return f"try {', '.join(nearest[:_ROUTES_SHOWN]).replace(':path}', '}')}; {everything}"


def _shared_segments(a: str, b: str) -> int:
    pairs = zip(a.split("/"), b.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


class Health(Frontend):
    """The health probes and `/metrics`, which every server has whatever is installed."""

    def __init__(self, engine: Engine, frontends: Collection[Frontend], gate: ServerGate) -> None:
        self._engine, self._frontends, self._gate = engine, frontends, gate

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/health", self._health, public=True),
            Route("GET", "/health/live", self._live, public=True),
            Route("GET", "/health/ready", self._ready, public=True),
            Route("GET", "/metrics", self._metrics),
        ]

    def openapi(self) -> Json:
        ok = schema_of(status=str)
        operations = {
            "/health": describe_route("Whether it is up, and what frontends add", answer=ok),
            "/health/live": describe_route("Whether the process answers", answer=ok),
            "/health/ready": describe_route("Whether it can take requests", answer=ok),
            "/metrics": describe_route("Metrics, in Prometheus's format", streams="text/plain"),
        }
        for path in "/health", "/health/ready":
            operations[path]["responses"]["503"] = {"description": "The server is not ready."}
        return {"paths": {path: {"get": operation} for path, operation in operations.items()}}

    async def _health(self, request: Request) -> Response:
        self._gate.check_open()
        health: dict[str, object] = {"status": "ok"}
        for frontend in self._frontends:
            health |= await frontend.health()
        return JSONResponse(health)

    async def _live(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _ready(self, request: Request) -> Response:
        self._gate.check_open()
        # One broken model must not make a load balancer drop a server whose other models work.
        pods = await self._engine.stats()
        if pods and all(pod.restarting or pod.frozen for pod in pods):
            raise Unavailable("every model's process is restarting or frozen; try again shortly")
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        text = self._gate.metrics.render(await self._engine.stats())
        return Response(text, media_type="text/plain; version=0.0.4")
