"""Collects the check's results, and lays them out as a table for a bug report."""

import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from . import ROOT

BASELINE = "llama-server"


class Status(StrEnum):
    PASSED = "pass"
    FAILED = "FAIL"
    NOT_RUN = "not run"
    """It should have run, and did not: as a rule, for lack of time."""
    SKIPPED = "skipped"
    """It does not apply to this machine."""


@dataclass(frozen=True)
class Result:
    """One result. Those of several cases share a cell of the table."""

    row: str
    column: str
    status: Status
    text: str = ""
    """What a pass shows in place of the word, or else the reason."""
    case: str = ""
    error: float | None = None
    speed: float | None = None


class Report:
    """The results so far. Each is printed as it comes."""

    def __init__(self, rows: Sequence[str], columns: Sequence[str]) -> None:
        self.rows, self.columns = list(rows), list(columns)
        self.results: list[Result] = []
        self._started = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def add(self, result: Result) -> None:
        self.results.append(result)
        subject = ", ".join(filter(None, [result.column, result.row, result.case]))
        figure = result.speed or result.error
        words = " ".join(filter(None, [result.status, figure and f"{figure:.4g}", result.text]))
        sys.stderr.write(f"[{self.elapsed_s:3.0f} s] {subject}: {words[:300]}\n")

    def verdict(self) -> tuple[int, str]:
        """The exit status, and what it means."""
        statuses = {result.status for result in self.results}
        if Status.FAILED in statuses:
            return 1, "FAILED"
        if Status.NOT_RUN in statuses or Status.PASSED not in statuses:
            return 3, "INCOMPLETE: nothing failed, but not everything ran"
        return 0, "PASSED, apart from what was skipped" if Status.SKIPPED in statuses else "PASSED"

    def render(self, facts: Sequence[str]) -> str:
        """Markdown whose columns line up as plain text too."""
        rows = dict.fromkeys([*self.rows, *(result.row for result in self.results)])
        table = [["Check", *self.columns]]
        for row in rows:
            cells = [anonymous(self._cell(row, column)) for column in self.columns]
            if any(cells):
                table.append([row, *cells])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table]
        blocks = [
            [f"- {anonymous(fact)}" for fact in facts],
            lines,
            self._notes(),
            [f"{self.verdict()[1]} ({self.elapsed_s:.0f} s)"],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"

    def _in_cell(self, row: str, column: str) -> list[Result]:
        return [each for each in self.results if (each.row, each.column) == (row, column)]

    def _cell(self, row: str, column: str) -> str:
        results = self._in_cell(row, column)
        if not results:
            return ""
        first = results[0]
        if first.case:
            counts = Counter(result.status for result in results)
            text = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
            errors = [result.error for result in results if result.error is not None]
            return f"{text} (largest error {max(errors):.3f})" if errors else text
        if first.status != Status.PASSED:
            return first.status
        if first.speed is None:
            return first.text or first.status
        text = f"{first.speed:,.0f}" if first.speed >= 100 else f"{first.speed:.1f}"
        baseline = next((each.speed for each in self._in_cell(row, BASELINE)), None)
        if baseline and column != BASELINE:
            text += f" ({first.speed / baseline:.2f}x)"
        return text

    def _notes(self) -> list[str]:
        """A line for each reason, with everything that it applies to. Failures come first."""
        subjects: dict[tuple[Status, str, str], dict[str, None]] = defaultdict(dict)
        for status in (Status.FAILED, Status.NOT_RUN, Status.SKIPPED):
            for each in self.results:
                if each.status == status:
                    subjects[status, each.column, each.text][each.case or each.row] = None
        return [
            f"- {status}, {column} ({'; '.join(names)}): {anonymous(text)[:300]}"
            for (status, column, text), names in subjects.items()
        ]


def anonymous(text: str) -> str:
    """One line without folders, whose names may hold the user's. A file keeps its own name."""
    for folder in (ROOT, Path.home()):  # These may have spaces, at which the pattern below stops.
        if folder != folder.parent:
            text = text.replace(str(folder), "/folder")
    text = re.sub(r"(?<![\w/\\])(?:[A-Za-z]:)?[/\\](?:[^\s/\\'\"]+[/\\]+)+", "", text)
    return " ".join(text.replace("|", "/").split())
