"""Runs the check: first the devices, then the results on all cores, and last the speeds alone."""

import argparse
import contextlib
import re
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import psutil

from booster_cmd_setup.probe import probe

from . import ROOT
from .correctness import CHECKS, DEVICE_ROW, ROWS, check_case, find_device
from .loading import Target
from .machine import describe, describe_llama_server, gpu_memory_bytes
from .options import BACKENDS, parse_options
from .processes import Runner
from .results import BASELINE, Report, Result, Status
from .speed import (
    BOOSTER,
    Bench,
    BoosterServer,
    LlamaServer,
    Model,
    choose_models,
    find_llama_server,
    write_model,
)

_DOCTOR_ROW = "booster doctor"
_CLOSING_S = 10  # for ending processes and deleting models
_WORKER_BYTES = 10**9  # of the GPU's memory and of main memory, mostly for a driver's context


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    if "bench" in options.parts and not find_spec("booster_cmd_bench"):
        sys.exit("The check needs `booster bench`. Run: booster install bench")
    with contextlib.ExitStack() as stack:
        try:
            options.logs.mkdir(parents=True, exist_ok=True)
            scratch = options.scratch or ROOT / "build"  # /tmp may be in memory
            scratch.mkdir(parents=True, exist_ok=True)
            if not options.scratch:
                temporary = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
                scratch = Path(stack.enter_context(temporary))
        except OSError as error:
            sys.exit(f"{error}; name folders that can be written with --logs and --scratch")
        runner = Runner(options.logs.resolve(), scratch.resolve())
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: runner.interrupted.set())
        check = Check(options, runner)
        check.run()
        text = check.report.render(check.facts)
        print(f"\nThe logs and this report are in {options.logs}\n", file=sys.stderr)
        print(text, end="", flush=True)
        (options.logs / "report.md").write_text(text, "utf-8")
    return check.report.verdict()[0]


class Check:
    """One run, which fills `report` and `facts`."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self._deadline = time.monotonic() + options.seconds - _CLOSING_S
        self._targets = [_target(name, options.rehearse) for name in options.backends or BACKENDS]
        self._benches = "bench" in options.parts
        self._llama_server = options.llama_server if self._benches else None
        columns = [target.backend for target in self._targets]
        columns += [BASELINE] if self._llama_server else []
        self.report = Report([DEVICE_ROW, _DOCTOR_ROW, *ROWS], columns)

        machine = probe()
        self.facts = describe(machine)
        if options.rehearse:
            self.facts.insert(0, "A REHEARSAL on the CPU, which says nothing about a GPU")
        self._memory_bytes = gpu_memory_bytes(machine)
        room = min(self._memory_bytes, psutil.virtual_memory().available) // _WORKER_BYTES
        self._jobs = options.jobs or max(min(machine.cores, room), 1)
        self._servers: list[BoosterServer | LlamaServer] = []

    def run(self) -> None:
        options, runner = self._options, self._runner
        checks = [check for check in CHECKS if check in options.parts]
        # The speeds are sure of half the time.
        deadline = self._deadline - (options.seconds / 2 if self._benches else 0)
        with ThreadPoolExecutor(self._jobs) as pool, ThreadPoolExecutor(1) as writer:
            devices = [pool.submit(find_device, runner, each, deadline) for each in self._targets]
            tasks = [pool.submit(self._run_doctor, deadline)] if "doctor" in options.parts else []
            targets = self._with_devices([device.result() for device in devices])
            models, written = {}, {}
            if self._benches and targets:
                models = choose_models(options.models, self._memory_bytes, runner.scratch)
                for model in (model for model, problem in models.items() if not problem):
                    written[model] = writer.submit(write_model, runner, model, deadline)
            for name in options.cases if checks and targets else ():
                work = (runner, self.report, name, targets, checks, deadline)
                tasks.append(pool.submit(check_case, *work))
            for task in tasks:
                task.result()
        if models:
            self._measure(targets, models, written)

    def _with_devices(self, devices: Sequence[Result]) -> list[Target]:
        """Report the devices, and return the targets to go on with.

        One whose first load failed stays, as the cases show how far its fault goes.
        """
        has_none = all(device.status == Status.SKIPPED for device in devices)
        targets = []
        for target, device in zip(self._targets, devices, strict=True):
            if device.status != Status.SKIPPED:
                targets.append(target)
            elif has_none or self._options.backends:
                device = replace(device, status=Status.FAILED)
            if device.status == Status.PASSED:
                self._servers.append(BoosterServer(target, device.text))
            self.report.add(device)
        return targets

    def _run_doctor(self, deadline: float) -> None:
        ending = self._runner.run("doctor", [*BOOSTER, "doctor"], deadline)
        status, text = (Status.PASSED, "") if ending.exit_status == 0 else ending.unfinished()
        if problems := re.findall(r"(?m)^(?:Problem: .*|\S+ +broken .*)", ending.output):
            text = "; ".join(problems)
        for target in self._targets:
            self.report.add(Result(_DOCTOR_ROW, target.backend, status, text))

    def _measure(
        self,
        targets: Sequence[Target],
        models: dict[Model, str],
        written: dict[Model, Future[tuple[Status, str] | None]],
    ) -> None:
        options, runner = self._options, self._runner
        columns = [target.backend for target in targets]
        if program := self._llama_server:
            columns.append(BASELINE)
            self.facts.append(describe_llama_server(runner, program, self._deadline))
            found, device = find_llama_server(runner, program, not options.rehearse, self._deadline)
            self.report.add(device)
            self._servers += [found] if found else []
        ratios = ", with their ratio to llama-server's" if self._llama_server else ""
        self.facts.append(f"Speeds: tokens a second on random Q4_K_M weights{ratios}")
        flags = ["--rounds", options.rounds, "--output-tokens", 16 if options.rehearse else 128]
        bench = Bench(runner, self.report, options.workloads, flags, self._memory_bytes)
        servers = {server.name: server for server in self._servers}
        runs = []
        for model, problem in models.items():
            self.report.rows += map(model.row, options.workloads)
            obstacle = (Status.SKIPPED, problem) if problem else written[model].result()
            for column in columns:
                if obstacle:
                    bench.leave_out(model, column, *obstacle)
                elif column in servers:
                    runs.append((model, servers[column]))
                else:
                    bench.leave_out(model, column, Status.NOT_RUN, "its device was not found")
        bench.run_all(runs, self._deadline)


def _target(backend: str, rehearse: bool) -> Target:
    options = {"kernels": "gpu"} if rehearse and backend == "opencl" else {}
    return Target(backend, on_gpu=not rehearse, options=options)
