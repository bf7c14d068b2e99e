"""The HTTP routes of the jobs API. They read and write the store, and wake the dispatcher."""

import asyncio
import json
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from sqlite3 import Row
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Frontend,
    FrontendSetup,
    InvalidRequest,
    Overflow,
    Route,
    TooManyRequests,
    Unavailable,
    Usage,
    current_caller,
    describe_route,
    large_json_response,
    offload,
    parse_request,
    read_json,
    schema_of,
)

from ._database import Database
from ._dispatcher import Dispatcher
from ._listing import PageQuery
from ._messages import PostedMessage
from ._requests import UUID, Body, Erasure, Job, engine_request, parse_erasure, parse_job
from ._store import Options, Store

_CHECK_TIMEOUT_S = 2
_EXAMPLE_ID = "5f0c2a9e-7b1d-4c3a-9e58-0d6b4a1f2c77"
_LISTED_COLUMNS = ("id", "status", "reason", "session", "posted", "ended")
_POSTED_NAMES = {"constraint": "json_schema", "constraint.json_schema": "json_schema"}
_Reason = Literal["stop", "length", "deleted", "deadline", "revoked", "failed"]
_Status = Literal["queued", "processing", "finished", "stopped"]


class JobsFrontend(Frontend):
    """The frontend that serves `/jobs`, and runs the dispatcher while the server is up."""

    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine
        self._options: Options = setup.options
        self._store = Store(Database(setup.folder, setup.server_id), self._options)
        self._dispatcher = Dispatcher(setup.engine, setup.gate, self._store)

    def routes(self) -> Sequence[Route]:
        return [
            Route("POST", "/jobs", self._post),
            Route("POST", "/jobs/", self._post),
            Route("GET", "/jobs", self._list),
            Route("GET", "/jobs/", self._list),
            Route("POST", "/jobs/erase", self._erase),
            Route("GET", "/jobs/status/{id}", self._status),
            Route("GET", "/jobs/{id}", self._get),
            Route("DELETE", "/jobs/{id}", self._stop),
        ]

    def openapi(self) -> Mapping[str, Any]:
        return _describe_routes(any_id=self._options.any_id)

    def running(self) -> AbstractAsyncContextManager[object]:
        return self._dispatcher.running()

    async def drain(self) -> None:
        """A shutdown does not wait for jobs, as unfinished ones run again at the next start."""
        self._dispatcher.stop_starting_jobs()

    async def health(self) -> Mapping[str, object]:
        pods = await self._engine.stats()

        def busy_percent(*, on_gpu: bool) -> int:
            chosen = [pod for pod in pods if pod.on_gpu == on_gpu]
            sequences = sum(pod.sequences for pod in chosen)
            return round(100 * sum(pod.running for pod in chosen) / sequences) if sequences else 0

        cpu_load, gpu_load = busy_percent(on_gpu=False), busy_percent(on_gpu=True)
        return {"podCount": len(pods), "cpuLoad": cpu_load, "gpuLoad": gpu_load}

    def example(self, url: str) -> str:
        job_id = uuid.uuid4()
        body = json.dumps({"id": str(job_id), "prompt": "Hello!"})
        return f"curl {url}/jobs -d '{body}'; sleep 3; curl {url}/jobs/{job_id}"

    async def _post(self, request: Request) -> Response:
        body = await read_json(request)
        job = await offload(partial(parse_job, any_id=self._options.any_id), body)
        caller = current_caller()
        await self._check_quota(caller.tenant)
        try:
            model = await self._check_job(job)
        except InvalidRequest as error:
            raise error.renamed(_POSTED_NAMES) from None
        try:
            await self._store.add(caller.tenant, job, model)
        finally:
            self._dispatcher.wake()
        return JSONResponse({"id": job.id, "status": "queued"})

    async def _check_job(self, job: Job) -> str:
        """Raise the refusal that the job would meet when it runs, or return its model's name."""
        generation = await engine_request(self._engine, job)
        # The Engine's check below may be skipped, and no limit applies once a job is stored.
        current_caller().limits.check("stop_strings", len(generation.stop), "stop")
        model = await self._engine.model(generation.model)
        # While a model restarts, accept the job unchecked. A bad job then fails when it runs.
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_CHECK_TIMEOUT_S):
                await self._engine.check(generation)
        return model.name

    async def _check_quota(self, tenant: str) -> None:
        """Refuse a job before it costs the model any work. `Store.add` checks the quota again."""
        try:
            await self._store.check_quota(tenant)
        except TooManyRequests:
            raise
        except Unavailable:
            pass  # on a full disk, loading the model may free space by shrinking the prefix cache

    async def _get(self, request: Request) -> Response:
        return await large_json_response(await self._report(request))

    async def _list(self, request: Request) -> Response:
        query = parse_request(PageQuery, dict(request.query_params))
        rows, cursor = await self._store.page(current_caller().tenant, query)
        jobs = []
        for row in rows:
            job = {key: row[key] for key in _LISTED_COLUMNS if row[key] is not None}
            if not row["ended"]:
                job["status"] = self._dispatcher.progress(row["number"])["status"]
            jobs.append(job)
        return JSONResponse({"jobs": jobs, "next": cursor})

    async def _status(self, request: Request) -> Response:
        return JSONResponse({"status": (await self._report(request))["status"]})

    async def _stop(self, request: Request) -> Response:
        number = (await self._find(request))["number"]
        result = self._dispatcher.progress(number) | {"status": "stopped", "reason": "deleted"}
        try:
            earlier_status = await self._store.end(number, result)
        finally:
            self._dispatcher.wake()
        # Clients expect "stopped" even if the job had ended already.
        if earlier_status:
            return JSONResponse({"status": "stopped", "already": earlier_status})
        return JSONResponse({"status": "stopped"})

    async def _erase(self, request: Request) -> Response:
        body = await offload(parse_erasure, await read_json(request))
        tenant = current_caller().tenant
        if body.id:
            await self._dispatcher.erase(self._store.erase_job(tenant, body.id))
        elif body.session:
            await self._dispatcher.erase(self._store.erase_session(tenant, body.session))
        return JSONResponse({"status": "erased"})

    async def _find(self, request: Request) -> Row:
        return await self._store.find(current_caller().tenant, request.path_params["id"])

    async def _report(self, request: Request) -> dict[str, Any]:
        job = await self._find(request)
        posted = {key: job[key] for key in ("id", "prompt", "session") if job[key]}
        if job["messages"]:
            posted["messages"] = job["messages"].encode()  # it is JSON already
        if job["result"]:
            return posted | dict(json.loads(job["result"]))
        return posted | self._dispatcher.progress(job["number"])


