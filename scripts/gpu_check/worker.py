"""The work that is done in a process of its own, because a driver may crash or hang in it.

It takes one task as JSON, and prints each finding at once, as a line of JSON after a marker.
"""

import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from booster_core import BoosterError
from support.random_transformers import write_transformer
from support.random_weights import draw
from support.tiny_models import TOKENS

from .cases import CASES, Case
from .comparison import run_stages, stage_errors
from .loading import Target, WrongDevice
from .processes import FINDING
from .results import Status


def probe(target: Target, folder: Path, name: str) -> None:
    """Find the backend's device. The kernels that this compiles serve many of the cases too."""
    path = _write(CASES[name], folder / f"probe-{target.backend}.gguf")
    try:
        _tell("device", Status.PASSED, target.load(path).device)
    except WrongDevice as error:
        _tell("device", Status.SKIPPED, str(error))


def prepare(target: Target, folder: Path, name: str) -> None:
    """Write a case's models, and what the CPU computes from their weights without rounding."""
    case = CASES[name]
    for routed in _routings(case):
        _write(case, _model_path(folder, routed), routed=routed)
    _tell("models", Status.PASSED)
    for routed in _routings(case):
        path = _write(case, folder / f"exact-{routed}.gguf", routed=routed, dequantized=True)
        try:
            model = target.load(path)
        except (BoosterError, WrongDevice):
            if target.backend == "llamacpp":
                raise
            traceback.print_exc()
            reason = "no backend runs on the CPU to compare with; run: booster install llamacpp"
            _tell("reference", Status.SKIPPED, reason)
            return
        np.savez(_model_path(folder, routed).with_suffix(".npz"), **run_stages(model))
    _tell("reference", Status.PASSED)


def compare(target: Target, folder: Path, name: str) -> None:
    case = CASES[name]
    errors = {}
    for routed in _routings(case):
        path = _model_path(folder, routed)
        model = replace(target, options=target.options | case.options).load(path)
        print("Loaded on", model.device)
        with np.load(path.with_suffix(".npz")) as exact:
            found = stage_errors(run_stages(model), dict(exact), routed=routed)
        errors |= {stage + (", routed" if routed else ""): found[stage] for stage in found}
    for stage, error in errors.items():
        print(f"{error:8.4f}  {stage}")
    wrong = [f"{stage} ({error:.2f})" for stage, error in errors.items() if error > case.tolerance]
    if wrong:
        more = f" and {len(wrong) - 4} more stages" if len(wrong) > 4 else ""
        _tell("logits", Status.FAILED, f"wrong for {'; '.join(wrong[:4])}{more}")
    else:
        _tell("logits", Status.PASSED, error=max(errors.values()))


def contract(target: Target, folder: Path, name: str) -> None:
    from .contract import run_contract

    case = CASES[name]
    target = replace(target, options=target.options | case.options)
    problem = run_contract(target, _model_path(folder, routed=False), case.tolerance)
    _tell("contract", Status.FAILED if problem else Status.PASSED, problem or "")


def _routings(case: Case) -> list[bool]:
    """Whether a router chooses among the experts, for each of a case's models.

    The first model uses all its experts, so that rounding cannot swap two of them, and every row
    can be held to the tolerance.
    """
    return [False, True] if case.experts else [False]


def _model_path(folder: Path, routed: bool) -> Path:
    return folder / ("routed.gguf" if routed else "model.gguf")


def _write(case: Case, path: Path, *, routed: bool = False, dequantized: bool = False) -> Path:
    features = dict(case.features)
    if case.experts:
        features |= {"experts": case.experts, "used": 2 if routed else case.experts}
    if case.kind:  # An output of its own shows errors that a token's own embedding would hide.
        output = draw(np.random.default_rng(1), "output.weight", (len(TOKENS), 256))
        features["tensors"] = {"output.weight": output}
    kind = case.kind or ("Q8_0" if find_spec("booster_backend_llamacpp") else "F32")
    write_transformer(
        path, case.architecture, kind=kind, dequantized=dequantized, steady=False, **features
    )
    return path


def _tell(check: str, status: Status, text: str = "", error: float | None = None) -> None:
    finding = {"check": check, "status": status, "text": text, "error": error}
    print(f"\n{FINDING}{json.dumps(finding)}", flush=True)


_STEPS: dict[str, Callable[[Target, Path, str], None]] = {
    "device": probe,
    "reference": prepare,
    "logits": compare,
    "contract": contract,
}


def main(task: dict[str, Any]) -> None:
    folder = Path(task["folder"])
    folder.mkdir(parents=True, exist_ok=True)
    for check in task["checks"]:
        try:
            _STEPS[check](Target(**task["target"]), folder, task["case"])
        except Exception as error:
            traceback.print_exc()
            _tell(check, Status.FAILED, f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
