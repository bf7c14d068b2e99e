"""What the server knows about one request: who sent it, what it used, and how it ended."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from .._contracts import errors as errors
from .keys import DEFAULT_NAME

REQUEST_LOG = logging.getLogger("booster_core.requests")

_STATUSES = {
    asyncio.CancelledError: 499,  # nginx's status for a client that hung up
    errors.RequestTooLarge: 413,
    errors.RequestTooSlow: 408,
    errors.InvalidRequest: 400,
    errors.InvalidModel: 400,
    errors.InvalidSettings: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.TooManyRequests: 429,
    errors.Unavailable: 503,
    errors.DeadlineExceeded: 504,
}


def status_of(error: type[BaseException]) -> int:
    """The HTTP status of an error. The log and the metrics use it for every protocol."""
    return next((status for kind, status in _STATUSES.items() if issubclass(error, kind)), 500)


@dataclass(kw_only=True)
class RequestContext:
    """The state of one request, which the gate creates and `REQUEST_CONTEXT` holds."""

    id: str = ""
    operation: str = ""
    client: str = ""
    started_at: float = field(default_factory=time.perf_counter)
    is_public: bool = False
    is_admitted: bool = False
    is_background: bool = False
    """Work that was admitted earlier, which no limit refuses again."""
    tenant: str = ""
    is_admin: bool = False
    changes_only_own: bool = False
    """Whether the caller may change only the models that its own key name stored."""
    model: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    first_token_s: float | None = None
    status: int = 200
    error_types: list[type[BaseException]] = field(default_factory=list)
    error_text: str | None = None
    has_failed: bool = False
    """Whether the last of those errors stands. It is cleared when the frontend recovers."""

    def note_error(self, error: BaseException) -> None:
        """The error itself is not kept, because its traceback would keep the request in memory."""
        self.error_types.append(type(error))
        self.has_failed = True
        if REQUEST_LOG.isEnabledFor(logging.DEBUG):  # a message can quote the request
            self.error_text = str(error)

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        """Note an error that leaves the block, as a frontend may catch it to put it in a stream."""
        try:
            yield
        except Exception as error:
            self.note_error(error)
            raise

    def log(self, took_s: float) -> None:
        """Write the request's line. A public route that succeeds, as probes do, needs --debug."""
        level = logging.DEBUG if self.is_public and self.status == 200 else logging.INFO
        if not REQUEST_LOG.isEnabledFor(level):
            return
        fields: dict[str, object] = {
            "id": self.id,
            "operation": self.operation,
            "status": self.status,
            "seconds": round(took_s, 4),
            "client": self.client or None,
            "key": (self.tenant or DEFAULT_NAME) if self.is_admitted else None,
        }
        if self.model:
            fields |= {
                "model": self.model,
                "prompt_tokens": self.prompt_tokens,
                "cached_tokens": self.cached_tokens,
                "output_tokens": self.output_tokens,
                "first_token_s": self.first_token_s and round(self.first_token_s, 4),
            }
        if self.has_failed and issubclass(self.error_types[-1], Exception):  # not a hang-up
            fields |= {"error": self.error_types[-1].__name__, "detail": self.error_text}
        given = {name: value for name, value in fields.items() if value is not None}
        REQUEST_LOG.log(level, "request", extra={"fields": given})


REQUEST_CONTEXT: ContextVar[RequestContext] = ContextVar("request_context")
