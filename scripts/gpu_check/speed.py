"""Times each server on random models with `booster bench`.

One server runs at a time, so that each has the whole card, and all get the same prompts.
"""

import contextlib
import json
import re
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from random_model import tensor_bytes
from random_shapes import SHAPES

from . import ROOT
from .correctness import DEVICE_ROW
from .loading import Target, is_partial
from .processes import Runner
from .results import BASELINE, Report, Result, Status

BOOSTER = [sys.executable, "-m", "booster_core"]
STREAMS = 16
WORKLOADS = {"chat": "one chat", "prompt": "1,000-token prompt", "streams": f"{STREAMS} streams"}

_CONTEXT = 1536  # for one request
_FULL_CACHE = STREAMS * _CONTEXT
_SMALL_CACHE = 6144  # The streams' short chats fit in this, if they share it.
_OVERHEAD_BYTES = 1.2e9  # a driver's context, and the buffers of a batch
# llama-server's own default. Without it, sampling from random logits would be much of the time.
_SAMPLING = ["--top-k", "40"]


@dataclass(frozen=True)
class Model:
    """A shape of `random_model.py`."""

    name: str

    @property
    def file_bytes(self) -> int:
        shape = SHAPES[self.name]()
        return sum(tensor_bytes(shape.tensors(shape.tokens)).values())

    def memory_bytes(self, cache_tokens: int) -> float:
        layers = SHAPES[self.name]().layers
        key_values = sum(layer["attn_k"][0] for layer in layers if "attn_k" in layer)
        return self.file_bytes + 4 * key_values * cache_tokens + _OVERHEAD_BYTES

    def path(self, scratch: Path) -> Path:
        return scratch / f"{self.name}.gguf"

    def row(self, workload: str) -> str:
        return f"{self.name}, {WORKLOADS[workload]}"


def choose_models(names: Sequence[str], memory_bytes: int, scratch: Path) -> dict[Model, str]:
    """Each model, with why it does not fit if so. `experts` is the larger of two that fits."""
    disk_bytes = shutil.disk_usage(scratch).free - 10**9
    chosen = {}
    for name in names:
        for shape in ("qwen3-30b-a3b", "granite-3b-a800m") if name == "experts" else (name,):
            model, problem = Model(shape), ""
            needed = model.memory_bytes(_SMALL_CACHE)
            unwritten = 0 if model.path(scratch).exists() else model.file_bytes
            if needed > memory_bytes:
                problem = f"it needs {_gb(needed)} of memory, and {_gb(memory_bytes)} is free"
            elif unwritten > max(disk_bytes, 0):
                problem = f"it needs {_gb(unwritten)} of disk; name another disk with --scratch"
            else:
                disk_bytes -= unwritten
                break
        chosen[model] = problem
    return chosen


def _gb(count: float) -> str:
    return f"{count / 1e9:.1f} GB"


def write_model(runner: Runner, model: Model, deadline: float) -> tuple[Status, str] | None:
    """Write the model unless it is there. Return what went wrong, if anything did."""
    path = model.path(runner.scratch)
    if path.exists():
        return None
    partial = path.with_suffix(".partial")
    command = [sys.executable, ROOT / "benchmarks/random_model.py", partial, "--shape", model.name]
    ending = runner.run(f"write-{model.name}", command, deadline)
    if ending.exit_status != 0:
        partial.unlink(missing_ok=True)
        return ending.unfinished()
    partial.replace(path)
    return None


@dataclass(frozen=True)
class BoosterServer:
    """`booster serve` with one backend. `device` is where the backend's first load ran."""

    target: Target
    device: str

    @property
    def name(self) -> str:
        return self.target.backend

    def command(self, path: Path, cache_tokens: int, log: Path) -> list[object]:
        words: list[object] = [*BOOSTER, "serve", "-m", path, "--backend", self.name]
        words += ["--gpus", 100 if self.target.on_gpu else 0, "--sequences", STREAMS]
        words += ["--context", _CONTEXT, "--cache-tokens", cache_tokens, "--drafters", "none"]
        words += ["--prefix-memory-mb", 0, "--prefix-disk-mb", 0, "--log", log]
        for key, value in self.target.options.items():
            words += ["-o", f"{key}={value}"]
        return words

    def wrong_device(self, log: str) -> str | None:
        """A complaint, unless every load in the server's log was wholly on the expected device."""
        devices = re.findall(rf"is loaded: {self.name} on (.*?)\. Why:", log)
        expected = re.split(r" \(|, ", self.device)[0]  # without details, such as of layers
        for device in devices:
            if not device.startswith(expected) or is_partial(device):
                return f"it ran on {device}, and not wholly on {expected}"
        return None if devices else "its log does not say where it ran"


