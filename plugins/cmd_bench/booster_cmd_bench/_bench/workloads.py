"""Defines the workloads: the requests that each one sends, and the figure that it reports."""

import re
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import ClassVar

from .._client import Reply, Request, concurrently, in_thread, wall_s
from .._corpus import Corpus
from . import ticket
from .busy import busy_processes
from .results import usable_cpus
from .server import Server

_CONCURRENCY = 8
_REQUESTS_PER_STREAM = 4
_FORMS = 4
_TEXTS = 256


@dataclass(frozen=True)
class Sizes:
    """The sizes of the work that flags can change."""

    output_tokens: int
    streams: int


@dataclass(frozen=True)
class Outcome:
    """What one server did in one round."""

    value: float | None
    """None if the model's answer was too short to measure."""
    first_token_s: float
    replies: Sequence[Reply]
    details: dict[str, float] = field(default_factory=dict)


class Workload(ABC):
    """One kind of work. Prompts are sized for the tokenizer of the first server, the subject."""

    name: ClassVar[str]
    title: str
    unit: ClassVar[str] = "tokens/s"
    restarts: ClassVar[bool] = False
    embeds: ClassVar[bool] = False
    prefix_tokens: ClassVar[int] = 0
    """The size of a system text that the requests share, and that each server prefills first."""

    def __init__(self, corpus: Corpus, subject: Server, sizes: Sizes) -> None:
        self._corpus = corpus
        self._subject = subject.record
        self._output_tokens = sizes.output_tokens
        self._prefix = self._passage(self.prefix_tokens) if self.prefix_tokens else ""

    def primer(self) -> Request | None:
        """A request that warms the prefix cache. Each server gets it once, and it is not timed."""
        return replace(self._task(self._prefix), max_tokens=1) if self._prefix else None

    @abstractmethod
    def draw(self) -> list[Request]:
        """Return fresh requests for one round, in which all servers get the same."""

    @abstractmethod
    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        """Have one server do a round's work."""

    def _passage(self, tokens: int) -> str:
        characters = round(tokens * self._subject.characters_per_token)
        return f"{self._corpus.nonce()} {self._corpus.prose(characters)}"

    def _task(self, system: str = "") -> Request:
        return Request(f"{self._corpus.nonce()} {self._corpus.task()}", self._output_tokens, system)

    def _long_prompt(self) -> Request:
        passage = self._passage(1000 - self._subject.template_tokens)
        return Request(f"{passage}\n\nSummarise this.", max_tokens=1)


