"""The child process of a trial. Its arguments are a plugin's name and a file for the result."""

import json
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import numpy as np

from booster_core._contracts.backend import Span
from booster_core._contracts.errors import BoosterError
from booster_core._contracts.settings import ModelSettings
from booster_core._hooks.registry import KINDS, Plugins
from booster_core._models.backends import load_backend

from .trial import Trial
from .trial_model import write_trial_model


def _try(name: str, folder: Path) -> Trial:
    plugins = Plugins()
    for kind in KINDS:
        plugins.offers(kind)
    if name not in plugins.states:
        return Trial("it is not among the installed plugins")
    if problems := plugins.states[name].problems:
        return Trial("; ".join(problems))
    if name in ("backend_llamacpp", "backend_opencl"):
        return _run_model(plugins, name.removeprefix("backend_"), folder / "trial.gguf")
    if name == "backend_ctransformers":  # it cannot read that model
        import_module("ctransformers.llm").load_library()
    elif name == "api_grpc":
        import_module("grpc")
    return Trial()


def _run_model(plugins: Plugins, name: str, path: Path) -> Trial:
    """Loading is not enough: drivers compile, and CPUs meet their instructions, only in a pass."""
    write_trial_model(path)
    # By itself it would keep off a GPU that a running server has nearly filled.
    options = {"gpu_layers": 99} if name == "llamacpp" else {}
    settings = ModelSettings(model=str(path), backend=name, backend_options=options, context=256)
    backend = load_backend(settings, plugins=plugins)
    logits = backend.forward([Span(seq=0, start=0, tokens=[*range(3, 40)], logits=1)])
    if not (np.isfinite(logits).all() and logits.std() > 0):
        return Trial(f"it computes nonsense on {backend.device}")
    return Trial(device=backend.device, on_gpu=backend.on_gpu)


def main(name: str, result: Path) -> None:
    try:
        trial = _try(name, result.parent)
    except Exception as error:
        trial = Trial(str(error) if isinstance(error, BoosterError) else repr(error))
    result.write_text(json.dumps(asdict(trial)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
