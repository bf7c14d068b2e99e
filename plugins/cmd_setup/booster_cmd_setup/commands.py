"""`booster install`, `doctor`, `plugins` and `fit`. Late imports keep `booster --help` quick."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from booster_core import PLUGIN_API, InvalidSettings
from booster_core._hooks.registry import (
    CORE,
    DISABLE_VARIABLE,
    KINDS,
    Plugins,
    disabled_names,
    fold_plugin,
)
from booster_core._server.commands import some_run_flags
from booster_core._system.terminal import amount, printable, table

_MEMORY_FLAGS = (
    *("config", "backend", "threads", "context", "cache_tokens", "sequences", "batch", "gpus"),
    *("options", "drafters", "draft_model", "prefix_memory_mb", "projector", "mtp_head"),
    "memory_mb",
)
_COLUMNS = ("weight_bytes", "cache_bytes", "working_bytes", "total_bytes", "free_bytes")


@click.command()
@click.argument("names", metavar="PLUGIN...", nargs=-1, required=True)
@click.option(
    "--accelerator",
    type=click.Choice(["cpu", "cuda", "metal", "rocm", "vulkan"]),
    help="What llama.cpp runs on. By default the hardware decides.",
)
@click.option("--build", is_flag=True, help="Build llama.cpp even if there is a prebuilt wheel.")
@click.option(
    "--from",
    "source",
    metavar="SOURCE",
    help="Booster's folder, a folder of its wheels or its git URL. By default, the core's source.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
def install(names: tuple[str, ...], **flags: Any) -> None:
    """Install plugins, such as llamacpp or opencl, to suit this machine.

    `backend` is the first of those two to work, on the GPU if any. `all` is all but `cluster`.
    Each is tried first, so a failure changes nothing. Flags in CMAKE_ARGS override Booster's.
    """
    from .installer import Installer

    Installer(**flags).install(names)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.pass_obj
def doctor(registry: Plugins, as_json: bool) -> None:
    """Show the hardware, whether each plugin works, and how to fix it.

    The exit status is 1 if something is broken, or nothing could be served.
    """
    from .diagnosis import diagnose, render

    found = diagnose(registry)
    click.echo(json.dumps(asdict(found), indent=2, default=sorted) if as_json else render(found))
    if found.problems or any(plugin.state == "broken" for plugin in found.plugins):
        raise SystemExit(1)


@click.command()
@click.option("--config", type=Path, metavar="FILE", help="For its `disable_plugins`.")
@click.pass_obj
def plugins(registry: Plugins, config: Path | None) -> None:
    """List the installed plugins, what they offer, and why any is left out."""
    from booster_config_file.deployment import disable_plugins
    from booster_config_file.file import ConfigFile

    try:
        file = ConfigFile(config)
        disable_plugins(file, file.config)
    except InvalidSettings as error:
        if config:
            raise
        click.echo(f"The config is not used: {printable(str(error))}", err=True)
    for line in _plugin_lines(registry):
        click.echo(printable(line))


def _plugin_lines(registry: Plugins) -> Iterator[str]:
    offers = {kind: list(registry.offers(kind).values()) for kind in KINDS}
    for offer in offers["command"]:
        registry.command(offer.name)  # a factory's failure is known only once it has run
    for name, state in registry.states.items():
        api = f" (plugin API {PLUGIN_API})" if name == CORE else ""
        yield f"{name} {state.version}{api}"
        for kind in KINDS:
            own = [offer for offer in offers[kind] if offer.plugin == name]
            if own:
                yield f"  {kind.replace('_', ' ')}: {', '.join(offer.name for offer in own)}"
            for offer in own:
                if offer.options:
                    yield f"    {offer.name} options: {', '.join(offer.options.model_fields)}"
        yield from (f"  problem: {problem}" for problem in state.problems)
    yield from (f"{name}: disabled" for name in registry.disabled)
    for name in sorted({*disabled_names()} - {*map(fold_plugin, registry.disabled)}):
        yield f"problem: {DISABLE_VARIABLE} names {name}, which is not installed or is built in"


@click.command()
@click.argument("name", metavar="MODEL")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@some_run_flags(*_MEMORY_FLAGS)
@click.pass_obj
def fit(plugins: Plugins, /, name: str, as_json: bool, **flags: Any) -> None:
    """Say how MODEL fits this machine's memory, and how `serve` would run it."""
    from booster_config_file.deployment import Deployment
    from booster_config_file.logs import log_to_terminal
    from booster_core import Costs
    from booster_core._models.backends import survey_backends
    from booster_core._models.locate import find_model
    from booster_core._models.memory_estimate import MemoryEstimate, read_sizes

    from .fit_report import report
    from .probe import probe
    from .speed_records import SpeedFiles

    if not name:
        raise InvalidSettings("name a GGUF file or a stored model; `booster list` shows those")
    log_to_terminal(silent=False)
    deployment = Deployment(flags | {"model": name}, plugins)
    name, files, settings = find_model(deployment.pod_settings()[0], plugins)
    machine = probe()  # first, since drivers take memory
    if budget_mb := deployment.config.memory_mb:
        machine = replace(machine, free_bytes=min(machine.free_bytes, budget_mb << 20))
    survey = survey_backends(plugins, files, settings, machine.free_bytes)
    estimates = {each.name: each.estimate for each in survey.candidates}
    generic = MemoryEstimate(read_sizes(files, settings), Costs(splits_experts=True), settings)
    file = files.model
    advice = plugins.adviser.for_model(file, plugins.offers("backend"))
    speeds = SpeedFiles(plugins)
    result = report(
        *(file, estimates.get("llamacpp", generic), machine, survey, advice),
        recall=lambda backend: speeds.get(backend.name, files, backend.memory),
    )
    if file.problem:
        result["refusals"] = dict.fromkeys(plugins.offers("backend"), file.problem)
    if as_json:
        click.echo(json.dumps({"model": name, **result}, indent=2))
        return
    lines = [f"{name}: {file.architecture}, {file.quant}, {amount(file.size_bytes)}", ""]
    if serve := result["serve"]:
        verb = "try" if serve["problem"] else "use"
        lines += [f"serve would {verb} {serve['backend']}: {serve['reason']}", *_fit_lines(serve)]
    else:
        lines += ["serve cannot run it.", *(f"{n}: {t}" for n, t in result["refusals"].items())]
        if not result["refusals"] and not advice:
            lines.append(f"No installed backend reads {file.format.upper()} files.")
    if images := result["images"]:
        verb = "try" if images["problem"] else "move to"
        lines += ["", f"For an image it would {verb} {images['backend']}:", *_fit_lines(images)]
    if possible := result["possible"]:
        lines += ["", f"Not with what is installed: {possible['needs']}", *_fit_lines(possible)]
    click.echo("\n".join(map(printable, lines)))


