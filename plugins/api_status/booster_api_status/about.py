"""The routes that say what the server has: hardware, plugins and models."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_cmd_setup.machine import Machine
from booster_cmd_setup.probe import probe
from booster_core._contracts.data import Data
from booster_core._contracts.engine import Engine, Loaded, ModelFit, ModelInfo
from booster_core._contracts.frontend import Frontend, Route
from booster_core._contracts.validation import parse_request
from booster_core._hooks.registry import Offer, Plugins
from booster_core._server.operations import Json, describe_route, schema_of
from booster_core._server.request_context import VISIT

_HARDWARE = ("os", "architecture", "cpu_name", "cores", "memory_bytes", "gpus")
_MODEL = ("name", "title", "task", "takes_images", "context", "overflow", "created", "digest")
_FILE = ("size_bytes", "architecture", "parameters", "quant")


class _Named(Data):
    model: str | None = None


class About(Frontend):
    def __init__(self, engine: Engine, plugins: Plugins, frontends: Collection[str]) -> None:
        self._engine, self._plugins, self._frontends = engine, plugins, frontends
        self._machine: Machine | None = None

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/about", self._about),
            Route("GET", "/stored", self._stored),
            Route("GET", "/fit", self._fit),
        ]

    def openapi(self) -> Mapping[str, Any]:
        def some(shape: type, names: Sequence[str]) -> Json:
            properties = schema_of(shape)["properties"]
            return {name: properties[name] for name in names}

        about = schema_of(
            version=str,
            hardware=schema_of(**some(Machine, _HARDWARE)),
            plugins=[schema_of(name=str, version=str, problems=[str])],
            frontends=[str],
            samplers=[schema_of(name=str, honours=([str], None), options=dict)],
            may_change_models=bool,
        )
        model = schema_of(**some(ModelInfo, _MODEL + _FILE), loaded=(Loaded, None))
        gets = {
            "/about": describe_route("The hardware and plugins", answer=about),
            "/stored": describe_route("All models", answer=schema_of(models=[model])),
            "/fit": describe_route("Whether a model fits", query=_Named, answer=ModelFit),
        }
        return {"paths": {path: {"get": operation} for path, operation in gets.items()}}

    async def _about(self, request: Request) -> Response:
        self._machine = self._machine or await asyncio.to_thread(probe)
        machine = asdict(self._machine)
        samplers = list(map(_sampler, self._plugins.offers("sampler").values()))
        about = {
            "version": version("booster-llm"),
            "hardware": {name: machine[name] for name in _HARDWARE},
            "plugins": [{"name": n, **asdict(state)} for n, state in self._plugins.states.items()],
            "frontends": list(self._frontends),
            "samplers": samplers,
            "may_change_models": VISIT.get().is_admin,
        }
        return JSONResponse(about)

    async def _stored(self, request: Request) -> Response:
        models = [
            {name: getattr(info, name) for name in _MODEL + _FILE}
            | {"loaded": info.loaded and asdict(info.loaded)}
            for info in await self._engine.models()
        ]
        return JSONResponse({"models": models})

    async def _fit(self, request: Request) -> Response:
        name = parse_request(_Named, dict(request.query_params)).model
        return JSONResponse(asdict(await self._engine.fit(name)))


def _sampler(offer: Offer) -> Json:
    """What a factory honours is known only if it is the sampler's class."""
    honours = getattr(offer.factory, "honours", None)
    try:
        options = schema_of(offer.options or dict)
    except Exception:  # not every model has a JSON Schema
        options = schema_of(dict)
    known = sorted(honours) if isinstance(honours, Collection) else None
    return {"name": offer.name, "honours": known, "options": options}