@dataclass(frozen=True)
class LlamaServer:
    """llama.cpp's own server. `device` is its name for the device, such as CUDA0, or `none`."""

    program: Path
    device: str
    name = BASELINE

    def command(self, path: Path, cache_tokens: int, log: Path) -> list[object]:
        words: list[object] = [self.program, "-m", path, "--device", self.device, "-ngl", 999]
        words += ["-np", STREAMS, "-c", cache_tokens, "--min-p", 0, "--cache-ram", 0]
        # A cache for each slot is its quickest, so the slots share one only where they must.
        words += ["--kv-unified"] if cache_tokens < _FULL_CACHE else []
        return [*words, "--log-file", log]

    def wrong_device(self, log: str) -> str | None:
        """It does not start without the device that its command names."""
        return None


def find_llama_server(
    runner: Runner, program: Path, on_gpu: bool, deadline: float
) -> tuple[LlamaServer | None, Result]:
    ending = runner.run("device-llama-server", [program, "--list-devices"], deadline)
    if ending.exit_status != 0:
        return None, Result(DEVICE_ROW, BASELINE, *ending.unfinished())
    if not on_gpu:
        return LlamaServer(program, "none"), Result(DEVICE_ROW, BASELINE, Status.PASSED, "CPU")
    # Accelerators that are not GPUs, such as BLAS, are listed with no memory.
    if gpu := re.search(r"(?m)^ +(\S+): (.+) \([1-9]\d* MiB, \d+ MiB free\)", ending.output):
        result = Result(DEVICE_ROW, BASELINE, Status.PASSED, f"{gpu[2]} ({gpu[1]})")
        return LlamaServer(program, gpu[1]), result
    reason = "it lists no GPU; give a build for this one"
    return None, Result(DEVICE_ROW, BASELINE, Status.FAILED, reason)


@dataclass(frozen=True)
class Bench:
    """What every run of `booster bench` has in common."""

    runner: Runner
    report: Report
    workloads: Sequence[str]
    flags: Sequence[object]
    memory_bytes: int

    def run_all(
        self, runs: Sequence[tuple[Model, BoosterServer | LlamaServer]], deadline: float
    ) -> None:
        for done, (model, server) in enumerate(runs):
            # A server that hangs, or is very slow, must leave time for the others.
            share = 1 if done == len(runs) - 1 else 0.6
            now = time.monotonic()
            self._run(model, server, now + share * (deadline - now))

    def leave_out(self, model: Model, column: str, status: Status, reason: str) -> None:
        for workload in self.workloads:
            self.report.add(Result(model.row(workload), column, status, reason))

    def _run(self, model: Model, server: BoosterServer | LlamaServer, deadline: float) -> None:
        name = f"bench-{model.name}-{server.name}"
        samples, log = (self.runner.logs / f"{name}{end}" for end in (".json", "-server.log"))
        samples.unlink(missing_ok=True)
        log.write_text("")
        is_roomy = model.memory_bytes(_FULL_CACHE) <= self.memory_bytes
        cache_tokens = _FULL_CACHE if is_roomy else _SMALL_CACHE
        words = server.command(model.path(self.runner.scratch), cache_tokens, log)
        serve = shlex.join([*map(str, words), *_SAMPLING, "--port", "{port}"])
        command = [*BOOSTER, "bench", f"{server.name}={serve}", "--json", samples, "--seed", 1]
        command += ["--streams", STREAMS, *self.flags]
        command += [f"--workload={workload}" for workload in self.workloads]
        ending = self.runner.run(name, command, deadline)

        measured = {}
        with contextlib.suppress(OSError, ValueError):
            document = json.loads(samples.read_text("utf-8"))
            measured = {series["name"]: series for series in document["workloads"]}
        if measured and (problem := server.wrong_device(log.read_text("utf-8", "replace"))):
            self.leave_out(model, server.name, Status.FAILED, problem)
            return
        for workload in self.workloads:
            row, series = model.row(workload), measured.get(workload)
            if series and series["failures"]:
                result = Result(row, server.name, Status.FAILED, series["failures"][server.name])
            elif series and (value := series["summary"][server.name]["value"]):
                result = Result(row, server.name, Status.PASSED, speed=value["median"])
            elif series and series["samples"]:
                result = Result(row, server.name, Status.FAILED, "its answers ended at once")
            else:
                result = Result(row, server.name, *ending.unfinished())
            self.report.add(result)
