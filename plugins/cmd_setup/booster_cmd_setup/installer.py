"""What `booster install` does with each name that it is given."""

import os
import re
from dataclasses import dataclass, field

import click

from booster_core import BoosterError, InvalidSettings
from booster_core._system.terminal import printable

from .llamacpp_plan import LlamaCppPlan, plan_llamacpp
from .machine import Machine
from .packages import OwnPlugin, find_source, own_plugins
from .probe import find_toolchain, probe
from .staging import install_llamacpp, install_plugin, try_installed
from .trial import Trial
from .wheels import index_url


@dataclass(kw_only=True)
class Installer:
    """One run of `booster install`, with its flags."""

    accelerator: str | None = None
    build: bool = False
    source: str | None = None
    dry_run: bool = False
    plugins: dict[str, OwnPlugin] = field(default_factory=own_plugins)
    machine: Machine = field(default_factory=probe)

    def install(self, names: tuple[str, ...]) -> None:
        known = [*self.plugins, "backend", "all"]
        for name in names:
            if name not in known:
                advice = f"choose from: {', '.join(known)}"
                raise InvalidSettings(f"there is no plugin {name!r} to install; {advice}")
        wanted = list(dict.fromkeys(names))
        if "all" in names:  # the cluster's Ray is as large as all the rest together
            wanted = [name for name in self.plugins if name in names or name != "cluster"]
        if (self.accelerator or self.build) and "llamacpp" not in wanted:
            raise InvalidSettings(
                "--accelerator and --build are for llamacpp. OpenCL uses any device that has a "
                "driver; choose one with: booster serve -o devices=N"
            )
        # A bad flag or source stops the command before anything is installed.
        plan = self._plan() if "llamacpp" in wanted else None
        for name in wanted:
            if name != "backend":
                find_source(self.plugins[name], self.source)

        failures = []
        for name in wanted:  # a plugin that fails does not stop the others
            try:
                if name == "backend":
                    self._quickest_backend()
                elif name == "llamacpp" and plan:
                    self._llamacpp(plan)
                elif self.source or not self._works(name):
                    self._plugin(name)
            except BoosterError as error:
                failures.append(error)
        if failures:
            raise failures[0] if len(failures) == 1 else BoosterError(". ".join(map(str, failures)))
        if self.dry_run:
            click.echo("That was a dry run: nothing was changed.")

    def _quickest_backend(self) -> None:
        """Keep a backend that works, or try prebuilt llama.cpp, then OpenCL, then a build."""
        # A user who sets llama.cpp's own flags wants a build. conda sets other flags unasked.
        if re.search("GGML_|LLAMA_", os.environ.get("CMAKE_ARGS", "")):
            self._llamacpp(self._plan())
            return
        if self._works("llamacpp") or self._works("opencl"):
            return
        plan = self._plan(use_cmake_args=False)
        plugin = self.plugins["llamacpp"]
        source = find_source(plugin, self.source)
        if self.dry_run:
            first = f"llama.cpp's {plan.accelerator} wheel, else " if plan.indexes else ""
            click.echo(f"Installing {first}opencl, else a build of llama.cpp")
            return
        if plan.indexes:
            try:
                trial = install_llamacpp(plugin, source, plan, self.machine, may_build=False)
                _report("llamacpp", trial)
                for note in plan.notes:
                    click.echo(f"Note: {note}")
                return
            except BoosterError as error:
                click.echo(printable(f"No prebuilt llama.cpp: {error}"))
        try:
            self._plugin("opencl")
            click.echo("To add llama.cpp (images, more models): booster install llamacpp")
        except BoosterError as error:
            if plan.lacks:
                advice = f"Or install {plan.lacks}, then run: booster install llamacpp"
                raise BoosterError(f"{error}. {advice}") from None
            click.echo(printable(str(error)))
            self._llamacpp(self._plan())

    def _works(self, name: str) -> bool:
        trial = try_installed(self.plugins[name])
        if trial:
            _report(name, trial)
        return trial is not None

    def _plugin(self, name: str) -> None:
        source = find_source(self.plugins[name], self.source)
        click.echo(f"Installing {name} from {source.location}")
        if not self.dry_run:
            _report(name, install_plugin(self.plugins[name], source))

    def _llamacpp(self, plan: LlamaCppPlan) -> None:
        click.echo("\n".join(plan.describe()))
        if not self.dry_run:
            plugin = self.plugins["llamacpp"]
            source = find_source(plugin, self.source)
            _report("llamacpp", install_llamacpp(plugin, source, plan, self.machine))

    def _plan(self, use_cmake_args: bool = True) -> LlamaCppPlan:
        index_url("cpu")  # refuses a bad BOOSTER_WHEEL_INDEX
        return plan_llamacpp(
            self.machine,
            find_toolchain(),
            accelerator=self.accelerator,
            cmake_args=os.environ.get("CMAKE_ARGS", "") if use_cmake_args else "",
            build=self.build,
        )


def _report(name: str, trial: Trial) -> None:
    where = f": it ran a model on {trial.device}" if trial.device else ""
    click.echo(f"{name} is installed and works{where}.")
