"""Declares `booster batch`. It imports its code only as it runs, so that `--help` is quick."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from booster_core import ServerConfig, run_flags


@click.command()
@click.argument("file", metavar="IN.jsonl", type=Path)
@click.option("--output", type=Path, metavar="FILE", help="By default IN.results.jsonl.")
@click.option("--no-sort", is_flag=True, help="Start each model's requests in the file's order.")
@partial(run_flags, serving=False)
def batch(file: Path, output: Path | None, no_sort: bool, **flags: Any) -> None:
    """Run a file of requests in OpenAI's batch format.

    No server is needed. Run the same command again to go on after an interruption, or to retry the
    lines that failed. --model replaces the model that the lines name.

    The exit status is 0 if every line has its answer, and 3 if some failed.
    """
    from .steps import run_batch

    config = ServerConfig.from_flags(flags, serving=False)
    output = output or file.parent / f"{file.stem}.results.jsonl"
    status = run_batch(
        config, file, output, model=flags["model"], sort=not no_sort, silent=bool(flags["silent"])
    )
    sys.exit(status)
