"""Serves the web page's static files, and the routes with which it changes models."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Frontend, FrontendSetup, NotFound, Route, describe_route

from ._model_routes import ModelRoutes

_STATIC = Path(__file__).parent / "static"
# `mimetypes` is not used, because on Windows it often reports a script as plain text.
_TYPES = {
    ".bcmap": "application/octet-stream",
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".woff2": "font/woff2",
}
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, no string can become markup at all.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
_HEADERS = {
    "cache-control": "no-cache",
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
}


class WebFrontend(Frontend):
    """A frontend that reads the static files once, and serves them without an API key."""

    def __init__(self, setup: FrontendSetup) -> None:
        paths = (path for path in _STATIC.rglob("*") if path.suffix in _TYPES)
        self._files = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
        self._page = self._files.pop("index.html")
        self._models = ModelRoutes(setup.engine)
        if setup.gate.has_keys:
            self._page = self._page.replace(b"<body>", b"<body data-needs-key>")

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/", self._index, public=True, accept="text/html"),
            Route("GET", "/ui/{name:path}", self._file, public=True),
            *self._models.routes(),
        ]

    def running(self) -> AbstractAsyncContextManager[object]:
        return self._models.running()

    def openapi(self) -> Mapping[str, Any]:
        page = describe_route("The web page", streams="text/html")
        file = describe_route("One of its files", streams="*/*")
        return {"paths": {"/": {"get": page}, "/ui/{name}": {"get": file}, **self._models.paths()}}

    def example(self, url: str) -> str:
        return f"# or chat in a browser, at {url}/"

    async def _index(self, request: Request) -> Response:
        return _respond(request, self._page, ".html")

    async def _file(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._files:
            raise NotFound("the web page has no such file; it is at /")
        return _respond(request, self._files[name], Path(name).suffix)


def _respond(request: Request, data: bytes, suffix: str) -> Response:
    headers = _HEADERS | {"etag": f'"{hashlib.sha256(data).hexdigest()[:16]}"'}
    if headers["etag"] in request.headers.get("if-none-match", ""):
        return Response(None, 304, headers)
    return Response(data, 200, headers, _TYPES[suffix])