def _fit_lines(plan: dict[str, Any]) -> list[str]:
    """A table of each device's memory under one backend, and the verdict."""
    counts = {"LAYERS": "layers"}
    if plan["expert_layers"] and plan["gpu_layers"]:
        counts["EXPERT LAYERS"] = "expert_layers"
    rows = [
        (
            f"{device['name']} (of main memory)" if device["shares_memory"] else device["name"],
            *(device[column] for column in counts.values()),
            *(amount(device[column]) for column in _COLUMNS),
        )
        for device in plan["devices"]
    ]
    heading = ("DEVICE", *counts, "WEIGHTS", "CACHE", "WORKING", "TOTAL", "FREE")
    verdict = f"It {'fits' if plan['fits'] else 'does not fit'}"
    verdict += f" with a context of {plan['context']} and a cache of {plan['cache_tokens']} tokens"
    if plan["problem"]:
        verdict = f"It cannot run: {plan['problem']}"
    elif plan["pages"]:
        verdict += ", and would run from disk, very slowly; use a smaller model or type"
    lines = [*table([heading, *rows]).splitlines(), f"{verdict}."]
    if plan["fitting_context"]:
        there = " with these layers" if plan["gpu_layers"] else ""
        lines.append(f"The longest context that fits{there} is {plan['fitting_context']}.")
    if plan["context_all_on_gpus"] not in (0, plan["fitting_context"]):
        lines.append(f"With all layers on all GPUs it is {plan['context_all_on_gpus']}.")
    return lines
