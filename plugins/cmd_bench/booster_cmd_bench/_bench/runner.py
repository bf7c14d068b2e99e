"""Runs workloads in rounds. In a round, each server gets the same requests, in random order."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence

from .._client import Reply, ServerError
from .._corpus import Corpus
from .redaction import Redactor
from .results import Results, Sample, Series, ServerRecord
from .server import Server
from .specs import ServerSpec
from .workloads import Outcome, Workload


class Runner:
    """The driver of a run. It updates `results` as it goes, so an interrupted run has a report."""

    def __init__(
        self,
        specs: Sequence[ServerSpec],
        results: Results,
        redactor: Redactor,
        log: Callable[[str], None],
        *,
        embeds: bool,
    ) -> None:
        self._results = results
        self._redactor = redactor
        self._log = log
        self._corpus = Corpus(results.seed)
        self._random = random.Random(results.seed)
        self._servers = [Server(spec, self._corpus, embeds=embeds) for spec in specs]

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        nonce, prose = self._corpus.nonce(), self._corpus.prose(2000)
        with contextlib.ExitStack() as stack:
            for server in self._servers:
                stack.callback(server.stop)
                self._log(f"Warming up {server.name}")
                try:
                    server.start()
                    server.calibrate(nonce, prose)
                except ServerError as error:
                    problem = self._redactor.text(server.explain(error))
                    raise ServerError(f"{server.name}: {problem}") from None
                server.wait_until_idle()
                self._results.servers.append(_record(server, self._redactor))
            yield

    def measure(self, kind: type[Workload], rounds: int, output_tokens: int) -> Iterator[None]:
        """Yields after each round. A server that fails sits out the rest of this workload."""
        workload = kind(self._corpus, self._servers[0], output_tokens)
        series = Series(kind.name, kind.title, kind.unit)
        self._results.workloads.append(series)
        active = [server for server in self._servers if server.spec.command or not kind.restarts]
        for server in active:
            with self._turn(series, server):
                workload.prime(server)
        for number in range(1, rounds + 1):
            active = [server for server in active if server.name not in series.failures]
            if not active:
                return
            turn = workload.next_round()
            outcomes: dict[Server, Outcome] = {}
            for server in self._random.sample(active, len(active)):
                with self._turn(series, server):
                    outcomes[server] = turn(server)
            # Record a round only at its end, when the servers' prompt sizes can be compared.
            for server, outcome in outcomes.items():
                if problem := _check_truncation(server, outcomes):
                    self._fail(series, server, problem)
                else:
                    series.samples.append(_sample(server, number, outcome))
            figures = (f"{s.name} {outcomes[s].value or 0:.4g}" for s in active if s in outcomes)
            self._log(f"{kind.name} {number}/{rounds}, {kind.unit}: {', '.join(figures)}")
            yield

    @contextlib.contextmanager
    def _turn(self, series: Series, server: Server) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            self._fail(series, server, server.explain(error))
        server.wait_until_idle()
        if server.process:
            record = self._results.servers[self._servers.index(server)]
            record.peak_rss_bytes = max(record.peak_rss_bytes or 0, server.process.peak_bytes())

    def _fail(self, series: Series, server: Server, problem: str) -> None:
        problem = self._redactor.text(problem)
        series.failures[server.name] = problem
        self._log(f"{server.name} failed at {series.name}: {problem}")


def _record(server: Server, redactor: Redactor) -> ServerRecord:
    return ServerRecord(
        name=server.name,
        url=server.spec.url,
        command=redactor.command(server.spec.command) or None,
        model=server.client.model(),
        template_tokens=server.calibration.template_tokens,
        characters_per_token=server.calibration.characters_per_token,
    )


def _sample(server: Server, number: int, outcome: Outcome) -> Sample:
    def describe(reply: Reply) -> dict[str, float | None]:
        return {
            "prompt_tokens": reply.prompt_tokens,
            "cached_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
            "pieces": len(reply.chunks),
            "first_token_s": reply.first_token_s,
            "total_s": reply.ended - reply.sent,
        }

    requests = [describe(reply) for reply in outcome.replies]
    return Sample(
        server.name, number, outcome.value, outcome.first_token_s, outcome.details, requests
    )


def _check_truncation(server: Server, outcomes: dict[Server, Outcome]) -> str | None:
    """Return a complaint if the server seems to have truncated its prompt, and so did less work."""
    if not outcomes[server].replies:
        return None
    reply = outcomes[server].replies[0]
    own = server.calibration
    characters = len(reply.request.system) + len(reply.request.user)
    # An estimate is rough, and holds only for long prose. A peer with the same tokenizer is exact.
    estimate = characters / own.characters_per_token
    # Each bound is an expected token count, and the share of it that the server must reach.
    bounds = [(estimate, 0.75)] if estimate > 800 else []
    for peer, outcome in outcomes.items():
        theirs = peer.calibration
        same_tokenizer = abs(theirs.characters_per_token / own.characters_per_token - 1) < 0.01
        if same_tokenizer and outcome.replies:
            bounds.append((outcome.replies[0].prompt_tokens - theirs.template_tokens, 0.95))
    for tokens, share in bounds:
        if reply.prompt_tokens < tokens * share:
            return (
                f"it counted {reply.prompt_tokens} tokens in a prompt of about {tokens:.0f}, "
                "so it seems to cut prompts short; raise its context to 4096 for each request"
            )
    return None