class Chat(Workload):
    """Decode speed after a short prompt."""

    name, title = "chat", "One chat stream"

    def draw(self) -> list[Request]:
        return [self._task(self._prefix)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        reply = server.client.chat(requests[0])
        return Outcome(output_rate(reply), reply.first_token_s, [reply])


class Depth(Chat):
    """Decode speed with a long KV cache."""

    name, title = "depth", "One stream at depth 2,500"
    prefix_tokens = 2500


class Prompt(Workload):
    """Prefill speed."""

    name, title = "prompt", "A fresh 1,000-token prompt"

    def draw(self) -> list[Request]:
        return [self._long_prompt()]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        reply = server.client.chat(requests[0])
        return Outcome(reply.prompt_tokens / reply.first_token_s, reply.first_token_s, [reply])


class Streams(Workload):
    """Total decode throughput of a batch."""

    name, title = "streams", "Eight chat streams"

    def __init__(self, corpus: Corpus, subject: Server, sizes: Sizes) -> None:
        super().__init__(corpus, subject, sizes)
        self._streams = sizes.streams
        if sizes.streams != _CONCURRENCY:
            self.title = f"{sizes.streams} chat streams"

    def draw(self) -> list[Request]:
        return [self._task() for _ in range(self._streams * _REQUESTS_PER_STREAM)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        starts = range(0, len(requests), _REQUESTS_PER_STREAM)
        streams = [requests[at : at + _REQUESTS_PER_STREAM] for at in starts]
        results = concurrently([partial(self._run_stream, server, stream) for stream in streams])
        replies = [reply for stream in results for reply in stream]
        rate = sum(reply.output_tokens for reply in replies) / wall_s(replies)
        return Outcome(rate, _median_first_token_s([stream[0] for stream in results]), replies)

    def _run_stream(self, server: Server, requests: Sequence[Request]) -> list[Reply]:
        """An answer that ends early is followed by another, so that the batch keeps its size."""
        replies = []
        left = self._output_tokens
        for request in requests:
            replies.append(server.client.chat(replace(request, max_tokens=left)))
            left -= replies[-1].output_tokens
            if left < self._output_tokens / 8:  # not worth another prompt
                break
        return replies


class Rewrite(Chat):
    """Decode speed when the output copies the prompt, where speculation helps most."""

    name, title = "rewrite", "Rewriting code, greedy"

    def draw(self) -> list[Request]:
        # Code has about three quarters of prose's characters in a token.
        self._code = self._corpus.code(round(300 * 0.75 * self._subject.characters_per_token))
        name = self._code.removeprefix("def ").partition("(")[0]
        text = (
            f"{self._corpus.nonce()} Here is some Python code:\n\n```python\n{self._code}\n```\n\n"
            f"Rename the function `{name}` to `{name}_v2`. Repeat all the code with that one "
            "change, and keep everything else exactly as it is."
        )
        # The limit falls inside the code, before any remarks that the model would add.
        return [Request(text, max_tokens=256, temperature=0, top_p=1)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        outcome = super().measure(server, requests)
        outcome.details["copied"] = copied_share(outcome.replies[0].text, self._code)
        return outcome


class Shared(Workload):
    """Whether concurrent requests prefill their common prefix only once."""

    name, title, unit = "shared", "Eight requests, one new 900-token system text", "s"

    def draw(self) -> list[Request]:
        system = self._passage(900)
        return [replace(self._task(system), max_tokens=8) for _ in range(_CONCURRENCY)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        replies = concurrently([partial(server.client.chat, request) for request in requests])
        return Outcome(wall_s(replies), _median_first_token_s(replies), replies)


class Stall(Workload):
    """How long another request's prefill holds up a running stream."""

    name, title, unit = "stall", "Longest gap while a 1,000-token prompt arrives", "s"

    def draw(self) -> list[Request]:
        return [replace(self._task(), max_tokens=768), self._long_prompt()]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        running, arriving = requests
        answers: list[Future[Reply]] = []
        times: list[float] = []

        def watch(at: float) -> bool:
            times.append(at)
            if len(times) == 3:  # the stream is decoding steadily, so send the long prompt
                answers.append(in_thread(partial(server.client.chat, arriving)))
            return not (answers and answers[0].done())

        stream = server.client.chat(running, watch)
        if not answers:
            return Outcome(None, stream.first_token_s, [])
        reply = answers[0].result()
        gap_s = max(later - earlier for earlier, later in pairwise([*times[2:], stream.ended]))
        overlap = min((stream.ended - reply.sent) / reply.first_token_s, 1)
        value = gap_s if overlap >= 0.5 else None
        return Outcome(value, reply.first_token_s, [reply], {"overlap": overlap})


class Restart(Workload):
    """Whether the prefix cache survives a restart."""

    name, title, unit = "restart", "First token, known 1,300-token prefix, restarted", "s"
    restarts = True
    prefix_tokens = 1300

    def draw(self) -> list[Request]:
        return [replace(self._task(self._prefix), max_tokens=1)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        # The previous round's request has put the prefix in the cache.
        server.stop()
        server.start()
        server.wait_until_idle()
        reply = server.client.chat(requests[0])
        return Outcome(reply.first_token_s, reply.first_token_s, [reply])


class Form(Workload):
    """Latency of output that is constrained by a JSON schema."""

    name, title, unit = "form", "Filling a form of 12 fields", "s"

    def primer(self) -> Request:
        text = f"Ticket {self._corpus.nonce()} {ticket.message(self._corpus.random)}"
        # Greedy, so that servers write much the same. The schema ends an answer, not the limit.
        return Request(text, 512, ticket.INSTRUCTIONS, temperature=0, top_p=1, schema=ticket.SCHEMA)

    def draw(self) -> list[Request]:
        return [self.primer() for _ in range(_FORMS)]  # each is a fresh ticket

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        replies = [server.client.chat(request) for request in requests]
        details = {
            "characters": statistics.mean(ticket.compact_size(reply.answer) for reply in replies),
            "tokens": statistics.mean(reply.output_tokens for reply in replies),
        }
        each_s = statistics.mean(reply.ended - reply.sent for reply in replies)
        return Outcome(each_s, _median_first_token_s(replies), replies, details)


class Busy(Chat):
    """Decode speed while other programs take half of the CPUs."""

    name = "busy"

    def __init__(self, corpus: Corpus, subject: Server, sizes: Sizes) -> None:
        super().__init__(corpus, subject, sizes)
        self._processes = max(usable_cpus() // 2, 1)
        noun = "process" if self._processes == 1 else "processes"
        self.title = f"One chat beside {self._processes} busy {noun}"

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        with busy_processes(self._processes):
            outcome = super().measure(server, requests)
        outcome.details["processes"] = self._processes
        return outcome


class Embed(Workload):
    """Embedding throughput."""

    name, title, unit = "embed", f"Embedding {_TEXTS} short texts", "texts/s"
    embeds = True

    def draw(self) -> list[Request]:
        return [Request(text, max_tokens=0) for text in self._corpus.snippets(_TEXTS)]

    def measure(self, server: Server, requests: Sequence[Request]) -> Outcome:
        reply = server.client.embed([request.user for request in requests])
        return Outcome(_TEXTS / reply.first_token_s, reply.first_token_s, [reply])


WORKLOADS: dict[str, type[Workload]] = {
    kind.name: kind
    for kind in (Chat, Depth, Prompt, Streams, Rewrite, Shared, Stall, Form, Restart, Busy, Embed)
}


def output_rate(reply: Reply) -> float | None:
    """Return the decode speed in tokens a second, or None if the answer is too short to time.

    Timing begins when the first chunks arrive, so their tokens are left out. Chunks carry no token
    counts, so each of their words counts as one token.
    """
    if not reply.chunks or reply.chunks[0][0] == reply.chunks[-1][0]:
        return None
    began = reply.chunks[0][0]
    early = sum(max(len(text.split()), 1) for at, text in reply.chunks if at == began)
    tokens = reply.output_tokens - early
    return tokens / (reply.ended - began) if tokens >= 8 and reply.ended > began else None


def copied_share(output: str, source: str, run: int = 6) -> float:
    """Return the share of the output's words and signs that lie in n-grams of the source."""
    ours, theirs = (re.findall(r"\w+|\S", text) for text in (output, source))
    known = {tuple(theirs[at : at + run]) for at in range(len(theirs) - run + 1)}
    starts = (at for at in range(len(ours)) if tuple(ours[at : at + run]) in known)
    return len({at for start in starts for at in range(start, start + run)}) / max(len(ours), 1)


def _median_first_token_s(replies: Sequence[Reply]) -> float:
    return statistics.median(reply.first_token_s for reply in replies)
