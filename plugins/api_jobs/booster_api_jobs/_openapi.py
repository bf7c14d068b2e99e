"""Describes the jobs routes for the server's `/openapi.json`."""

from typing import Any, Literal

from booster_core import Overflow, Usage, describe_route, schema_of

from ._requests import UUID, Body, Erasure

_EXAMPLE_ID = "5f0c2a9e-7b1d-4c3a-9e58-0d6b4a1f2c77"
_Status = Literal["queued", "processing", "finished", "stopped"]


def describe(*, any_id: bool) -> dict[str, Any]:
    pattern = "^[^/]+$" if any_id else f"^({UUID.pattern})$".replace("a-f", "a-fA-F")
    job_id = {"type": "string", "maxLength": 256, "pattern": pattern}
    job = schema_of(
        Body,
        id=job_id,
        prompt={"type": "string", "pattern": r"\S"},
        model=str | None,
        overflow=Overflow | None,
        max_tokens={"type": ["integer", "null"], "minimum": 1},
        stop=str | list[str] | None,
    )
    del job["properties"]["options"]  # a job calls this field `sampler_options`
    report = schema_of(
        _object(id=str, status=_Status, prompt=str, output=str),
        session=str,
        model=str,
        dropped_messages=int,
        reason=Literal["stop", "length", "deleted", "deadline", "revoked", "failed"],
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
    paths = {
        "/jobs": {"post": post},
        "/jobs/": {"post": post},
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
