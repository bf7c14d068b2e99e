"""Tries a plugin: loads it in a child process, and runs the self-tests that it registers.

A fault in native code then ends only the child. The child runs this module, with the plugin's name
and a file for the result as its arguments.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from booster_core import BoosterError
from booster_core._hooks.registry import KINDS, Plugins

_TIMEOUT_S = 300  # a GPU's driver may compile all of llama.cpp's kernels first
_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D


@dataclass
class Trial:
    """The result of trying a plugin."""

    problem: str | None = None
    device: str | None = None  # where a backend ran the trial model
    on_gpu: bool = False


def try_plugin(name: str, *stages: Path) -> Trial:
    """Packages in the folders `stages` take the place of the installed ones."""
    paths = filter(None, [*map(str, stages), os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, name, result],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            return Trial(f"it did not finish a trial in {_TIMEOUT_S} s")
        if result.exists():
            return Trial(**json.loads(result.read_text()))
    code = child.returncode
    if code in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION):
        return Trial("it was built for instructions that this CPU lacks")
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Trial(": ".join([f"it crashed ({how})", *child.stderr.strip().splitlines()[-1:]]))


def _try_here(name: str, folder: Path) -> Trial:
    plugins = Plugins()
    for kind in KINDS:
        plugins.offers(kind)  # a hook's problems show only once it has run
    if name not in plugins.states:
        return Trial("it is not among the installed plugins")
    if problems := plugins.states[name].problems:
        return Trial("; ".join(problems))
    trial = Trial()

    def run_model(backend: str, /, **options: object) -> None:
        from .trial_model import check_backend  # it needs gguf, which the core does not install

        loaded = check_backend(plugins, backend, options, Path(tempfile.mkdtemp(dir=folder)))
        trial.device, trial.on_gpu = loaded.device, loaded.on_gpu

    for self_test in plugins.offers("self_test").values():
        if self_test.plugin == name:
            self_test.factory(run_model)
    return trial


if __name__ == "__main__":
    result_file = Path(sys.argv[2])
    try:
        outcome = _try_here(sys.argv[1], result_file.parent)
    except Exception as error:
        outcome = Trial(str(error) if isinstance(error, BoosterError) else repr(error))
    result_file.write_text(json.dumps(asdict(outcome)))
