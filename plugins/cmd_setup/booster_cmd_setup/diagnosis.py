"""What `booster doctor` finds and prints: the machine, and each plugin's state with its fix."""

import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import Distribution, distribution
from typing import Literal

from booster_core import InvalidSettings
from booster_core._hooks.registry import DISABLE_VARIABLE, KINDS, Plugins, installed, is_bundled
from booster_core._system.terminal import printable

from .llamacpp_plan import LlamaCppPlan, plan_llamacpp
from .machine import AmdGpu, Machine, Toolchain
from .packages import CORE, is_met, own_plugins, requirements
from .probe import find_toolchain, probe
from .trial import Trial, try_plugin


@dataclass(frozen=True)
class PluginReport:
    """One plugin's line in the report."""

    name: str
    state: Literal["installed", "missing", "disabled", "broken"]
    version: str | None
    why: str
    fix: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """The whole report. Its fields are those of `doctor --json`."""

    python: str
    machine: Machine
    toolchain: Toolchain
    llamacpp_plan: LlamaCppPlan | None
    plugins: list[PluginReport]
    problems: list[str]  # what prevents serving or installing, each with its fix


def diagnose(registry: Plugins) -> Diagnosis:
    machine, tools = probe(), find_toolchain()
    problems = [f"Booster needs {need}; install it again" for need in _unmet(distribution(CORE))]
    try:
        plan = plan_llamacpp(machine, tools, cmake_args=os.environ.get("CMAKE_ARGS", ""))
    except InvalidSettings as error:
        plan = None
        problems.append(str(error))
    llamacpp_has_gpu = plan is not None and plan.accelerator != "cpu"
    reports = list(_reports(registry, llamacpp_has_gpu, has_gpu=machine.main_gpu is not None))
    working = {report.name for report in reports if report.state == "installed"}
    for kind, fix in (("backend", "backend"), ("frontend", "openai")):
        if not any(offer.plugin in working for offer in registry.offers(kind).values()):
            problems.append(f"there is no working {kind}; run: booster install {fix}")
    python = f"{platform.python_version()} at {sys.executable}"
    return Diagnosis(python, machine, tools, plan, reports, problems)


def _reports(registry: Plugins, llamacpp_has_gpu: bool, has_gpu: bool) -> Iterator[PluginReport]:
    for kind in KINDS:
        registry.offers(kind)  # a hook's problems show only once it has run
    fixes = {own.name: f"booster install {own.extra}" for own in own_plugins().values()}
    packages = {point.name: point.dist for point in installed()}
    bundled = {point.name for point in installed() if is_bundled(point)}
    testable = list({offer.plugin for offer in registry.offers("self_test").values()})
    with ThreadPoolExecutor() as pool:
        trials = dict(zip(testable, pool.map(try_plugin, testable), strict=True))
    gpu_is_unused = has_gpu and not any(trial.on_gpu for trial in trials.values())
    for name in sorted({*fixes, *registry.states, *registry.disabled}):
        state = registry.states.get(name)
        if name in registry.disabled:
            yield PluginReport(name, "disabled", None, f"by {DISABLE_VARIABLE}")
        elif not state:
            yield PluginReport(name, "missing", None, "not installed", fixes[name])
        elif name in bundled:  # these are parts of the core, so they are listed only if broken
            if state.problems:
                why = "; ".join(state.problems)
                yield PluginReport(name, "broken", state.version, why, "install Booster again")
        else:
            package, trial = packages.get(name), trials.get(name, Trial())
            unmet = [f"it needs {need}" for need in _unmet(package)] if package else []
            why = f"ran a model on {trial.device}" if trial.device else "loads"
            if problem := "; ".join(unmet or state.problems) or trial.problem:
                fix = fixes.get(name, f"reinstall or uninstall {package.name if package else name}")
                yield PluginReport(name, "broken", state.version, problem, fix)
            elif trial.device and gpu_is_unused:
                why += ", and no backend uses the GPU"
                yield PluginReport(name, "installed", state.version, why, "booster install backend")
            elif name == "backend_llamacpp" and llamacpp_has_gpu and not trial.on_gpu:
                why += ", and does not use the GPU"
                yield PluginReport(name, "installed", state.version, why, fixes[name])
            else:
                yield PluginReport(name, "installed", state.version, why)


def _unmet(package: Distribution) -> list[str]:
    return [f"{need.name}{need.specifier}" for need in requirements(package) if not is_met(need)]


def render(found: Diagnosis) -> str:
    lines = [f"{label:<10} {text}" for label, text in _machine_rows(found)] + [""]
    width = max((len(plugin.name) for plugin in found.plugins), default=0)
    for plugin in found.plugins:
        words = [] if plugin.state == "missing" else [plugin.why]
        if plugin.fix:
            words.append(f"fix: {plugin.fix}")
        lines.append(f"{plugin.name:<{width}}  {plugin.state:<9}  {'; '.join(words)}")
    if found.llamacpp_plan:
        lines += ["", "`booster install llamacpp` would install", *found.llamacpp_plan.describe()]
    for problem in found.problems:
        lines += ["", f"Problem: {problem}"]
    return "\n".join(map(printable, lines))


def _machine_rows(found: Diagnosis) -> Iterator[tuple[str, str]]:
    machine, tools = found.machine, found.toolchain
    system = f"{machine.os}{' under WSL' if machine.wsl else ''} on {machine.architecture}"
    if machine.emulated_python:
        system += f", with an emulated {machine.emulated_python} Python"
    yield "System", system
    features = " ".join(sorted(machine.cpu_features))
    yield "CPU", ", ".join(filter(None, [machine.cpu_name, f"{machine.cores} cores", features]))
    limit = ", limited by a container" if machine.memory_limited else ""
    yield "Memory", _memory(machine.memory_bytes, machine.free_bytes) + limit
    for gpu in machine.gpus:
        shared = " (shared)" if gpu.shares_memory else ""
        driver = f"driver {gpu.driver}" if gpu.driver else "no usable driver"
        target = f" ({gpu.gfx_target})" if isinstance(gpu, AmdGpu) and gpu.gfx_target else ""
        memory = _memory(gpu.memory_bytes, gpu.free_bytes)
        yield "GPU", f"{gpu.name}{target}, {memory}{shared}, {driver}"
    if not machine.gpus:
        yield "GPU", "none"
    if machine.main_gpu and machine.main_gpu.vendor == "nvidia":
        parts = {
            "CUDA toolkit": tools.cuda_runtimes,
            "Vulkan": tools.nvidia_vulkan and tools.vulkan_loader,
            "OpenCL": tools.nvidia_opencl,
        }
        yield (
            "NVIDIA",
            ", ".join(f"{name}: {'yes' if has else 'no'}" for name, has in parts.items()),
        )
    yield "Python", found.python
    compilers = tools.compiler, tools.cuda_compiler, tools.hip_compiler, tools.shader_compiler
    yield "Compilers", ", ".join(filter(None, compilers)) or "none"


def _memory(total: int | None, free: int | None) -> str:
    if total is None:
        return "unknown memory"
    return f"{total / 2**30:.1f} GiB" + ("" if free is None else f", {free / 2**30:.1f} free")
