"""What `booster install` does with each name that it is given."""

import os
import re
from dataclasses import dataclass, field, replace

import click

from booster_core import BoosterError, InvalidSettings
from booster_core._system.terminal import printable

from .backend_routes import Route, cpu_routes, gpu_routes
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
        """Get a backend that runs on the GPU. Only if there is no way, get one for the CPU."""
        # A user who sets llama.cpp's own flags wants a build. conda sets other flags unasked.
        if re.search("GGML_|LLAMA_", os.environ.get("CMAKE_ARGS", "")):
            self._llamacpp(self._plan())
            return
        gpu = self.machine.main_gpu
        working: list[str] = []  # on the CPU
        for name in "llamacpp", "opencl":
            if trial := try_installed(self.plugins[name]):
                _report(name, trial)
                if trial.on_gpu or not gpu:
                    return
                working.append(name)

        plan, tools = self._plan(use_cmake_args=False), find_toolchain()
        for_gpu = gpu_routes(self.machine, tools)
        routes = [route for route in for_gpu if route.kind not in working]
        if not working:
            routes += [route for route in cpu_routes(self.machine, tools) if route not in for_gpu]
        find_source(self.plugins["llamacpp"], self.source)  # a bad source would fail every route
        if self.dry_run:
            click.echo(f"Installing {', else '.join(map(str, routes)) or 'nothing'}")
            return
        failure = None
        for route in routes:
            if working and route not in for_gpu:
                break
            try:
                if self._follow(route).on_gpu or not gpu:
                    if route.plan and (not gpu or gpu.vendor == "apple"):
                        self._add_own_engine()
                    return
                working.append(route.kind)
            except BoosterError as error:
                failure = error
                click.echo(printable(f"That failed: {error}"))
        if gpu and working:
            warning = f"Warning: no backend could use the {gpu.name}, so models will run on the CPU"
            click.echo(printable(f"{warning}. For what is missing, run: booster doctor"))
            return
        advice = f". Or install {plan.lacks}, then run: booster install llamacpp"
        raise BoosterError(
            f"no backend could be installed: {failure}{advice if plan.lacks else ''}"
        )

    def _add_own_engine(self) -> None:
        """The OpenCL backend is the faster one on a CPU, and llama.cpp runs what it cannot."""
        try:
            self._follow(Route("opencl"), has_llamacpp=True)
        except BoosterError as error:
            click.echo(printable(f"That failed, so llama.cpp will run all models: {error}"))

    def _follow(self, route: Route, *, has_llamacpp: bool = False) -> Trial:
        name = "llamacpp" if route.plan else "opencl"
        plugin = self.plugins[name]
        source = find_source(plugin, self.source)
        click.echo(f"Installing {route}")
        if not route.plan:
            trial = install_plugin(plugin, source)
            advice = "To add llama.cpp (images, more models): booster install llamacpp"
            notes = [] if has_llamacpp else [advice]
        else:
            plan, may_build = route.plan, route.kind == "build"
            if may_build:  # the flags that conda sets matter only to a build
                plan = replace(self, accelerator=plan.accelerator, build=True)._plan()
            trial = install_llamacpp(plugin, source, plan, self.machine, may_build)
            notes = [f"Note: {note}" for note in plan.notes]
        _report(name, trial)
        click.echo("".join(f"{printable(note)}\n" for note in notes), nl=False)
        return trial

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
