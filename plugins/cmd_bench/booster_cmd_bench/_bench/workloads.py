"""The work that servers are given, and the figure that each kind yields."""

import re
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import ClassVar

from .._client import Reply, Request
from .._corpus import Corpus
from .._threads import in_thread, together
from . import form
from .server import Server

_AT_ONCE = 8
_FORMS = 4
_TEXTS = 256


@dataclass(frozen=True)
class Outcome:
    value: float | None
    """None if the model's answer was too short to measure."""
    first_token_s: float
    replies: Sequence[Reply]
    details: dict[str, float] = field(default_factory=dict)


Turn = Callable[[Server], Outcome]


class Workload(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    unit: ClassVar[str] = "tokens/s"
    restarts: ClassVar[bool] = False
    embeds: ClassVar[bool] = False

    def __init__(self, corpus: Corpus, subject: Server, output_tokens: int) -> None:
        self._corpus = corpus
        self._calibration = subject.calibration
        self._output_tokens = output_tokens

    def prime(self, server: Server) -> None:  # noqa: B027 (most need nothing)
        """Untimed, once for each server."""

    @abstractmethod
    def next_round(self) -> Turn:
        """Draw fresh prompts, and return what each server does with them."""

    def _passage(self, tokens: int) -> str:
        characters = round(tokens * self._calibration.characters_per_token)
        return f"{self._corpus.tag()} {self._corpus.prose(characters)}"

    def _task(self, system: str = "") -> Request:
        return Request(f"{self._corpus.tag()} {self._corpus.task()}", self._output_tokens, system)

    def _long_prompt(self) -> Request:
        passage = self._passage(1000 - self._calibration.template_tokens)
        return Request(f"{passage}\n\nSummarise this.", max_tokens=1)


class _KnownPrefix(Workload):
    _prefix_tokens: ClassVar[int]

    def __init__(self, corpus: Corpus, subject: Server, output_tokens: int) -> None:
        super().__init__(corpus, subject, output_tokens)
        self._prefix = self._passage(self._prefix_tokens)
        self._primer = replace(self._task(self._prefix), max_tokens=1)

    def prime(self, server: Server) -> None:
        server.client.chat(self._primer)


class Chat(Workload):
    name, title = "chat", "One chat stream"

    def next_round(self) -> Turn:
        return partial(_one_stream, self._task())


class Depth(_KnownPrefix):
    name, title = "depth", "One stream at depth 2,500"
    _prefix_tokens = 2500

    def next_round(self) -> Turn:
        return partial(_one_stream, self._task(self._prefix))


class Prompt(Workload):
    name, title = "prompt", "A fresh 1,000-token prompt"

    def next_round(self) -> Turn:
        request = self._long_prompt()

        def turn(server: Server) -> Outcome:
            reply = server.client.chat(request)
            return Outcome(reply.prompt_tokens / reply.first_token_s, reply.first_token_s, [reply])

        return turn


class Streams(Workload):
    name, title = "streams", "Eight chat streams"

    def next_round(self) -> Turn:
        lanes = [[self._task() for _ in range(4)] for _ in range(_AT_ONCE)]

        def turn(server: Server) -> Outcome:
            results = together([partial(self._fill, server, lane) for lane in lanes])
            replies = [reply for lane in results for reply in lane]
            rate = sum(reply.output_tokens for reply in replies) / _wall_s(replies)
            return Outcome(rate, _median_first_token_s([lane[0] for lane in results]), replies)

        return turn

    def _fill(self, server: Server, requests: Sequence[Request]) -> list[Reply]:
        """An answer that ends early is followed by another, so that eight streams stay eight."""
        replies, left = [], self._output_tokens
        for request in requests:
            replies.append(server.client.chat(replace(request, max_tokens=left)))
            left -= replies[-1].output_tokens
            if left < self._output_tokens / 8:  # not worth another prompt
                break
        return replies


class Rewrite(Workload):
    name, title = "rewrite", "Rewriting code, greedy"

    def next_round(self) -> Turn:
        # Code has about three quarters of prose's characters in a token.
        code = self._corpus.code(round(300 * 0.75 * self._calibration.characters_per_token))
        name = code.removeprefix("def ").partition("(")[0]
        text = (
            f"{self._corpus.tag()} Here is some Python code:\n\n```python\n{code}\n```\n\n"
            f"Rename the function `{name}` to `{name}_v2`. Repeat all the code with that one "
            "change, and keep everything else exactly as it is."
        )
        # The limit falls inside the code, before any remarks that the model would add.
        request = Request(text, max_tokens=256, temperature=0, top_p=1)

        def turn(server: Server) -> Outcome:
            outcome = _one_stream(request, server)
            return replace(outcome, details={"copied": copied_share(outcome.replies[0].text, code)})

        return turn


class Shared(Workload):
    name, title, unit = "shared", "Eight requests, one new 900-token system text", "s"

    def next_round(self) -> Turn:
        system = self._passage(900)
        requests = [replace(self._task(system), max_tokens=8) for _ in range(_AT_ONCE)]

        def turn(server: Server) -> Outcome:
            replies = together([partial(server.client.chat, request) for request in requests])
            return Outcome(_wall_s(replies), _median_first_token_s(replies), replies)

        return turn


class Stall(Workload):
    name, title, unit = "stall", "Longest gap while a 1,000-token prompt arrives", "s"

    def next_round(self) -> Turn:
        return partial(self._turn, replace(self._task(), max_tokens=768), self._long_prompt())

    def _turn(self, running: Request, arriving: Request, server: Server) -> Outcome:
        answers: list[Future[Reply]] = []
        times: list[float] = []

        def watch(at: float) -> bool:
            times.append(at)
            if len(times) == 3:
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


class Restart(_KnownPrefix):
    name, title, unit = "restart", "First token, known 1,300-token prefix, restarted", "s"
    restarts = True
    _prefix_tokens = 1300

    def next_round(self) -> Turn:
        request = replace(self._task(self._prefix), max_tokens=1)

        def turn(server: Server) -> Outcome:
            # Each round's request is also the one that the next round's server has seen.
            server.stop()
            server.start()
            server.settle()
            reply = server.client.chat(request)
            return Outcome(reply.first_token_s, reply.first_token_s, [reply])

        return turn


class Form(Workload):
    name, title, unit = "form", "Filling a form of 12 fields", "s"

    def __init__(self, corpus: Corpus, subject: Server, output_tokens: int) -> None:
        super().__init__(corpus, subject, output_tokens)
        self._primer = self._request()

    def prime(self, server: Server) -> None:
        server.client.chat(self._primer)

    def next_round(self) -> Turn:
        return partial(self._turn, [self._request() for _ in range(_FORMS)])

    def _request(self) -> Request:
        text = f"Ticket {self._corpus.tag()} {form.message(self._corpus.random)}"
        # Greedy, so that servers write much the same. The schema ends an answer, not the limit.
        return Request(text, 512, form.INSTRUCTIONS, temperature=0, top_p=1, schema=form.SCHEMA)

    def _turn(self, requests: Sequence[Request], server: Server) -> Outcome:
        replies = [server.client.chat(request) for request in requests]
        details = {
            "characters": statistics.mean(form.compact_size(reply.answer) for reply in replies),
            "tokens": statistics.mean(reply.output_tokens for reply in replies),
        }
        each_s = statistics.mean(reply.ended - reply.sent for reply in replies)
        return Outcome(each_s, _median_first_token_s(replies), replies, details)


class Embed(Workload):
    name, title, unit = "embed", f"Embedding {_TEXTS} short texts", "texts/s"
    embeds = True

    def next_round(self) -> Turn:
        texts = self._corpus.snippets(_TEXTS)

        def turn(server: Server) -> Outcome:
            reply = server.client.embed(texts)
            return Outcome(_TEXTS / reply.first_token_s, reply.first_token_s, [reply])

        return turn


_ALL: list[type[Workload]] = [
    Chat,
    Depth,
    Prompt,
    Streams,
    Rewrite,
    Shared,
    Stall,
    Form,
    Restart,
    Embed,
]
WORKLOADS = {kind.name: kind for kind in _ALL}


def output_rate(reply: Reply) -> float | None:
    """Tokens a second after the first delivery, in which a piece or a word stands for a token."""
    if not reply.pieces or (began := reply.pieces[0][0]) == reply.pieces[-1][0]:
        return None
    early = sum(max(len(text.split()), 1) for at, text in reply.pieces if at == began)
    tokens = reply.output_tokens - early
    return tokens / (reply.ended - began) if tokens >= 8 and reply.ended > began else None


def copied_share(output: str, source: str, run: int = 6) -> float:
    """The share of the output's words and signs that lie in runs which the source has too."""
    ours, theirs = (re.findall(r"\w+|\S", text) for text in (output, source))
    known = {tuple(theirs[at : at + run]) for at in range(len(theirs) - run + 1)}
    starts = (at for at in range(len(ours)) if tuple(ours[at : at + run]) in known)
    return len({at for start in starts for at in range(start, start + run)}) / max(len(ours), 1)


def _one_stream(request: Request, server: Server) -> Outcome:
    reply = server.client.chat(request)
    return Outcome(output_rate(reply), reply.first_token_s, [reply])


def _wall_s(replies: Sequence[Reply]) -> float:
    return max(reply.ended for reply in replies) - min(reply.sent for reply in replies)


def _median_first_token_s(replies: Sequence[Reply]) -> float:
    return statistics.median(reply.first_token_s for reply in replies)
