"""Joins all frontends' routes into one ASGI application."""

from collections.abc import Mapping
from typing import Any

from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._contracts.errors import InvalidRequest, InvalidSettings, NotFound
from .._contracts.frontend import Frontend, Route
from .._contracts.validation import brief
from .browsers import BrowserRules
from .endpoint import Endpoint
from .gate import ServerGate


def build_app(
    frontends: Mapping[str, Frontend], gate: ServerGate, browsers: BrowserRules
) -> ASGIApp:
    owners: dict[tuple[str, str], str] = {}
    takers: dict[tuple[str, str, str | None], str] = {}
    endpoints: dict[tuple[str, str], dict[str | None, Endpoint]] = {}
    for name, frontend in frontends.items():
        for route in frontend.routes():
            owners.setdefault(place := (route.method, route.path), name)
            if (owner := takers.setdefault((*place, route.accept), name)) != name:
                raise InvalidSettings(
                    f"{owner} and {name} both serve {route.method} {route.path}; uninstall one"
                )
            endpoint = Endpoint(route, frontend, gate, browsers)
            endpoints.setdefault(place, {}).setdefault(route.accept, endpoint)
    routes = [
        routing.Route(
            path, _ByMediaType(each) if len(each) > 1 else each.popitem()[1], methods=[method]
        )
        for (method, path), each in endpoints.items()
    ]

    async def no_route(request: Request, error: Exception) -> Endpoint:
        """Answer in the protocol whose paths are most like the one that was asked for."""
        assert isinstance(error, HTTPException)
        path = request.scope["path"]
        nearest = frontends[max(owners.items(), key=lambda o: _likeness(o[0][1], path))[1]]

        async def refuse(_: Request) -> Response:
            if allowed := (error.headers or {}).get("Allow"):
                wrong = InvalidRequest(f"{brief(path)} takes {allowed}, not {request.method[:20]}")
                response = nearest.error_response(wrong, 405)
                response.headers["Allow"] = allowed
                return response
            known = ", ".join(f"{method} {path}" for method, path in owners).replace(":path}", "}")
            raise NotFound(f"there is no {brief(path)}; try: {known}")

        return Endpoint(Route("", "unknown", refuse), nearest, gate, browsers)

    handlers: dict[int, Any] = {404: no_route, 405: no_route}
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False  # that would answer before any guard
    if browsers.origins:
        return CORSMiddleware(
            app,
            browsers.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["retry-after", "x-request-id"],
        )
    return app


class _ByMediaType:
    def __init__(self, endpoints: Mapping[str | None, Endpoint]) -> None:
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_varying(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"vary", b"accept")]
            await send(message)

        accept = Headers(scope=scope).get("accept", "").lower()
        named = [part.partition(";")[0].strip() for part in accept.split(",")]
        chosen = next(kind for kind in (*named, None, *self._endpoints) if kind in self._endpoints)
        await self._endpoints[chosen](scope, receive, send_varying)


def _likeness(a: str, b: str) -> int:
    """How many leading segments two paths share."""
    pairs = list(zip(a.split("/"), b.split("/"), strict=False))
    return next((at for at, (x, y) in enumerate(pairs) if x != y), len(pairs))
