"""One request, from its admission to its line in the log."""

import asyncio
import logging
import re
import secrets
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from .._contracts import errors as errors
from .keys import DEFAULT_NAME

REQUEST_LOG = logging.getLogger("booster_core.requests")
HUNG_UP = 499  # as nginx has it

_STATUSES = {
    asyncio.CancelledError: HUNG_UP,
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


def status_of(error: BaseException) -> int:
    """HTTP's, which the log and the metrics use for every protocol."""
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)


def request_id(offered: str) -> str:
    """A proxy's or a client's own is kept, if it is plain."""
    return offered if re.fullmatch(r"[\w.:-]{1,64}", offered, re.ASCII) else secrets.token_hex(8)


@dataclass(kw_only=True)
class Visit:
    id: str
    operation: str
    client: str = ""
    standing: Literal["stranger", "admitted", "background"] = "stranger"
    tenant: str = ""
    is_admin: bool = False
    changes_only_own: bool = False
    """Whether it may change only the models that its own key name stored."""
    is_probe: bool = False
    began: float = field(default_factory=time.perf_counter)
    status: int | None = None
    error: BaseException | None = None
    model: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    first_token_s: float | None = None

    def log(self, took_s: float) -> None:
        """A message can quote the request, so only with --debug does it join its error's kind."""
        level = logging.DEBUG if self.is_probe and self.status == 200 else logging.INFO
        if not REQUEST_LOG.isEnabledFor(level):
            return
        fields: dict[str, object] = {
            "id": self.id,
            "operation": self.operation,
            "status": self.status,
            "seconds": round(took_s, 4),
            "client": self.client or None,
            "key": None if self.standing == "stranger" else self.tenant or DEFAULT_NAME,
        }
        if self.model:
            fields |= {
                "model": self.model,
                "prompt_tokens": self.prompt_tokens,
                "cached_tokens": self.cached_tokens,
                "output_tokens": self.output_tokens,
                "first_token_s": self.first_token_s and round(self.first_token_s, 4),
            }
        if isinstance(self.error, Exception):
            fields["error"] = type(self.error).__name__
            if REQUEST_LOG.isEnabledFor(logging.DEBUG):
                fields["detail"] = str(self.error)
        given = {name: value for name, value in fields.items() if value is not None}
        REQUEST_LOG.log(level, "request", extra={"fields": given})


VISIT: ContextVar[Visit] = ContextVar("visit")
