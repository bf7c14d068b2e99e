"""What `booster install` does with each name that it is given."""

import os
import re
from dataclasses import dataclass

import click

from booster_core._contracts.errors import BoosterError, InvalidSettings
from booster_core._system.terminal import printable

from .installer import install_llamacpp, install_plugin, works
from .machine import Machine
from .plan import Plan, describe, plan_llamacpp
from .probe import probe
from .sources import OwnPlugin, find_source, own_plugins
from .toolchain import find_toolchain
from .trial import Trial
from .wheels import index_url

APART_FROM_ALL = ("cluster",)  # Ray is as large as all the rest


@dataclass(frozen=True, kw_only=True)
class Choices:
    accelerator: str | None = None
    build: bool = False
    source: str | None = None
    dry_run: bool = False


def install(names: tuple[str, ...], choices: Choices) -> None:
    plugins = own_plugins()
    for name in names:
        if name not in (*plugins, "all", "backend"):
            known = ", ".join([*plugins, "backend", "all"])
            raise InvalidSettings(f"there is no plugin {name!r} to install; choose from: {known}")
    wanted = list(dict.fromkeys(names))
    if "all" in names:
        wanted = [name for name in plugins if name in names or name not in APART_FROM_ALL]
    if (choices.accelerator or choices.build) and "llamacpp" not in wanted:
        raise InvalidSettings(
            "--accelerator and --build are for llamacpp. OpenCL uses any device that has a driver; "
            "choose one with: booster serve -o devices=N"
        )
    machine = probe()
    # A bad flag or source stops the command before anything is installed.
    plan = _plan(machine, choices) if "llamacpp" in wanted else None
    sources = {n: find_source(plugins[n], choices.source) for n in wanted if n != "backend"}

    def install_one(name: str) -> None:
        if name == "backend":
            _any_backend(plugins, machine, choices)
        elif name == "llamacpp" and plan:
            _llamacpp(plugins[name], plan, machine, choices)
        elif not choices.source and (trial := works(plugins[name])):
            _report(name, trial)
        else:
            click.echo(f"Installing {name} from {sources[name].location}")
            if not choices.dry_run:
                _report(name, install_plugin(plugins[name], sources[name]))

    failures = []
    for name in wanted:  # one that cannot work on this machine does not hold up the others
        try:
            install_one(name)
        except BoosterError as error:
            failures.append(error)
    if failures:
        raise failures[0] if len(failures) == 1 else BoosterError(". ".join(map(str, failures)))
    if choices.dry_run:
        click.echo("That was a dry run: nothing was changed.")


def _llamacpp(plugin: OwnPlugin, plan: Plan, machine: Machine, choices: Choices) -> None:
    click.echo("\n".join(describe(plan)))
    if not choices.dry_run:
        source = find_source(plugin, choices.source)
        _report("llamacpp", install_llamacpp(plugin, source, plan, machine))


def _plan(machine: Machine, choices: Choices, *, cmake_args: str | None = None) -> Plan:
    index_url("cpu")  # refuses a bad setting
    return plan_llamacpp(
        machine,
        find_toolchain(),
        accelerator=choices.accelerator,
        cmake_args=os.environ.get("CMAKE_ARGS", "") if cmake_args is None else cmake_args,
        build=choices.build,
    )


def _any_backend(plugins: dict[str, OwnPlugin], machine: Machine, choices: Choices) -> None:
    """The one that is ready soonest."""
    llamacpp, opencl = plugins["llamacpp"], plugins["opencl"]
    # Whoever gives llama.cpp's own flags wants the build. conda sets other flags unasked.
    if re.search("GGML_|LLAMA_", os.environ.get("CMAKE_ARGS", "")):
        return _llamacpp(llamacpp, _plan(machine, choices), machine, choices)
    for plugin in (llamacpp, opencl):
        if trial := works(plugin):
            return _report(plugin.extra, trial)
    plan, source = _plan(machine, choices, cmake_args=""), find_source(llamacpp, choices.source)
    if choices.dry_run:
        first = f"llama.cpp's {plan.accelerator} wheel, else " if plan.indexes else ""
        return click.echo(f"Installing {first}opencl, else a build of llama.cpp")
    if plan.indexes:
        try:
            _report("llamacpp", install_llamacpp(llamacpp, source, plan, machine, may_build=False))
            return _note(plan)
        except BoosterError as error:
            click.echo(printable(f"No prebuilt llama.cpp: {error}"))
    click.echo("Installing the OpenCL backend")
    try:
        _report("opencl", install_plugin(opencl, find_source(opencl, choices.source)))
    except BoosterError as error:
        if plan.lacks:
            raise BoosterError(
                f"{error}. Or install {plan.lacks}, then run: booster install llamacpp"
            ) from None
        click.echo(printable(str(error)))
        return _llamacpp(llamacpp, _plan(machine, choices), machine, choices)
    return click.echo("To add llama.cpp (images, more models): booster install llamacpp")


def _note(plan: Plan) -> None:
    for note in plan.notes:
        click.echo(f"Note: {note}")


def _report(name: str, trial: Trial) -> None:
    where = f": it ran a model on {trial.device}" if trial.device else ""
    click.echo(f"{name} is installed and works{where}.")
