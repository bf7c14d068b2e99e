"""Runs pip on this environment, even one that was made without it."""

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

from booster_core import BoosterError

_CAUSE = re.compile(r"CMake Error|error:|error [A-Z]+\d+:|^ERROR|Killed|No space left")
_NOISE = re.compile(r"subprocess-exited-with-error|Failed (building|to build)|failed-wheel-build")


class PipFailed(BoosterError):
    """pip exited with an error. The message is the part of its output that names the cause."""


def run_pip(
    *arguments: str | Path,
    log: Path,
    variables: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> None:
    """Run pip and append its output to `log`. Raises PipFailed."""
    command = [*find_pip(), *map(str, arguments), "--disable-pip-version-check", "--no-input"]
    lines = []
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **(variables or {})},
            text=True,
            errors="replace",
            # Windows would send pip Ctrl-C even while this process ignores that.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        ) as child,
    ):
        try:
            for line in child.stdout or ():
                file.write(line)
                lines.append(line.strip())
                if on_line:
                    on_line(line)
        except BaseException:
            _stop(child.pid)
            raise
    if child.returncode:
        raise PipFailed(cause_in(lines))


def cause_in(lines: list[str]) -> str:
    """The first error in a build's output. CMake puts its message on the following lines."""
    lines = list(filter(None, lines))
    for at, line in enumerate(lines):
        if _CAUSE.search(line) and not _NOISE.search(line):
            return " ".join(lines[at : at + (3 if "CMake Error" in line else 1)])[:500]
    return lines[-1][:500] if lines else "pip was stopped"


@cache
def find_pip() -> list[str]:
    """The command that runs pip. Its -P keeps a local folder named pip from being run."""
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    # uv leaves pip out of an environment, but Python carries a copy that runs from its wheel.
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR")]  # where Debian and Fedora put it
    if (spec := find_spec("ensurepip")) and spec.origin:
        folders.append(Path(spec.origin).with_name("_bundled"))
    for folder in filter(None, folders):
        for wheel in Path(folder).glob("pip-*.whl"):
            return [sys.executable, str(wheel / "pip")]
    raise BoosterError(
        f'this Python has no pip; add it with: uv pip install --python "{sys.executable}" pip'
    )


def _stop(pid: int) -> None:
    """End pip and its compilers, which would otherwise outlive it."""
    with suppress(psutil.Error):
        pip = psutil.Process(pid)
        for process in [*pip.children(recursive=True), pip]:
            with suppress(psutil.Error):
                process.terminate()
