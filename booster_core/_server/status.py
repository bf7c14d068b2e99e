"""The routes that are there whatever is installed."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_api_status.openapi import describe
from booster_api_status.status_openapi import status_fragment

from .._contracts.data import Data
from .._contracts.engine import Engine
from .._contracts.errors import Unavailable
from .._contracts.frontend import Frontend, Route
from .._contracts.validation import parse_request
from .bodies import read_json
from .gate import ServerGate
from .operations import Json


class _Unload(Data):
    model: str


class Status(Frontend):
    def __init__(self, engine: Engine, frontends: Mapping[str, Frontend], gate: ServerGate) -> None:
        self._engine, self._frontends, self._gate = engine, frontends, gate
        self._description: object = None

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/health", self._health, public=True),
            Route("GET", "/health/live", self._live, public=True),
            Route("GET", "/health/ready", self._ready, public=True),
            Route("GET", "/metrics", self._metrics),
            Route("GET", "/openapi.json", self._openapi),
            Route("GET", "/stats", self._stats),
            Route("GET", "/loaded", self._loaded),
            Route("POST", "/unload", self._unload),
        ]

    def openapi(self) -> Json:
        return status_fragment()

    async def _health(self, request: Request) -> Response:
        self._gate.check_open()
        health: dict[str, object] = {"status": "ok"}
        for frontend in self._frontends.values():
            health |= await frontend.health()
        return JSONResponse(health)

    async def _live(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _ready(self, request: Request) -> Response:
        self._gate.check_open()
        # One broken model must not take a server that has others out of its pool.
        pods = await self._engine.stats()
        if pods and all(pod.restarting or pod.frozen for pod in pods):
            raise Unavailable("every model's process is restarting or frozen; try again shortly")
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        text = self._gate.metrics.render(await self._engine.stats())
        return Response(text, media_type="text/plain; version=0.0.4")

    async def _openapi(self, request: Request) -> Response:
        if self._description is None:
            everyone, has_keys = {**self._frontends, "core": self}, self._gate.has_keys
            self._description = await asyncio.to_thread(describe, everyone, has_keys=has_keys)
        return JSONResponse(self._description)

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
