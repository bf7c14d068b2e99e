"""Counts what a run has done, and shows it: as a bar on a terminal, and as lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich import progress
from rich.console import Console

from .results import Reply, Results

logger = logging.getLogger(__name__)

_PLAIN_INTERVAL_S = 10
_FAILURES_SHOWN = 20


class BatchProgress:
    """The totals of one run. `earlier` of the input's `lines` had their answers before it."""

    def __init__(self, lines: int, earlier: int, *, silent: bool) -> None:
        self.failed = 0
        self._lines = lines
        self._earlier = earlier
        self._answered = 0
        self._prompt_tokens = self._cached_tokens = self._output_tokens = 0
        self._began = self._shown_at = time.monotonic()
        self._is_plain = not silent and not sys.stderr.isatty()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, quiet=silent or self._is_plain),
            transient=True,
            disable=silent or self._is_plain,
            refresh_per_second=2,  # drawing takes a core from the model
            speed_estimate_period=300,
        )
        self._bar_task = self._bar.add_task("", total=lines, completed=earlier)

    @contextmanager
    def showing(self) -> Iterator[None]:
        if self._is_plain:
            click.echo(f"{self._done:,} of {self._lines:,} lines done", err=True)
        with self._bar:
            yield

    def count_reply(self, reply: Reply) -> None:
        if reply.status != 200:
            self.count_failure(reply.request.line, reply.body["error"]["message"])
            return
        # The Responses API has its own names for the counts.
        usage = reply.body["usage"]
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
        self._answered += 1
        self._prompt_tokens += usage.get("prompt_tokens") or usage.get("input_tokens", 0)
        self._cached_tokens += details.get("cached_tokens", 0)
        self._output_tokens += usage.get("completion_tokens") or usage.get("output_tokens", 0)
        self._show()

    def count_failure(self, line: int, problem: str) -> None:
        self.failed += 1
        if self.failed <= _FAILURES_SHOWN:
            self._log(f"line {line}: {problem}")
        elif self.failed == _FAILURES_SHOWN + 1:
            self._log("more lines failed; the errors file has them all")
        self._show()

    def summary(self, results: Results) -> str:
        answered = f"Answered {self._earlier + self._answered:,} of {self._lines:,} lines"
        if self._earlier:
            answered += f", {self._earlier:,} of them earlier"
        parts = [f"{answered}: {results.path}"]
        if self._answered:
            cached = self._cached_tokens / max(self._prompt_tokens, 1)
            parts.append(
                f"This run took {time.monotonic() - self._began:,.0f} s, for "
                f"{self._prompt_tokens:,} prompt tokens ({cached:.0%} cached) and "
                f"{self._output_tokens:,} output tokens."
            )
        if self.failed:
            parts.append(f"{self.failed:,} failed: {results.errors_path}")
        if self._done < self._lines:
            parts.append(f"{self._lines - self._done:,} left. Run the same command to go on.")
        return "\n".join(parts)

    @property
    def _done(self) -> int:
        return self._earlier + self._answered + self.failed

    def _log(self, message: str) -> None:
        """The log escapes users' text. It writes past rich, so the bar has to make way."""
        is_drawn = self._bar.live.is_started
        if is_drawn:
            self._bar.stop()
        logger.error("%s", message)
        if is_drawn:
            self._bar.start()

    def _show(self) -> None:
        now = time.monotonic()
        tokens_per_s = self._output_tokens / max(now - self._began, 1)
        state = f"{self.failed:,} failed, {tokens_per_s:,.0f} output tokens/s"
        self._bar.update(self._bar_task, completed=self._done, description=state)
        if self._is_plain and now >= self._shown_at + _PLAIN_INTERVAL_S:
            self._shown_at = now
            click.echo(f"{self._done:,} of {self._lines:,} lines done, {state}", err=True)
