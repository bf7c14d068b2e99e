"""The routes through which the page pulls and removes models.

They change the store only through the Engine's Library, which checks the caller's key and never
reads a name as a local path.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import Engine, Route, describe_route, parse_request, read_json, schema_of

from ._pulls import Pull, Pulls

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]


class _ModelBody(BaseModel):
    """The body of `POST /remove`."""

    model_config = ConfigDict(extra="forbid")

    model: _Name


class _PullBody(_ModelBody):
    """The body of `POST /pulls`: the argument of `booster pull`, and its `--name`."""

    name: _Name | None = None


class _IdBody(BaseModel):
    """The body of `POST /pulls/cancel` and `POST /pulls/discard`."""

    model_config = ConfigDict(extra="forbid")

    id: _Name


class ModelRoutes:
    """A part of the web frontend, with a Frontend's `routes` and `running`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pulls = Pulls(engine)

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/pulls", self._list),
            Route("POST", "/pulls", self._start),
            Route("POST", "/pulls/cancel", self._cancel),
            Route("POST", "/pulls/discard", self._discard),
            Route("POST", "/remove", self._remove),
        ]

    def paths(self) -> Mapping[str, Any]:
        """The OpenAPI paths of these routes."""
        pulls, by_id = schema_of(pulls=[Pull]), {"id": "0123456789abcdef"}
        listing = describe_route("The running and unfinished pulls", answer=pulls)
        start = describe_route(
            "Start or resume a pull", body=_PullBody, example={"model": "OWNER/REPO"}, answer=Pull
        )
        cancel = describe_route("Stop a pull", body=_IdBody, example=by_id, answer=dict)
        discard = describe_route("Delete a pull's files", body=_IdBody, example=by_id, answer=dict)
        remove = describe_route(
            "Remove a model", body=_ModelBody, example={"model": "OWNER/REPO:Q8_0"}, answer=dict
        )
        return {
            "/pulls": {"get": listing, "post": start},
            "/pulls/cancel": {"post": cancel},
            "/pulls/discard": {"post": discard},
            "/remove": {"post": remove},
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._pulls.close()

    async def _list(self, request: Request) -> Response:
        return JSONResponse({"pulls": [asdict(pull) for pull in await self._pulls.listed()]})

    async def _start(self, request: Request) -> Response:
        body = parse_request(_PullBody, await read_json(request))
        return JSONResponse(asdict(await self._pulls.start(body.model, body.name)))

    async def _cancel(self, request: Request) -> Response:
        await self._pulls.cancel(parse_request(_IdBody, await read_json(request)).id)
        return JSONResponse({})

    async def _discard(self, request: Request) -> Response:
        await self._pulls.discard(parse_request(_IdBody, await read_json(request)).id)
        return JSONResponse({})

    async def _remove(self, request: Request) -> Response:
        name = parse_request(_ModelBody, await read_json(request)).model
        await self._engine.library.remove(name)
        self._pulls.note_removal(name)
        return JSONResponse({})
