"""Frontends translate between one protocol and the Engine."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .._errors import BoosterError
from .engine import Engine


@dataclass(frozen=True)
class Route:
    """`path` is a Starlette pattern. The handler is cancelled if its client hangs up."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True, kw_only=True)
class FrontendSetup:
    engine: Engine


class Frontend(ABC):
    @abstractmethod
    def routes(self) -> Sequence[Route]:
        """Its HTTP routes, on the port that all frontends share."""

    def error_response(self, error: BoosterError, status: int) -> Response:
        """Render an error from one of its routes, or from the core's guards in front of them."""
        return JSONResponse({"error": str(error)}, status)

    def example(self, url: str) -> str | None:
        """A command that a newcomer can paste to try it, shown when the server starts."""
        return None

    def running(self) -> AbstractAsyncContextManager[object]:
        """Entered before the first request and left after the last, while the Engine is up."""
        return nullcontext()
