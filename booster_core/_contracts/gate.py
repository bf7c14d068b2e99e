"""Who is calling, and whether they may.

The core admits each request to a Route by itself. A frontend needs the Gate only for a port of its
own, or for work that outlives a request.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from .limits import ServerLimits

KEY_VARIABLES = {"api": "BOOSTER_API_KEY", "admin": "BOOSTER_ADMIN_KEY"}
"""The environment variables that hold API keys. Workers are started without them."""


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who sent a request, and the limits that hold for it."""

    tenant: str = ""
    """The name of the caller's key, which is no secret. Keep stored data apart by this name."""
    request_id: str = ""
    operation: str = ""
    """The route's pattern, such as `POST /v1/messages`, or a frontend's own name for the call."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The request's headers by their names in lower case, without any key or cookie."""
    limits: ServerLimits = field(default_factory=ServerLimits)


CALLER: ContextVar[Caller] = ContextVar("caller")
_NOBODY = Caller()


def current_caller() -> Caller:
    """The caller that the running task serves. Tasks that it starts inherit the caller."""
    return CALLER.get(_NOBODY)


@dataclass(frozen=True, kw_only=True)
class Tls:
    """The server's certificate and private key, as PEM files that the core has checked."""

    certificate: Path
    key: Path


class Gate(ABC):
    """Admits callers. Inside its blocks the frontend's Engine works for one, within the limits.

    Outside them the Engine raises Unauthorized if the server has keys, so a port that forgets the
    Gate fails closed.
    """

    limits: ServerLimits
    tls: Tls | None
    """If this is set, every port must use TLS."""
    has_keys: bool
    has_started: asyncio.Event
    """Set once every frontend is running and `admit` lets calls in, or once it never will."""

    @abstractmethod
    def admit(
        self,
        operation: str,
        headers: Mapping[str, str],
        *,
        client: str = "",
        key_headers: Sequence[str] = (),
    ) -> AbstractContextManager[Caller]:
        """Serve one request in the block, or get Unauthorized, TooManyRequests or Unavailable.

        `headers` has names in lower case. The block's end, with any error that leaves it, is logged
        and counted under `operation`, which must be one of a fixed set and not a client's text.
        `key_headers` is as in `Frontend`.
        """

    @abstractmethod
    def acting_for(self, tenant: str, operation: str) -> AbstractContextManager[Caller]:
        """Do work that was admitted earlier, such as a queued task. No limit refuses it again."""

    def has_key(self, tenant: str) -> bool:
        """Whether some key has this name now, or the server needs no keys.

        Ask before starting work that was admitted earlier, as its key may have been revoked since.
        A Gate whose keys never change need not override it.
        """
        return True
