"""Runs `booster bench`: checks the flags, runs the workloads, and writes the reports."""

import secrets
import shlex
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from booster_core import BoosterError, InvalidSettings

from .._files import check_writable, write
from .._process import signals_as_interrupts
from .chart import as_svg
from .redaction import Redactor
from .results import Results, describe_hardware
from .runner import Runner
from .specs import ServerSpec, parse_specs
from .tables import as_markdown, as_text
from .workloads import WORKLOADS, Workload


def run(
    *,
    servers: Sequence[str],
    workloads: Sequence[str],
    rounds: int,
    output_tokens: int,
    seed: int | None,
    models: Sequence[str],
    key_variables: Sequence[str],
    json: Path | None,
    markdown: Path | None,
    chart: Path | None,
) -> None:
    specs = parse_specs(servers, models, key_variables)
    schedule = _parse_workloads(workloads, rounds, specs)
    reports = [
        ("--json", json, Results.to_json),
        ("--markdown", markdown, as_markdown),
        ("--chart", chart, as_svg),
    ]
    for flag, path, _ in reports:
        if path:
            check_writable(flag, path)
    if chart and chart.suffix.lower() != ".svg":
        raise InvalidSettings(f"--chart writes SVG; name the file {chart.stem}.svg")
    redactor = Redactor(specs)
    arguments = [redactor.server(word) if word in servers else word for word in sys.argv[1:]]
    results = Results(
        command=shlex.join(["booster", *arguments]),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=secrets.randbelow(10**6) if seed is None else seed,
        hardware=describe_hardware(),
    )

    def save() -> None:
        for _, path, render in reports:
            if path:
                write(path, render(results))

    log = partial(click.echo, err=True)
    runner = Runner(specs, results, redactor, log, embeds=any(kind.embeds for kind in schedule))
    try:
        with signals_as_interrupts(), runner.serving():
            for kind, count in schedule.items():
                for _ in runner.measure(kind, count, output_tokens):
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
