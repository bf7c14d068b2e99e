"""Runs the check's commands, each with a log, and ends them at a deadline."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from . import IMPORT_PATHS
from .results import Status

FINDING = "Finding: "
"""The start of a line in which a worker gives a result."""


@dataclass(frozen=True)
class Ending:
    """How a command ended."""

    exit_status: int | None
    """None if the deadline came first."""
    output: str = ""
    started: bool = True

    def unfinished(self) -> tuple[Status, str]:
        """The status of work that the command did not report on, and the reason."""
        if self.exit_status is None:
            return Status.NOT_RUN, "stopped at the deadline" if self.started else "no time was left"
        lines = [line for line in self.output.splitlines() if line.strip()]
        last = next((line for line in reversed(lines) if not line.startswith(FINDING)), "no output")
        return Status.FAILED, f"it ended with status {self.exit_status}: {last}"

    def finding(self, check: str) -> tuple[Status, str, float | None]:
        """What a worker said of a check. Silence is never a pass, nor are the results of plainer
        kernels that the engine fell back on."""
        for line in self.output.splitlines():
            if "; trying the gpu kernels" in line:
                return Status.FAILED, line, None
            if line.startswith(FINDING):
                with contextlib.suppress(ValueError):  # The deadline may cut a line short.
                    found: dict[str, Any] = json.loads(line.removeprefix(FINDING))
                    if found["check"] == check:
                        return Status(found["status"]), found["text"], found["error"]
        return *self.unfinished(), None


class Runner:
    """Runs commands apart from the user's own Booster: its home, config file and variables."""

    def __init__(self, logs: Path, scratch: Path) -> None:
        self.logs, self.scratch = logs, scratch
        self.interrupted = threading.Event()
        """Once this is set, every deadline has passed."""
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        paths = [*IMPORT_PATHS, *(str(Path(path).resolve()) for path in inherited)]
        self._variables = {
            name: value for name, value in os.environ.items() if not name.startswith("BOOSTER_")
        }
        self._variables |= {"BOOSTER_HOME": str(scratch / "home"), "PYTHONUNBUFFERED": "1"}
        self._variables["PYTHONPATH"] = os.pathsep.join(paths)

    def run(
        self,
        name: str,
        command: Sequence[object],
        deadline: float,
        variables: Mapping[str, str] | None = None,
    ) -> Ending:
        """`deadline` is a time of `time.monotonic`. Threads may call this at once."""
        if self._is_over(deadline):
            return Ending(None, started=False)
        log = self.logs / f"{name}.log"
        with log.open("wb") as output:
            try:
                process = subprocess.Popen(
                    [str(word) for word in command],
                    cwd=self.scratch,
                    env=self._variables | dict(variables or {}),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # Ctrl-C must not look like the command's failure.
                )
            except OSError as error:
                return Ending(127, str(error))
        while (status := process.poll()) is None and not self._is_over(deadline):
            time.sleep(0.05)
        if status is None:
            _kill_tree(process)
        return Ending(status, log.read_text("utf-8", "replace"))

    def _is_over(self, deadline: float) -> bool:
        return self.interrupted.is_set() or time.monotonic() >= deadline


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    """Servers and their workers have sessions of their own, so each is found by its parent."""
    tree = []
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(process.pid)
        root.suspend()  # so that it starts nothing more
        tree = root.children(recursive=True)
    process.kill()
    for each in tree:
        with contextlib.suppress(psutil.Error):
            each.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):  # A hung driver can hold a process.
        process.wait(2)
