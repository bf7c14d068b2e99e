"""Runs `booster bench`: checks the flags, runs the workloads, and writes the reports.

A workload runs in rounds. In a round, each server gets the same requests, in random order.
"""

import contextlib
import random
import secrets
import shlex
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from booster_core import BoosterError, InvalidSettings

from .._client import ServerError
from .._corpus import Corpus
from .._files import check_writable, write
from .._process import signals_as_interrupts
from .chart import as_svg
from .redaction import Redactor
from .results import Results, Sample, Series, describe_hardware
from .server import Server
from .specs import ServerSpec, parse_specs
from .tables import as_markdown, as_text
from .workloads import WORKLOADS, Outcome, Sizes, Workload

_REPORTS = {"json": Results.to_json, "markdown": as_markdown, "chart": as_svg}  # by their flags


def run(
    *,
    servers: Sequence[str],
    workloads: Sequence[str],
    rounds: int,
    output_tokens: int,
    streams: int,
    seed: int | None,
    models: Sequence[str],
    key_variables: Sequence[str],
    **files: Path | None,
) -> None:
    specs = parse_specs(servers, models, key_variables)
    schedule = _parse_workloads(workloads, rounds, specs)
    paths = {flag: path for flag, path in files.items() if path}
    for flag, path in paths.items():
        check_writable(f"--{flag}", path)
        if flag == "chart" and path.suffix.lower() != ".svg":
            raise InvalidSettings(f"--chart writes SVG; name the file {path.stem}.svg")
    redactor = Redactor(specs)
    arguments = [redactor.server(word) if word in servers else word for word in sys.argv[1:]]
    results = Results(
        command=shlex.join(["booster", *arguments]),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=secrets.randbelow(10**6) if seed is None else seed,
        hardware=describe_hardware(),
    )

    def save() -> None:
        for flag, path in paths.items():
            write(path, _REPORTS[flag](results))

    runner = _Runner(specs, results, redactor, embeds=any(kind.embeds for kind in schedule))
    try:
        with signals_as_interrupts(), runner.serving():
            for kind, count in schedule.items():
                for _ in runner.measure(kind, count, Sizes(output_tokens, streams)):
                    save()
            results.complete = True
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        if results.workloads:
            click.echo(as_text(results), nl=False)
            save()
    if failed := {name for series in results.workloads for name in series.failures}:
        raise BoosterError(f"not all the work was done by {', '.join(sorted(failed))}; see above")


def _parse_workloads(
    names: Sequence[str], rounds: int, specs: Sequence[ServerSpec]
) -> dict[type[Workload], int]:
    """Parse the `--workload` flags into the number of rounds of each workload."""
    can_restart = any(spec.command for spec in specs)
    if not names:
        chats = (kind for kind in WORKLOADS.values() if not kind.embeds)
        return {kind: rounds for kind in chats if can_restart or not kind.restarts}
    schedule = {}
    for text in names:
        name, equals, count = text.partition("=")
        if name not in WORKLOADS:
            raise InvalidSettings(f"unknown workload {name!r}; there are: {', '.join(WORKLOADS)}")
        if equals and not (count.isdecimal() and int(count)):
            raise InvalidSettings(f"--workload {text}: rounds are a number from 1, as {name}=9")
        if WORKLOADS[name].restarts and not can_restart:
            raise InvalidSettings(f"{name} needs a server that is given as a command, not a URL")
        schedule[WORKLOADS[name]] = int(count or rounds)
    if len({kind.embeds for kind in schedule}) > 1:
        raise InvalidSettings("embed needs another model than the other workloads; run it alone")
    return schedule


class _Runner:
    """The driver of a run. It updates `results` as it goes, so an interrupted run has a report."""

    def __init__(
        self, specs: Sequence[ServerSpec], results: Results, redactor: Redactor, *, embeds: bool
    ) -> None:
        self._results = results
        self._redactor = redactor
        self._corpus = Corpus(results.seed)
        self._random = random.Random(results.seed)
        self._servers = [Server(spec, self._corpus, embeds=embeds) for spec in specs]

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        nonce, prose = self._corpus.nonce(), self._corpus.prose(2000)
        with contextlib.ExitStack() as stack:
            for server in self._servers:
                stack.callback(server.stop)
                click.echo(f"Warming up {server.name}", err=True)
                try:
                    server.start()
                    server.calibrate(nonce, prose, self._redactor.command(server.spec.command))
                except ServerError as error:
                    problem = self._redactor.text(server.explain(error))
                    raise ServerError(f"{server.name}: {problem}") from None
                server.wait_until_idle()
                self._results.servers.append(server.record)
            yield

    def measure(self, kind: type[Workload], rounds: int, sizes: Sizes) -> Iterator[None]:
        """Yields after each round. A server that fails sits out the rest of this workload."""
        workload = kind(self._corpus, self._servers[0], sizes)
        series = Series(kind.name, workload.title, kind.unit)
        self._results.workloads.append(series)
        active = [server for server in self._servers if server.spec.command or not kind.restarts]
        primer = workload.primer()
        for server in active:
            with self._turn(series, server):
                if primer:
                    server.client.chat(primer)
        for number in range(1, rounds + 1):
            active = [server for server in active if server.name not in series.failures]
            if not active:
                return
            requests = workload.draw()
            outcomes: dict[Server, Outcome] = {}
            for server in self._random.sample(active, len(active)):
                with self._turn(series, server):
                    outcomes[server] = workload.measure(server, requests)
            # Record a round only at its end, when the servers' prompt sizes can be compared.
            for server, outcome in outcomes.items():
                if problem := _check_truncation(server, outcomes):
                    self._fail(series, server, problem)
                else:
                    series.samples.append(_sample(server, number, outcome))
            figures = (f"{s.name} {outcomes[s].value or 0:.4g}" for s in active if s in outcomes)
            heading = f"{kind.name} {number}/{rounds}, {kind.unit}"
            click.echo(f"{heading}: {', '.join(figures)}", err=True)
            yield

    @contextlib.contextmanager
    def _turn(self, series: Series, server: Server) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            self._fail(series, server, server.explain(error))
        server.wait_until_idle()
        if server.process:
            before = server.record.peak_rss_bytes or 0
            server.record.peak_rss_bytes = max(before, server.process.peak_bytes())

    def _fail(self, series: Series, server: Server, problem: str) -> None:
        problem = self._redactor.text(problem)
        series.failures[server.name] = problem
        click.echo(f"{server.name} failed at {series.name}: {problem}", err=True)


def _sample(server: Server, number: int, outcome: Outcome) -> Sample:
    requests: list[dict[str, float | None]] = [
        {
            "prompt_tokens": reply.prompt_tokens,
            "cached_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
            "pieces": len(reply.chunks),
            "first_token_s": reply.first_token_s,
            "total_s": reply.ended - reply.sent,
        }
        for reply in outcome.replies
    ]
    return Sample(
        server.name, number, outcome.value, outcome.first_token_s, outcome.details, requests
    )


def _check_truncation(server: Server, outcomes: dict[Server, Outcome]) -> str | None:
    """Return a complaint if the server seems to have truncated its prompt, and so did less work."""
    if not outcomes[server].replies:
        return None
    reply = outcomes[server].replies[0]
    own = server.record
    characters = len(reply.request.system) + len(reply.request.user)
    # An estimate is rough, and holds only for long prose. A peer with the same tokenizer is exact.
    estimate = characters / own.characters_per_token
    # Each bound is an expected token count, and the share of it that the server must reach.
    bounds = [(estimate, 0.75)] if estimate > 800 else []
    for peer, outcome in outcomes.items():
        theirs = peer.record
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
