"""Installs one plugin safely: stage it in a folder of its own, try it there, and then commit it.

The environment changes only after the trial has passed, so a failure leaves what was there working.
"""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click
from filelock import FileLock, Timeout

from booster_core import BoosterError
from booster_core._system.home import home

from .llamacpp_plan import LlamaCppPlan
from .machine import Machine
from .packages import CORE, OwnPlugin, Source, installed_version, is_met, origin_of, requirements
from .pip import PipFailed, run_pip
from .trial import Trial, try_plugin
from .wheels import BINDING, NoIndex, NoWheel, build_wheel, download_wheel

# Python compiles the modules that it imports. Compiling all the others would waste seconds.
_INSTALL = ("install", "--no-compile", "--no-warn-script-location")


def try_installed(plugin: OwnPlugin) -> Trial | None:
    """The passed trial of an installed plugin. None if it fails or is not of the core's release."""
    if installed_version(plugin.package) != installed_version(CORE):
        return None
    if not all(map(is_met, requirements(distribution(plugin.package)))):
        return None
    trial = try_plugin(plugin.name)
    return None if trial.problem else trial


def install_plugin(plugin: OwnPlugin, source: Source) -> Trial:
    """Install any plugin but the llama.cpp backend."""
    with _stage(plugin, source) as stage:
        packages = list(map(str, stage.needs))
        has_all = all(map(is_met, stage.needs))
        if has_all and not stage.try_with([]).problem:
            return stage.commit([])
        # An installed requirement may be what is broken, so a repair tries new copies of all.
        upgrades = any(installed_version(need.name) and not is_met(need) for need in stage.needs)
        is_repair = has_all or upgrades or installed_version(plugin.package)
        trial = stage.try_with(packages) if is_repair else stage.try_in_place(packages)
        if trial.problem:
            raise BoosterError(
                f"{plugin.extra} does not work here: {trial.problem}. Nothing was changed; once "
                f"that is fixed, run: booster install {plugin.extra}"
            )
        return stage.commit(packages, reinstall=packages) if is_repair else stage.commit([])


def install_llamacpp(
    plugin: OwnPlugin, source: Source, plan: LlamaCppPlan, machine: Machine, may_build: bool = True
) -> Trial:
    """Install the first of the plan's wheels that passes its trial, or raise NoWheel."""
    with _stage(plugin, source) as stage:
        (pin,) = next(need.specifier for need in stage.needs if need.name == BINDING)
        others = [str(need) for need in stage.needs if need.name != BINDING]

        def problem_of(trial: Trial) -> str | None:
            # llama.cpp silently falls back to the CPU.
            if not trial.problem and not trial.on_gpu and plan.accelerator != "cpu":
                return f"it finds no GPU through {plan.accelerator}; check the driver"
            return trial.problem

        def install(wheel: Path, kind: str) -> Trial:
            origin = origin_of(distribution(BINDING)) if installed_version(BINDING) else {}
            current = try_installed(plugin) if origin.get("url") == wheel.as_uri() else None
            if current and not problem_of(current):
                return current
            packages = [*others, *(() if kind == "built" else plan.packages), str(wheel)]
            problem = problem_of(stage.try_with(packages))
            if not problem:
                return stage.commit(packages, reinstall=[str(wheel)])
            if kind == "built":  # a build is too slow to discard, and may only lack a library
                problem += f" (to build it anew, delete {wheel.parent})"
            else:
                wheel.unlink()
            raise NoWheel(f"the {kind} wheel does not work: {problem}")

        failures = []
        for index in plan.indexes:
            try:
                return install(download_wheel(index, pin.version), index)
            except NoWheel as error:
                failures.append(str(error))
                if isinstance(error, NoIndex):
                    break
        if not may_build:
            raise NoWheel("; ".join(failures))
        if failures:
            click.echo(f"No prebuilt wheel: {'; '.join(failures)}")
        try:
            return install(build_wheel(plan, machine, pin.version, stage.log), "built")
        except NoWheel as error:
            fix = "Install that" if plan.lacks else f"Fix that (the log is {stage.log})"
            other = "opencl" if plan.accelerator in ("cpu", "metal") else "backend"
            raise NoWheel(
                f"{error}. Nothing was changed. {fix} and repeat the command, or run: "
                f"booster install {other}"
            ) from None


