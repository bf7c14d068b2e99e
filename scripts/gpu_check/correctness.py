"""Has workers find each backend's device, and check each case on it."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec

from .cases import CASES
from .loading import Target
from .processes import Ending, Runner
from .results import Report, Result, Status

DEVICE_ROW = "Device"
CHECKS = {"logits": "against the CPU", "contract": "contract suite"}
ROWS = [f"{group}, {row}" for group in ("Weight types", "Architectures") for row in CHECKS.values()]

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}  # This spares the reference the cost of a context.


def is_installed(backend: str) -> bool:
    return find_spec(f"booster_backend_{backend}") is not None


def find_device(runner: Runner, target: Target, deadline: float) -> Result:
    """It is skipped if the backend is not installed, or works and has no GPU."""
    if not is_installed(target.backend):
        reason = f"it is not installed; run: booster install {target.backend}"
        return Result(DEVICE_ROW, target.backend, Status.SKIPPED, reason)
    ending = _work(runner, f"device-{target.backend}", target, "llama", ["device"], deadline)
    status, text, _ = ending.finding("device")
    return Result(DEVICE_ROW, target.backend, status, text)


def check_case(
    runner: Runner,
    report: Report,
    name: str,
    targets: Sequence[Target],
    checks: Sequence[str],
    deadline: float,
) -> None:
    """Compute a case's reference once, and then run the checks on each backend."""
    case = CASES[name]
    checks = [check for check in checks if case.generates or check != "contract"]
    obstacles = _prepare(runner, name, deadline) if checks else {}
    possible = [check for check in checks if check not in obstacles]
    for target in targets:
        findings = dict(obstacles)
        if possible:
            ending = _work(runner, f"{name}-{target.backend}", target, name, possible, deadline)
            findings |= {check: ending.finding(check) for check in possible}
        for check in checks:
            status, text, error = findings[check]
            row = f"{case.group}, {CHECKS[check]}"
            report.add(Result(row, target.backend, status, text, name, error))


def _prepare(
    runner: Runner, name: str, deadline: float
) -> dict[str, tuple[Status, str, float | None]]:
    """Write the models and their exact results. Return the findings of checks that cannot run."""
    if is_installed("llamacpp"):
        # With flash attention it sums values in fp16, which is too coarse for a reference.
        cpu = Target("llamacpp", on_gpu=False, options={"flash_attention": "false"})
    elif CASES[name].kind in (None, "F32"):
        cpu = Target("opencl", on_gpu=False, options={"kernels": "portable"})
    else:
        reason = "its weights need llama.cpp's quantizer; run: booster install llamacpp"
        return dict.fromkeys(CHECKS, (Status.SKIPPED, reason, None))
    ending = _work(runner, f"{name}-cpu", cpu, name, ["reference"], deadline)
    status, text, _ = ending.finding("reference")
    if status == Status.PASSED:
        return {}
    if status == Status.FAILED:
        text = f"the CPU's reference failed: {text}"
    has_models = ending.finding("models")[0] == Status.PASSED
    return dict.fromkeys(["logits"] if has_models else CHECKS, (status, text, None))


def _work(
    runner: Runner, log: str, target: Target, case: str, checks: Sequence[str], deadline: float
) -> Ending:
    folder = str(runner.scratch / "cases" / case)
    task = {"target": asdict(target), "folder": folder, "case": case, "checks": checks}
    command = [sys.executable, "-m", "gpu_check.worker", json.dumps(task)]
    variables = _ONE_THREAD | (_NO_GPU if "reference" in checks else {})
    return runner.run(log, command, deadline, variables)
