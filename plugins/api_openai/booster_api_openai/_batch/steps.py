"""The steps of one run of `booster batch`, from reading the input to the summary."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import click

from booster_core import InvalidSettings, ServerConfig

from .backlog import Backlog, open_backlog
from .lines import read_lines
from .progress import BatchProgress
from .results import Results, open_results
from .runner import Runner

_SOME_FAILED = 3  # 1 is an error that stopped the run, and 2 is click's for a wrong flag
_INTERRUPTED = 130


def run_batch(
    config: ServerConfig, file: Path, output: Path, *, model: str | None, sort: bool, silent: bool
) -> int:
    """Answer the lines of `file` that `output` has no result for, and return the exit status."""
    with open_backlog() as backlog:
        for entry in read_lines(file, config.limits.body_mb, model):
            backlog.add(entry)
        if not backlog.count_lines():
            raise InvalidSettings(f"{file} is empty; it should have a request on each line")
        with open_results(output) as results:
            results.resume(backlog)
            progress = BatchProgress(backlog.count_lines(), backlog.count_answered(), silent=silent)
            try:
                for bad in backlog.bad_lines():
                    results.add_bad_line(bad)
                    progress.count_failure(bad.line, bad.problem)
                if backlog.wanted_models():  # no model is loaded if nothing is left to ask
                    asyncio.run(_answer(config, backlog, results, progress, bool(model), sort))
                status = _SOME_FAILED if progress.failed else 0
            except KeyboardInterrupt:
                status = _INTERRUPTED
    if status or not silent:
        click.echo(progress.summary(results))
    return status


async def _answer(
    config: ServerConfig,
    backlog: Backlog,
    results: Results,
    progress: BatchProgress,
    use_default: bool,
    sort: bool,
) -> None:
    async with config.in_process("openai") as (engine, app):
        runner = Runner(backlog, engine, app, use_default=use_default, sort=sort)
        with progress.showing():
            async with aclosing(runner.replies()) as replies:
                async for reply in replies:
                    results.add_reply(reply)
                    progress.count_reply(reply)
