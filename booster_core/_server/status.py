"""The routes that are there whatever is installed."""

from collections.abc import Collection, Sequence
from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .._contracts.data import Data
from .._contracts.engine import Engine
from .._contracts.frontend import Frontend, Route
from .._validation import parse_request
from .bodies import read_json


class _Unload(Data):
    model: str


class Status(Frontend):
    def __init__(self, engine: Engine, frontends: Collection[Frontend]) -> None:
        self._engine = engine
        self._frontends = frontends

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/health", self._health),
            Route("GET", "/stats", self._stats),
            Route("GET", "/loaded", self._loaded),
            Route("POST", "/unload", self._unload),
        ]

    async def _health(self, request: Request) -> Response:
        health: dict[str, object] = {"status": "ok"}
        for frontend in self._frontends:
            health |= await frontend.health()
        return JSONResponse(health)

    async def _stats(self, request: Request) -> Response:
        return JSONResponse({"pods": [asdict(stats) for stats in await self._engine.stats()]})

    async def _loaded(self, request: Request) -> Response:
        infos = await self._engine.models()
        models = [{"name": info.name, **asdict(info.loaded)} for info in infos if info.loaded]
        return JSONResponse({"models": models})

    async def _unload(self, request: Request) -> Response:
        name = parse_request(_Unload, await read_json(request)).model
        await self._engine.unload(name)
        info = await self._engine.model(name)
        return JSONResponse({"name": info.name, "loaded": info.loaded is not None})
