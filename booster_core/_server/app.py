"""Joins all frontends' routes into one ASGI application."""

from collections.abc import Collection, Mapping

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from .._contracts.engine import Engine
from .._contracts.frontend import Frontend
from .._errors import InvalidRequest, InvalidSettings, NotFound
from .._validation import brief
from .endpoint import Endpoint
from .status import Status


def build_app(
    engine: Engine, frontends: Mapping[str, Frontend], origins: Collection[str]
) -> ASGIApp:
    everyone = {**frontends, "the core": Status(engine, frontends.values())}
    owners: dict[tuple[str, str], str] = {}
    routes = []
    for name, frontend in everyone.items():
        for route in frontend.routes():
            if (owner := owners.setdefault((route.method, route.path), name)) != name:
                raise InvalidSettings(
                    f"{owner} and {name} both serve {route.method} {route.path}; uninstall one"
                )
            endpoint = Endpoint(route, frontend, origins)
            routes.append(routing.Route(route.path, endpoint, methods=[route.method]))

    async def no_route(request: Request, error: Exception) -> Response:
        """Answer in the protocol whose paths are most like the one that was asked for."""
        assert isinstance(error, HTTPException)
        path = request.scope["path"]
        nearest = everyone[max(owners.items(), key=lambda o: _likeness(o[0][1], path))[1]]
        if allowed := (error.headers or {}).get("Allow"):
            wrong = InvalidRequest(f"{brief(path)} takes {allowed}, not {request.method[:20]}")
            response = nearest.error_response(wrong, 405)
            response.headers["Allow"] = allowed
            return response
        known = ", ".join(f"{method} {path}" for method, path in owners).replace(":path}", "}")
        return nearest.error_response(NotFound(f"there is no {brief(path)}; try: {known}"), 404)

    app: ASGIApp = Starlette(routes=routes, exception_handlers={404: no_route, 405: no_route})
    if origins:
        app = CORSMiddleware(app, list(origins), allow_methods=["*"], allow_headers=["*"])
    return app


def _likeness(a: str, b: str) -> int:
    """How many leading segments two paths share."""
    pairs = list(zip(a.split("/"), b.split("/"), strict=False))
    return next((at for at, (x, y) in enumerate(pairs) if x != y), len(pairs))
