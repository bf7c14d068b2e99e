"""The routes that say what the server has and does: models, pods, hardware, plugins and routes."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_cmd_setup.machine import Machine
from booster_cmd_setup.probe import probe
from booster_cmd_setup.suggestions import SUGGESTIONS, Suggestion, suggestions_for
from booster_core import Engine, Frontend, Gate, Loaded, ModelFit, ModelInfo, ModelStats, Route
from booster_core._contracts.validation import Data, parse_request
from booster_core._hooks.registry import Offer, Plugins
from booster_core._server.bodies import read_json
from booster_core._server.operations import Json, describe_route, schema_of
from booster_core._server.request_context import REQUEST_CONTEXT

from .openapi import describe

# The fields of Machine and of ModelInfo that clients see.
_HARDWARE = ("os", "architecture", "cpu_name", "cores", "memory_bytes", "gpus")
_MODEL = ("name", "title", "task", "takes_images", "context", "overflow", "created", "digest")
_FILE = ("size_bytes", "architecture", "parameters", "quant", "removable")


class _FitQuery(Data):
    """The query string of `GET /fit`."""

    model: str | None = None


class _UnloadBody(Data):
    """The body of `POST /unload`."""

    model: str


class StatusRoutes(Frontend):
    """The component `status_api`. `frontends` are all the others that the server has."""

    def __init__(
        self,
        engine: Engine,
        gate: Gate,
        plugins: Plugins,
        frontends: Mapping[str, Frontend],
        memory_mb: int | None,
    ) -> None:
        self._limit_bytes = None if memory_mb is None else memory_mb << 20
        self._engine, self._gate = engine, gate
        self._plugins, self._frontends = plugins, frontends
        self._document: Json | None = None
        self._machine: Machine | None = None

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/about", self._about),
            Route("GET", "/stored", self._stored),
            Route("GET", "/fit", self._fit),
            Route("GET", "/suggestions", self._suggestions),
            Route("GET", "/openapi.json", self._openapi),
            Route("GET", "/stats", self._stats),
            Route("GET", "/loaded", self._loaded),
            Route("POST", "/unload", self._unload),
        ]

    def openapi(self) -> Json:
        about = schema_of(
            version=str,
            hardware=schema_of(**_properties(Machine, _HARDWARE)),
            plugins=[schema_of(name=str, version=str, problems=[str])],
            frontends=[str],
            samplers=[schema_of(name=str, honours=([str], None), options=dict)],
            may_change_models=bool,
        )
        stored = schema_of(**_properties(ModelInfo, _MODEL + _FILE), loaded=(Loaded, None))
        loaded = schema_of(Loaded, name=str)
        suggested = schema_of(models=[Suggestion], fits=bool)
        gets = {
            "/about": describe_route("The hardware and plugins", answer=about),
            "/stored": describe_route("All models", answer=schema_of(models=[stored])),
            "/fit": describe_route("Whether a model fits", query=_FitQuery, answer=ModelFit),
            "/suggestions": describe_route("Models to start with", answer=suggested),
            "/openapi.json": describe_route("This description", answer=dict),
            "/stats": describe_route("Each pod's load", answer=schema_of(pods=[ModelStats])),
            "/loaded": describe_route("The loaded models", answer=schema_of(models=[loaded])),
        }
        unloaded = schema_of(name=str, loaded=bool)
        unload = describe_route(
            "Unload a model", body=_UnloadBody, example={"model": "default"}, answer=unloaded
        )
        paths = {path: {"get": operation} for path, operation in gets.items()}
        return {"paths": paths | {"/unload": {"post": unload}}}

    async def _probed(self) -> Machine:
        self._machine = self._machine or await asyncio.to_thread(probe)
        return self._machine

    async def _about(self, request: Request) -> Response:
        machine = asdict(await self._probed())
        plugins = self._plugins
        about = {
            "version": version("booster-llm"),
            "hardware": {name: machine[name] for name in _HARDWARE},
            "plugins": [{"name": name, **asdict(state)} for name, state in plugins.states.items()],
            "frontends": [name for name in self._frontends if name in plugins.offers("frontend")],
            "samplers": [_describe_sampler(offer) for offer in plugins.offers("sampler").values()],
            "may_change_models": REQUEST_CONTEXT.get().is_admin,
        }
        return JSONResponse(about)

    async def _stored(self, request: Request) -> Response:
        models = [
            {name: getattr(info, name) for name in _MODEL + _FILE}
            | {"loaded": asdict(info.loaded) if info.loaded else None}
            for info in await self._engine.models()
        ]
        return JSONResponse({"models": models})

    async def _fit(self, request: Request) -> Response:
        name = parse_request(_FitQuery, dict(request.query_params)).model
        return JSONResponse(asdict(await self._engine.fit(name)))

    async def _suggestions(self, request: Request) -> Response:
        fitting = suggestions_for(await self._probed(), self._limit_bytes)
        models = [asdict(model) for model in fitting or SUGGESTIONS[:1]]
        return JSONResponse({"models": models, "fits": bool(fitting)})

    async def _openapi(self, request: Request) -> Response:
        if self._document is None:
            served, has_keys = {**self._frontends, "core.status": self}, self._gate.has_keys
            self._document = await asyncio.to_thread(describe, served, has_keys=has_keys)
        return JSONResponse(self._document)

    async def _stats(self, request: Request) -> Response:
        return JSONResponse({"pods": [asdict(stats) for stats in await self._engine.stats()]})

    async def _loaded(self, request: Request) -> Response:
        infos = await self._engine.models()
        models = [{"name": info.name, **asdict(info.loaded)} for info in infos if info.loaded]
        return JSONResponse({"models": models})

    async def _unload(self, request: Request) -> Response:
        name = parse_request(_UnloadBody, await read_json(request)).model
        await self._engine.unload(name)
        info = await self._engine.model(name)
        return JSONResponse({"name": info.name, "loaded": info.loaded is not None})


def _properties(shape: type, names: Sequence[str]) -> Json:
    properties = schema_of(shape)["properties"]
    return {name: properties[name] for name in names}


def _describe_sampler(offer: Offer) -> Json:
    """The settings that a sampler honours are known only if its factory is its class."""
    honours = getattr(offer.factory, "honours", None)
    try:
        options = schema_of(offer.options or dict)
    except Exception:  # not every pydantic model has a JSON Schema
        options = schema_of(dict)
    known = sorted(honours) if isinstance(honours, Collection) else None
    return {"name": offer.name, "honours": known, "options": options}
