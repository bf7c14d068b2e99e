"""Shows the progress of a pull or an install on standard error: as a bar, or as lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from booster_core import Progress
from booster_core._system.terminal import amount, printable

from .disk import Report

_LOG_INTERVAL_S = 10.0


@contextmanager
def progress_display() -> Iterator[Report]:
    if not sys.stderr.isatty():
        yield _Log()
        return
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:

        def report(event: Progress) -> None:
            title = _title(event)
            if event.is_notice:
                bar.console.print(title, markup=False, highlight=False)
            if bar.tasks and bar.tasks[0].description != title:
                bar.remove_task(bar.task_ids[0])
            if not bar.tasks:
                bar.add_task(title, total=event.total, completed=event.done)
            bar.update(bar.task_ids[0], total=event.total, completed=event.done)

        yield report


class _Log:
    """Prints a line when a stage begins, and another now and then while it lasts."""

    def __init__(self) -> None:
        self._stage = ""
        self._next_line_at = 0.0

    def __call__(self, event: Progress) -> None:
        is_due = event.stage != self._stage or time.monotonic() > self._next_line_at
        if is_due and not event.is_brief:
            self._stage = event.stage
            self._next_line_at = time.monotonic() + _LOG_INTERVAL_S
            share = event.done / event.total if event.total else 0
            percent = f" {share:.0%}" if share >= 0.01 else ""
            print(_title(event) + percent, file=sys.stderr, flush=True)


def _title(event: Progress) -> str:
    size = f" ({amount(event.total)})" if event.counts_bytes and event.total else ""
    return printable(event.stage) + size
