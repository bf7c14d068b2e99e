"""Errors, in OpenAI's shape."""

from booster_core import BoosterError, ContextExceeded, InvalidRequest, ModelNotFound

from ._bodies import Json

# The guards' refusals.
_TYPES = {403: "permission_error", 429: "rate_limit_error"}
_CODES = {
    401: "invalid_api_key",
    403: "permission_denied",
    408: "request_timeout",
    413: "request_too_large",
    429: "rate_limit_exceeded",
}


class UnknownPrevious(InvalidRequest):
    """The conversation to continue is not stored. Clients know the code, and send it all again."""


def error_body(problem: BoosterError, status: int) -> Json:
    code = _CODES.get(status)
    param = problem.field if isinstance(problem, InvalidRequest) else None
    if isinstance(problem, ContextExceeded):
        code = "context_length_exceeded"
    elif isinstance(problem, UnknownPrevious):
        code = "previous_response_not_found"
    elif isinstance(problem, ModelNotFound):
        code, param = "model_not_found", "model"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": str(problem), "type": kind, "param": param, "code": code}}
