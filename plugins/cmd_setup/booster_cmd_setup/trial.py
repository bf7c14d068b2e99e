"""Tries a plugin in a child process, where a fault in native code is only a result."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

_PATIENCE_S = 300  # a GPU's driver may compile all of llama.cpp's kernels first
_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D


@dataclass(frozen=True)
class Trial:
    problem: str | None = None
    device: str | None = None
    """Where a backend ran a model."""
    on_gpu: bool = False


def try_plugin(name: str, *stages: Path) -> Trial:
    """Packages in the folders `stages` take the place of the installed ones."""
    paths = filter(None, [*map(str, stages), os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", f"{__package__}.trial_child", name, result],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PATIENCE_S,
            )
        except subprocess.TimeoutExpired:
            return Trial(f"it did not finish a trial in {_PATIENCE_S} s")
        if result.exists():
            return Trial(**json.loads(result.read_text()))
    if child.returncode in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION):
        return Trial("it was built for instructions that this CPU lacks")
    code = child.returncode
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Trial(": ".join([f"it crashed ({how})", *child.stderr.strip().splitlines()[-1:]]))
