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
    schemas = {
        "Job": job,
        "Queued": _object(id=str, status=Literal["queued"]),
        "Report": schema_of(
            _object(id=str, status=_Status, prompt=str, output=str),
            session=str,
            model=str,
            dropped_messages=int,
            reason=Literal["stop", "length", "deleted", "deadline", "revoked", "failed"],
            error=str,
            usage=Usage,
        ),
        "Status": _object(status=_Status),
        "Stopped": schema_of(
            _object(status=Literal["stopped"]), already=Literal["finished", "stopped"]
        ),
        "Erasure": schema_of(Erasure),
        "Erased": _object(status=Literal["erased"]),
        "Error": _object(error=str),
    }

    def by_id(summary: str, answer: str) -> dict[str, Any]:
        operation = describe_route(summary, answer=_ref(answer))
        operation["responses"]["404"] = _error_response("This key has no such job.")
        parameter = {
            "name": "id",
            "in": "path",
            "required": True,
            "schema": job_id,
            "example": _EXAMPLE_ID,
        }
        return operation | {"parameters": [parameter]}

    post = describe_route(
        "Store a job, to be run in its turn",
        body=_ref("Job"),
        example={"id": _EXAMPLE_ID, "prompt": "What is the capital of France?", "max_tokens": 16},
        answer=_ref("Queued"),
    )
    post["responses"]["400"] = _error_response("A field is wrong, or the id is taken.")
    post["responses"]["404"] = _error_response("There is no such model.")
    erase = describe_route(
        "Erase a job by its id, or a session and all its jobs",
        body=_ref("Erasure"),
        example={"id": _EXAMPLE_ID},
        answer=_ref("Erased"),
    )
    erase["responses"]["404"] = _error_response("This key has no such job or session.")
    return {
        "paths": {
            "/jobs": {"post": post},
            "/jobs/": {"post": post},
            "/jobs/erase": {"post": erase},
            "/jobs/status/{id}": {"get": by_id("Get a job's status", "Status")},
            "/jobs/{id}": {
                "get": by_id("Get a job, with its output so far", "Report"),
                "delete": by_id("Stop a job", "Stopped"),
            },
        },
        "components": {"schemas": {f"Jobs{name}": each for name, each in schemas.items()}},
    }


def _object(**required: object) -> dict[str, Any]:
    return schema_of({"type": "object", "required": list(required)}, **required)


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/Jobs{name}"}


def _error_response(meaning: str) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": _ref("Error")}}}
