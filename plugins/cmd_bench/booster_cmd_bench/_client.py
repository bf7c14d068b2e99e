"""The interface that workloads use to reach a server, and what its two clients have in common."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from booster_core import BoosterError

T = TypeVar("T")
Watcher = Callable[[float], bool]
"""A callback that gets the arrival time of each chunk, and returns False to end the stream."""


class ServerError(BoosterError):
    """A server did not do what was asked."""


class NotReady(ServerError):
    """A server is not listening, or says that it cannot answer yet."""


@dataclass(frozen=True)
class Request:
    """One chat request, in terms that every protocol has."""

    user: str
    max_tokens: int
    system: str = ""
    temperature: float = 0.8
    top_p: float = 0.95
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the answer is held to."""

    @property
    def sampling(self) -> dict[str, float]:
        """Penalties are turned off, as servers differ in their defaults."""
        penalties = {"frequency_penalty": 0, "presence_penalty": 0}
        return {"temperature": self.temperature, "top_p": self.top_p, **penalties}


@dataclass
class Reply:
    """A timed response. Times are from `time.perf_counter`, and token counts from the server."""

    request: Request
    sent: float
    ended: float = 0.0
    chunks: list[tuple[float, str]] = field(default_factory=list)
    """The arrival time and the text of each chunk of output, reasoning included."""
    answer: str = ""
    """The output without reasoning."""
    prompt_tokens: int = 0
    cached_tokens: int | None = None
    output_tokens: int = 0

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.chunks)

    @property
    def first_token_s(self) -> float:
        """The time to first token. If the output has no text, the stream's end counts instead."""
        return (self.chunks[0][0] if self.chunks else self.ended) - self.sent


class Client(Protocol):
    """A connection to a server under test."""

    def model(self) -> str:
        """Return the name of the model that requests ask for."""

    def chat(self, request: Request, watcher: Watcher | None = None) -> Reply:
        """Stream one answer, or raise ServerError. Threads may call this at once.

        An answer that the watcher cuts short has no token counts.
        """

    def embed(self, texts: Sequence[str]) -> Reply:
        """Embed all the texts in one request, or raise ServerError."""

    def close(self) -> None:
        """Close any connection that is still open."""


def error_text(text: str, api_key: str | None) -> str:
    """Make a server's error message fit for a report: one short line, without the API key."""
    if api_key:
        text = text.replace(api_key, "[the key]")
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


def check_vectors(vectors: Sequence[Sequence[float]], texts: int) -> None:
    """Raise ServerError unless each text has a finite, nonzero vector, and all have one size."""
    usable = sum(0 < math.hypot(*v) < math.inf and len(v) == len(vectors[0]) for v in vectors)
    if usable != texts:
        raise ServerError(f"it sent {usable} usable vectors for {texts} texts")


def wall_s(replies: Sequence[Reply]) -> float:
    return max(reply.ended for reply in replies) - min(reply.sent for reply in replies)


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Call a function on a daemon thread. A pool's threads would delay the exit after Ctrl-C."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def concurrently(functions: Sequence[Callable[[], T]]) -> list[T]:
    """Call the functions at once. All of them finish before the first failure is raised."""
    futures = [in_thread(function) for function in functions]
    wait(futures)
    return [future.result() for future in futures]
