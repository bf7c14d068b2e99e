"""Frontends translate between one protocol and the Engine."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .engine import Engine
from .errors import BoosterError
from .gate import Gate


@dataclass(frozen=True)
class Route:
    """One HTTP route. `path` is a Starlette pattern. A client's hang-up cancels the handler."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    _: KW_ONLY
    public: bool = False
    """A public route needs no key, answers while models load, and may call only `Engine.stats`."""
    upload: bool = False
    """The body is a file of any size, which the handler streams."""
    accept: str | None = None
    """Where routes share a path, this one gets the requests that accept this media type."""


@dataclass(frozen=True, kw_only=True)
class FrontendSetup:
    """What a frontend's factory is given."""

    engine: Engine
    gate: Gate
    server_id: str
    """The config's `id`. It may be any text, so it is not safe in a path."""
    folder: Path
    """Where to keep state: the config's `swap`, else Booster's home. It may not exist yet."""
    options: Any
    """The config's `frontends.NAME`, as the model that the frontend registered."""
    host: str = "127.0.0.1"
    """Where the server listens, for a frontend with a port of its own."""


class Frontend(ABC):
    """One API protocol. Only `routes` is required."""

    key_headers: Sequence[str] = ()
    """More headers in which its clients send the key, beside `Authorization` and `x-api-key`."""

    @abstractmethod
    def routes(self) -> Sequence[Route]:
        """The frontend's HTTP routes, on the port that all frontends share."""

    def error_response(self, error: BoosterError, status: int) -> Response:
        """Render an error from one of its routes, or from the core's guards in front of them."""
        return JSONResponse({"error": str(error)}, status)

    def openapi(self) -> Mapping[str, Any]:
        """The `paths` and `components` to add to the server's OpenAPI 3.1 description.

        The core lists every route by itself, with its path parameters, keys and refusals.
        """
        return {}

    async def health(self) -> Mapping[str, object]:
        """More fields for the answer of `GET /health`, which needs no key."""
        return {}

    def example(self, url: str) -> str | None:
        """A command that a newcomer can paste to try the frontend, shown when the server starts."""
        return None

    def listening(self) -> AbstractAsyncContextManager[str | None]:
        """For a port of its own: entered before any model loads, and left after all have stopped.

        The context gives the address to show. The Engine may be used only inside `running`.
        """
        return nullcontext()

    def running(self) -> AbstractAsyncContextManager[object]:
        """Entered before the first request and left after the last, while the Engine is up."""
        return nullcontext()

    async def drain(self) -> None:
        """Shutdown has begun: refuse new calls on its own port, and return when the rest end.

        Calls that take too long get Unavailable from the Engine. Soon after, this is cancelled.
        """
        return
