"""What workloads need of a server, whatever its protocol."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from booster_core import BoosterError

Watcher = Callable[[float], bool]
"""Gets the time of each piece of output as it comes, and returns whether to go on."""


class ServerError(BoosterError):
    """A server did not do what was asked."""


class NotReady(ServerError):
    """A server is not listening, or says that it cannot answer yet."""


@dataclass(frozen=True)
class Request:
    user: str
    max_tokens: int
    system: str = ""
    temperature: float = 0.8
    top_p: float = 0.95
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the answer is held to."""


@dataclass
class Reply:
    """Times are those of `time.perf_counter`. The counts are the server's own."""

    request: Request
    sent: float
    ended: float = 0.0
    pieces: list[tuple[float, str]] = field(default_factory=list)
    """The output, reasoning included, as it arrived."""
    answer: str = ""
    """The output without reasoning."""
    prompt_tokens: int = 0
    cached_tokens: int | None = None
    output_tokens: int = 0

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.pieces)

    @property
    def first_token_s(self) -> float:
        """A lone token may have no text, and then the end stands for it."""
        return (self.pieces[0][0] if self.pieces else self.ended) - self.sent


class Client(Protocol):
    def model(self) -> str:
        """The model that requests ask for."""

    def chat(self, request: Request, watcher: Watcher | None = None) -> Reply:
        """Stream one answer, or raise ServerError. Threads may call this at once.

        An answer that the watcher cuts short has no counts.
        """

    def embed(self, texts: Sequence[str]) -> Reply:
        """Get a vector for each in one request, or raise ServerError."""

    def close(self) -> None:
        """Let go of any connection."""