class _Stage:
    """A plugin that is unpacked in a temporary folder, to be tried and then installed."""

    def __init__(self, plugin: OwnPlugin, source: Source, folder: Path, log: Path) -> None:
        self.log = log
        self._plugin = plugin
        self._source = source
        self._folder = folder
        self._unpacked = folder / "plugin"
        self._install_plugin("--target", self._unpacked)
        (package,) = distributions(path=[str(self._unpacked)])
        # The requirements, without those that the running core shares and already has.
        shared = {need.name for need in requirements(distribution(CORE))}
        needs = requirements(package)
        self.needs = [need for need in needs if need.name not in shared or not is_met(need)]

    def try_with(self, packages: Sequence[str]) -> Trial:
        """Try the plugin with staged copies of these packages."""
        folder = Path(mkdtemp(dir=self._folder))
        if packages:
            self._pip(*_INSTALL, "--target", folder, *packages)
        return try_plugin(self._plugin.name, self._unpacked, folder)

    def try_in_place(self, packages: Sequence[str]) -> Trial:
        """Add new packages to the environment itself, and remove them if the trial fails.

        Staging would unpack them twice, and the OpenCL backend's linker has 20,000 files.
        """
        before = {package.name for package in distributions()}
        trial = Trial("it was stopped")
        try:
            self._pip(*_INSTALL, *packages)
            trial = try_plugin(self._plugin.name, self._unpacked)
            return trial
        finally:
            added = {package.name for package in distributions()} - before
            if trial.problem and added:
                self._pip("uninstall", "--yes", *added)

    def commit(self, packages: Sequence[str], reinstall: Sequence[str] = ()) -> Trial:
        """Install the plugin and any missing `packages`. pip rolls back a package that fails."""
        with uninterrupted():
            if reinstall:
                click.echo("It works. Replacing the old one; Ctrl-C does not stop this step.")
                self._pip(*_INSTALL, "--no-deps", "--force-reinstall", *reinstall)
            if packages:
                self._pip(*_INSTALL, *packages)
            editable = ["--editable"] if self._source.editable else []
            self._install_plugin("--force-reinstall", *editable)
        trial = try_plugin(self._plugin.name)
        if trial.problem:
            raise BoosterError(
                f"{self._plugin.extra} worked on its own, but not in this environment: "
                f"{trial.problem}; reinstall the package at fault, or use a new environment"
            )
        return trial

    def _install_plugin(self, *flags: str | Path) -> None:
        if find_spec("hatchling") and find_spec("editables"):
            flags = ("--no-build-isolation", *flags)  # a fresh copy of them would take seconds
        self._pip(*_INSTALL, "--no-deps", *flags, self._source.location)

    def _pip(self, *arguments: str | Path) -> None:
        try:
            run_pip(*arguments, log=self.log)
        except PipFailed as error:
            raise BoosterError(
                f"pip failed: {error} (its output is in {self.log}); once that is fixed, run: "
                f"booster install {self._plugin.extra}"
            ) from None


@contextmanager
def _stage(plugin: OwnPlugin, source: Source) -> Iterator[_Stage]:
    cache = home() / "cache"
    log = cache / f"install-{plugin.extra}.log"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        # The system's temporary folder may be small, or forbid running code.
        with (
            FileLock(cache / "install.lock", timeout=0),
            TemporaryDirectory(prefix="stage-", dir=cache, ignore_cleanup_errors=True) as folder,
        ):
            log.write_text("")
            yield _Stage(plugin, source, Path(folder), log)
    except Timeout:
        raise BoosterError("another `booster install` is running; wait for it to end") from None
    except OSError as error:
        raise BoosterError(
            f"{error}; make room or allow writing there, or set BOOSTER_HOME to another folder"
        ) from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, which could stop pip between removing a package and unpacking the new one."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # child processes inherit this
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
