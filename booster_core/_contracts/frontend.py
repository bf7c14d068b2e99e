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
    """`path` is a Starlette pattern. The handler is cancelled if its client hangs up."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    _: KW_ONLY
    public: bool = False
    """It needs no key, and answers while models load. Of the Engine it may ask only `stats`."""
    upload: bool = False
    """Its body is a file of any size, which the handler streams."""
    accept: str | None = None
    """It may share its path with another, and then gets the requests that name this media type."""


@dataclass(frozen=True, kw_only=True)
class FrontendSetup:
    engine: Engine
    gate: Gate
    server_id: str
    """The config's `id`. Any text, so not fit for a path as it is."""
    folder: Path
    """Where to keep state: the config's `swap`, else Booster's home. It may not exist yet."""
    options: Any
    """The config's `frontends.NAME`, as the model that the frontend registered."""
    host: str = "127.0.0.1"
    """Where the server listens, for a frontend with a port of its own."""


class Frontend(ABC):
    @abstractmethod
    def routes(self) -> Sequence[Route]:
        """Its HTTP routes, on the port that all frontends share."""

    def error_response(self, error: BoosterError, status: int) -> Response:
        """Render an error from one of its routes, or from the core's guards in front of them."""
        return JSONResponse({"error": str(error)}, status)

    def openapi(self) -> Mapping[str, Any]:
        """The `paths` and `components` that it adds to the server's OpenAPI 3.1 description.

        The core lists every route by itself, with its path parameters, keys and refusals.
        """
        return {}

    async def health(self) -> Mapping[str, object]:
        """More fields for the answer of `GET /health`, which needs no key."""
        return {}

    def example(self, url: str) -> str | None:
        """A command that a newcomer can paste to try it, shown when the server starts."""
        return None

    def listening(self) -> AbstractAsyncContextManager[str | None]:
        """For a port of its own: entered before any model loads, and left after all have stopped.

        It gives the address to show. The Engine may be used only inside `running`.
        """
        return nullcontext()

    def running(self) -> AbstractAsyncContextManager[object]:
        """Entered before the first request and left after the last, while the Engine is up."""
        return nullcontext()

    async def drain(self) -> None:
        """Shutdown has begun: refuse new calls on its own port, and return when the rest end.

        Those that take too long get Unavailable from the Engine. A while later this is cancelled.
        """
        return
