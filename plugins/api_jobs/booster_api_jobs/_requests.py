"""Validates the bodies that clients post, and turns a job into a request for the Engine."""

import hashlib
import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from booster_core import (
    Engine,
    GenerateRequest,
    InvalidRequest,
    Message,
    Sampling,
    current_caller,
    offload,
    parse_request,
)

from ._messages import engine_messages

_HYPHENATED = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
UUID = re.compile(rf"(urn:uuid:)?{_HYPHENATED}|\{{{_HYPHENATED}\}}|[0-9a-f]{{32}}")
_EMPTY_IS_ABSENT = {"session", "model", "system", "sampler", "overflow", "stop"}
_ENGINE_FIELDS = {"model", "overflow", "max_tokens", "stop"}
_NOT_WITH_MESSAGES = {
    "prompt": "add it to them as the user's",
    "system": "make it their first, with the role `system`",
    "session": "a session keeps its own history, so give it a `prompt`",
}


class Body(Sampling):
    """A job as a client posts it."""

    id: str = Field(max_length=256)
    prompt: str | None = None
    messages: list[Any] | None = Field(default=None, min_length=1)
    session: str | None = Field(default=None, max_length=256)
    system: str | None = None
    json_schema: dict[str, Any] | None = None
    strict: bool = True
    sampler_options: dict[str, Any] | None = None
    # GenerateRequest validates these fields.
    model: Any = None
    overflow: Any = None
    max_tokens: Any = None
    stop: Any = ()


class Erasure(BaseModel):
    """The job or the session to erase."""

    model_config = ConfigDict(extra="forbid")

    id: str | None = Field(default=None, max_length=256)
    session: str | None = Field(default=None, max_length=256)


@dataclass(frozen=True, kw_only=True)
class Job:
    """A validated job. Each field is a column of the `jobs` table."""

    id: str
    prompt: str
    """Empty if the job has `messages`."""
    messages: str | None
    """The messages as they were posted, as JSON."""
    session: str | None
    system: str | None
    settings: str
    """The job's GenerateRequest as JSON, without the messages."""


def canonical_id(job_id: str) -> str:
    """Return the canonical form of an id, so that all spellings of a UUID name one job."""
    return str(uuid.UUID(job_id.lower())) if UUID.fullmatch(job_id.lower()) else job_id


def cache_record(tenant: str, *, session: str | None, key: str = "") -> str:
    """Return the `record` by which the Engine can later forget a job's cached prefixes.

    A session's turns share a prefix, and so a record. It is a digest, as names may be private.
    """
    names = [tenant, "session", session] if session else [tenant, "job", key]
    return f"jobs/{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:32]}"


def parse_erasure(data: dict[str, Any]) -> Erasure:
    body = parse_request(Erasure, {key.lower(): value for key, value in data.items()})
    if bool(body.id) == bool(body.session):
        raise InvalidRequest("give either `id`, to erase a job, or `session`, to erase a session")
    return body


def parse_job(data: dict[str, Any], *, any_id: bool) -> Job:
    data = {key.lower(): value for key, value in data.items()}
    data = {key: value for key, value in data.items() if value != "" or key not in _EMPTY_IS_ABSENT}
    if "options" in data:
        raise InvalidRequest("options: unknown field; did you mean 'sampler_options'?", "options")
    body = parse_request(Body, data)
    if not (any_id or UUID.fullmatch(body.id.lower())):
        raise InvalidRequest(
            f"id: should be a UUID, not {body.id[:60]!r}; to accept any id, start with --ignore",
            "id",
        )
    if body.id in ("", ".", "..") or "/" in body.id:
        raise InvalidRequest(f"id: {body.id!r} cannot stand in the path /jobs/ID", "id")
    _check_input(body)
    body = body.model_copy(update={"options": body.sampler_options})
    settings = {key: value for key, value in data.items() if key in _ENGINE_FIELDS}
    if isinstance(body.stop, str):
        settings["stop"] = [body.stop]
    if body.json_schema is not None:
        settings["constraint"] = {"json_schema": body.json_schema, "strict": body.strict}
    settings["sampling"] = body.model_dump(include=set(Sampling.model_fields), exclude_none=True)
    return Job(
        id=body.id,
        prompt=body.prompt or "",
        messages=json.dumps(body.messages, ensure_ascii=False) if body.messages else None,
        session=body.session,
        system=body.system,
        settings=json.dumps(settings),
    )


def _check_input(body: Body) -> None:
    """A job has a prompt, which may be a turn of a session, or else a whole conversation."""
    if body.messages is None:
        if body.prompt is None:
            raise InvalidRequest("prompt: is required, unless the job has `messages`", "prompt")
        if not body.prompt.strip():
            raise InvalidRequest("prompt: may not be empty", "prompt")
        return
    for field, fix in _NOT_WITH_MESSAGES.items():
        if getattr(body, field):
            raise InvalidRequest(f"{field}: does not go with `messages`; {fix}", field)
    # The Engine's own check may be skipped, and no limit applies once a job is stored.
    current_caller().limits.check("messages", len(body.messages), "messages")


async def engine_request(
    engine: Engine, job: Job, history: Sequence[Message] = ()
) -> GenerateRequest:
    size_bytes = len(job.settings) + len(job.messages or "")
    request = await offload(_parse_stored, job, history, size_bytes=size_bytes)
    if job.session and not request.overflow:
        overflow = (await engine.model(request.model)).overflow or "expand"
        return request.model_copy(update={"overflow": overflow})
    return request


def _parse_stored(job: Job, history: Sequence[Message]) -> GenerateRequest:
    messages: Sequence[object]
    if job.messages:
        messages = engine_messages(json.loads(job.messages))
    else:
        system = [Message(role="system", content=job.system)] if job.system else []
        messages = [*system, *history, Message(role="user", content=job.prompt)]
    return parse_request(GenerateRequest, json.loads(job.settings) | {"messages": messages})