def _describe_routes(*, any_id: bool) -> dict[str, Any]:
    """This frontend's part of the server's `/openapi.json`."""
    pattern = "^[^/]+$" if any_id else f"^({UUID.pattern})$".replace("a-f", "a-fA-F")
    job_id = {"type": "string", "maxLength": 256, "pattern": pattern}
    message = schema_of(PostedMessage, content=(str, [dict]))
    job = schema_of(
        Body,
        id=job_id,
        prompt={"type": "string", "pattern": r"\S"},
        messages={"type": "array", "items": message, "minItems": 1},
        model=str | None,
        overflow=Overflow | None,
        max_tokens={"type": ["integer", "null"], "minimum": 1},
        stop=str | list[str] | None,
    )
    del job["properties"]["options"]  # a job calls this field `sampler_options`
    job["oneOf"] = [{"required": ["prompt"]}, {"required": ["messages"]}]
    report = schema_of(
        _object(id=str, status=_Status, output=str),
        prompt=str,
        messages=[dict],
        session=str,
        model=str,
        dropped_messages=int,
        reason=_Reason,
        error=str,
        usage=Usage,
    )
    stopped = schema_of(_object(status=Literal["stopped"]), already=Literal["finished", "stopped"])

    def by_id(summary: str, answer: object) -> dict[str, Any]:
        operation = describe_route(summary, answer=answer)
        operation["responses"]["404"] = _error_response("This key has no such job.")
        parameter = {"name": "id", "in": "path", "schema": job_id, "example": _EXAMPLE_ID}
        return operation | {"parameters": [parameter]}

    post = describe_route(
        "Store a job, to be run in its turn",
        body=job,
        example={"id": _EXAMPLE_ID, "prompt": "What is the capital of France?", "max_tokens": 16},
        answer=_object(id=str, status=Literal["queued"]),
    )
    post["responses"]["400"] = _error_response("A field is wrong, or the id is taken.")
    post["responses"]["404"] = _error_response("There is no such model.")
    erase = describe_route(
        "Erase a job by its id, or a session and all its jobs",
        body=Erasure,
        example={"id": _EXAMPLE_ID},
        answer=_object(status=Literal["erased"]),
    )
    erase["responses"]["404"] = _error_response("This key has no such job or session.")
    listed = schema_of(
        _object(id=str, status=_Status, posted=float), reason=_Reason, session=str, ended=float
    )
    listing = describe_route(
        "List this key's jobs, the newest first",
        query=PageQuery,
        answer=_object(jobs=[listed], next=str | None),
    )
    listing["responses"]["400"] = _error_response("A parameter is wrong.")
    paths = {
        "/jobs": {"post": post, "get": listing},
        "/jobs/": {"post": post, "get": listing},
        "/jobs/erase": {"post": erase},
        "/jobs/status/{id}": {"get": by_id("Get a job's status", _object(status=_Status))},
        "/jobs/{id}": {
            "get": by_id("Get a job, with its output so far", report),
            "delete": by_id("Stop a job", stopped),
        },
    }
    return {"paths": paths}


def _object(**required: object) -> dict[str, Any]:
    return schema_of({"type": "object", "required": list(required)}, **required)


def _error_response(meaning: str) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": _object(error=str)}}}
