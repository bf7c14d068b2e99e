"""What `booster doctor` finds: the machine, and each plugin's state with its fix."""

import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Literal

from booster_core._contracts.errors import InvalidSettings
from booster_core._hooks.loading import DISABLE_VARIABLE
from booster_core._hooks.registry import KINDS, Plugins

from .machine import Machine
from .plan import Plan, plan_llamacpp
from .probe import probe
from .requirements import is_met, requirements
from .sources import own_plugins
from .toolchain import Toolchain, find_toolchain
from .trial import Trial, try_plugin

_NATIVE = ("backend_llamacpp", "backend_opencl", "backend_ctransformers", "api_grpc")


@dataclass(frozen=True, kw_only=True)
class PluginReport:
    name: str
    state: Literal["installed", "missing", "disabled", "broken"]
    version: str | None = None
    why: str
    fix: str | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    python: str
    machine: Machine
    toolchain: Toolchain
    llamacpp_plan: Plan | None
    plugins: list[PluginReport]
    problems: list[str]
    """What stands in the way of serving or installing, each with its fix."""


def diagnose(registry: Plugins) -> Diagnosis:
    machine, tools = probe(), find_toolchain()
    plan, problems = None, []
    try:
        plan = plan_llamacpp(machine, tools, cmake_args=os.environ.get("CMAKE_ARGS", ""))
    except InvalidSettings as error:
        problems.append(str(error))
    reports = list(_reports(registry, plan))
    working = {report.name for report in reports if report.state == "installed"}
    for kind, fix in (("backend", "backend"), ("frontend", "openai")):
        if not any(offer.plugin in working for offer in registry.offers(kind).values()):
            problems.append(f"there is no working {kind}; run: booster install {fix}")
    return Diagnosis(
        python=f"{platform.python_version()} at {sys.executable}",
        machine=machine,
        toolchain=tools,
        llamacpp_plan=plan,
        plugins=reports,
        problems=problems,
    )


def _reports(registry: Plugins, plan: Plan | None) -> Iterator[PluginReport]:
    for kind in KINDS:
        registry.offers(kind)  # a hook's problems show only once it has run
    fixes = {own.name: f"booster install {own.extra}" for own in own_plugins().values()}
    packages = {point.name: point.dist for point in entry_points(group="booster")}
    native = [name for name in _NATIVE if name in registry.states]
    with ThreadPoolExecutor() as pool:
        trials = dict(zip(native, pool.map(try_plugin, native), strict=True))
    for name in sorted({*fixes, *registry.states, *registry.disabled} - {"core"}):
        if name in registry.disabled:
            yield PluginReport(name=name, state="disabled", why=f"by {DISABLE_VARIABLE}")
            continue
        if name not in registry.states:
            yield PluginReport(name=name, state="missing", why="not installed", fix=fixes[name])
            continue
        state, package, trial = registry.states[name], packages.get(name), trials.get(name, Trial())
        needs = requirements(package) if package else []
        unmet = [f"it needs {need.name}{need.specifier}" for need in needs if not is_met(need)]
        if problem := "; ".join(unmet or state.problems) or trial.problem:
            remove = f"reinstall or uninstall {package.name if package else name}"
            fix = fixes.get(name, remove)
            yield PluginReport(
                name=name, state="broken", version=state.version, why=problem, fix=fix
            )
            continue
        why = f"ran a model on {trial.device}" if trial.device else "loads"
        is_slow = name == "backend_llamacpp" and plan and plan.accelerator != "cpu"
        yield PluginReport(
            name=name,
            state="installed",
            version=state.version,
            why=f"{why}, and does not use the GPU" if is_slow and not trial.on_gpu else why,
            fix=fixes[name] if is_slow and not trial.on_gpu else None,
        )
