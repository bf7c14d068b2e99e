"""Installs a plugin: stage it, prove it, and only then replace what was there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from filelock import FileLock, Timeout

from booster_core._contracts.errors import BoosterError
from booster_core._system.home import home

from .machine import Machine
from .plan import Plan
from .requirements import is_met, requirements
from .sources import CORE, OwnPlugin, Source
from .staging import Staging, is_installed
from .trial import Trial, try_plugin
from .wheels import BINDING, NoIndex, NoWheel, built, prebuilt

_UNCHANGED = "Nothing was changed"


def works(plugin: OwnPlugin) -> Trial | None:
    """None too for one of another release than the core's."""
    if not is_installed(plugin.package) or version(plugin.package) != version(CORE):
        return None
    if not all(map(is_met, requirements(distribution(plugin.package)))):
        return None
    trial = try_plugin(plugin.name)
    return None if trial.problem else trial


def install_plugin(plugin: OwnPlugin, source: Source) -> Trial:
    """Any but llama.cpp's."""
    with _staging(plugin, source) as staging:
        needs = staging.private_needs()
        packages = list(map(str, needs))
        # What is here already may be what is broken.
        has_all = all(map(is_met, needs))
        if has_all and not staging.try_with([]).problem:
            return staging.replace([])
        replaces = any(is_installed(need.name) and not is_met(need) for need in needs)
        is_repair = has_all or replaces or is_installed(plugin.package)
        trial = staging.try_with(packages) if is_repair else staging.try_adding(needs)
        if trial.problem:
            raise BoosterError(
                f"{plugin.extra} does not work here: {trial.problem}. {_UNCHANGED}; once that is "
                f"mended, run: booster install {plugin.extra}"
            )
        return staging.replace(packages, again=packages) if is_repair else staging.replace([])


def install_llamacpp(
    plugin: OwnPlugin, source: Source, plan: Plan, machine: Machine, *, may_build: bool = True
) -> Trial:
    """Raises NoWheel if none of the plan's wheels can be had and made to work."""
    with _staging(plugin, source) as staging:
        (pin,) = next(need.specifier for need in staging.needs if need.name == BINDING)
        others = [str(need) for need in staging.private_needs() if need.name != BINDING]
        failures: list[str] = []

        def install(wheel: Path, kind: str) -> Trial | None:
            trial = works(plugin) if is_installed(BINDING, wheel) else None
            if trial and not _judged(trial, plan).problem:
                return trial
            trial = _judged(staging.try_with([*others, str(wheel)]), plan)
            if trial.problem:
                failures.append(f"the {kind} wheel does not work: {trial.problem}")
                if kind == "built":  # too dear to lose to a missing library
                    failures[-1] += f" (to build it anew, delete {wheel.parent})"
                else:
                    wheel.unlink()
                return None
            return staging.replace([*others, str(wheel)], again=[str(wheel)])

        for index in plan.indexes:
            try:
                if trial := install(prebuilt(index, pin.version), index):
                    return trial
            except NoWheel as error:
                failures.append(str(error))
                if isinstance(error, NoIndex):
                    break
        if not may_build:
            raise NoWheel("; ".join(failures))
        if failures:
            click.echo(f"No prebuilt wheel: {'; '.join(failures)}")
        try:
            if trial := install(built(plan, machine, pin.version, staging.log), "built"):
                return trial
        except NoWheel as error:
            failures.append(str(error))
        raise NoWheel(f"{failures[-1]}. {_UNCHANGED}. {_next_step(plan, staging.log)}")


def _judged(trial: Trial, plan: Plan) -> Trial:
    """llama.cpp falls back to the CPU in silence."""
    if trial.problem or trial.on_gpu or plan.accelerator == "cpu":
        return trial
    return replace(trial, problem=f"it finds no GPU through {plan.accelerator}; check the driver")


def _next_step(plan: Plan, log: Path) -> str:
    other = "opencl" if plan.accelerator in ("cpu", "metal") else "llamacpp --accelerator cpu"
    mend = "Install that" if plan.lacks else f"Mend that (the log is {log})"
    return f"{mend} and repeat the command, or run: booster install {other}"


@contextmanager
def _staging(plugin: OwnPlugin, source: Source) -> Iterator[Staging]:
    cache = home() / "cache"
    log = cache / f"install-{plugin.extra}.log"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        # Not in the system's temporary folder, which may be small or forbid running code.
        with (
            FileLock(cache / "install.lock", timeout=0),
            TemporaryDirectory(prefix="stage-", dir=cache, ignore_cleanup_errors=True) as folder,
        ):
            log.write_text("")
            yield Staging(plugin, source, Path(folder), log)
    except Timeout:
        raise BoosterError("another `booster install` is running; wait for it to end") from None
    except OSError as error:
        raise BoosterError(
            f"{error}; make room or allow writing there, or set BOOSTER_HOME to another folder"
        ) from None
