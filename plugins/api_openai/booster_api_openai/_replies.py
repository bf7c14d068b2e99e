"""Several routes write these parts of a reply alike: streams, usage, logprobs and errors."""

import time
import uuid
from collections.abc import AsyncGenerator, Sequence

from starlette.responses import Response

from booster_core import (
    Answer,
    BoosterError,
    ContextExceeded,
    Finished,
    InvalidRequest,
    Logprob,
    ModelNotFound,
    Started,
    server_sent,
    stream_response,
)

from ._parsing import Json

_MIN_LOGPROB = -9999.0  # JSON has no -inf
_ERROR_TYPES = {403: "permission_error", 429: "rate_limit_error"}
_ERROR_CODES = {
    401: "invalid_api_key",
    403: "permission_denied",
    408: "request_timeout",
    413: "request_too_large",
    429: "rate_limit_exceeded",
}


async def sse_response(chunks: AsyncGenerator[bytes, None]) -> Response:
    """Stream server-sent events. A comment is the heartbeat, and an error is the last event."""
    return await stream_response(
        chunks,
        "text/event-stream",
        filler=lambda: b": waiting\n\n",
        on_error=lambda error, status: server_sent(error_json(error, status)),
    )


class Envelope:
    """The JSON around the `choices` of one completion, whose chunks all share one id."""

    def __init__(self, id_prefix: str, object_type: str, include_usage: bool = False) -> None:
        self._head: Json = {
            "id": f"{id_prefix}-{uuid.uuid4().hex}",
            "object": object_type,
            "created": int(time.time()),
        }
        # When the last chunk reports usage, OpenAI gives every other chunk a null there.
        self._tail = {"usage": None} if include_usage else {}

    def start(self, started: Started | Answer) -> None:
        self._head["model"] = started.model
        if started.dropped_messages:
            self._head["dropped_messages"] = started.dropped_messages

    def chunk(self, choice: Json) -> bytes:
        return server_sent({**self._head, "choices": [choice], **self._tail})

    def last_chunks(self, finished: Sequence[Sequence[Finished]]) -> bytes:
        """End the stream, after the usage if that was asked for. `finished` is by prompt."""
        done = b"data: [DONE]\n\n"
        if not self._tail:
            return done
        usage = _usage_json([Answer.gather(events) for events in finished])
        return server_sent({**self._head, "choices": [], "usage": usage}) + done

    def whole(self, choices: list[Json], answers: Sequence[Answer]) -> Json:
        self.start(answers[0])
        return {**self._head, "choices": choices, "usage": _usage_json(answers)}


def _usage_json(answers: Sequence[Answer]) -> Json:
    prompt = sum(answer.usage.prompt_tokens for answer in answers)
    cached = sum(answer.usage.cached_tokens for answer in answers)
    output = sum(answer.usage.output_tokens for answer in answers)
    reasoning = sum(answer.usage.reasoning_tokens for answer in answers)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


def logprobs_json(logprobs: Sequence[Logprob]) -> list[Json]:
    def entry(one: Logprob) -> Json:
        return {"token": token_text(one), "logprob": finite_logprob(one), "bytes": list(one.piece)}

    return [entry(one) | {"top_logprobs": [entry(top) for top in one.top]} for one in logprobs]


def token_text(logprob: Logprob) -> str:
    return logprob.piece.decode(errors="backslashreplace")


def finite_logprob(logprob: Logprob) -> float:
    return max(_MIN_LOGPROB, logprob.logprob)


class PreviousResponseNotFound(InvalidRequest):
    """The conversation to continue is not stored. On this error's code, clients resend it whole."""


def error_json(error: BoosterError, status: int) -> Json:
    code = _ERROR_CODES.get(status)
    param = error.field if isinstance(error, InvalidRequest) else None
    if isinstance(error, ContextExceeded):
        code = "context_length_exceeded"
    elif isinstance(error, PreviousResponseNotFound):
        code = "previous_response_not_found"
    elif isinstance(error, ModelNotFound):
        code = "model_not_found"
        param = "model"
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": str(error), "type": kind, "param": param, "code": code}}
