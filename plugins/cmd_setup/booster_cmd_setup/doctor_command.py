"""`booster doctor`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from booster_core._hooks.registry import Plugins

if TYPE_CHECKING:
    from .diagnosis import Diagnosis
    from .machine import Machine


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.pass_obj
def doctor(registry: Plugins, as_json: bool) -> None:
    """Show the hardware, whether each plugin works, and how to mend it.

    The exit status is 1 if something is broken, or nothing could be served.
    """
    from booster_core._system.terminal import printable

    from .diagnosis import diagnose

    found = diagnose(registry)
    if as_json:
        click.echo(json.dumps(asdict(found), indent=2, default=sorted))
    else:
        click.echo("\n".join(map(printable, _lines(found))))
    if found.problems or any(plugin.state == "broken" for plugin in found.plugins):
        raise SystemExit(1)


def _lines(found: Diagnosis) -> Iterator[str]:
    from .plan import describe

    tools = found.toolchain
    compilers = tools.compiler, tools.cuda_compiler, tools.hip_compiler, tools.shader_compiler
    rows = [*_hardware(found.machine), ("Python", found.python)]
    for label, text in (*rows, ("Compilers", ", ".join(filter(None, compilers)) or "none")):
        yield f"{label:<10} {text}"
    yield ""
    width = max((len(plugin.name) for plugin in found.plugins), default=0)
    for plugin in found.plugins:
        words = [] if plugin.state == "missing" else [plugin.why]
        words += [f"fix: {plugin.fix}"] if plugin.fix else []
        yield f"{plugin.name:<{width}}  {plugin.state:<9}  {'; '.join(words)}"
    if found.llamacpp_plan:
        yield from ("", "`booster install llamacpp` would install", *describe(found.llamacpp_plan))
    for problem in found.problems:
        yield from ("", f"Problem: {problem}")


def _hardware(machine: Machine) -> Iterator[tuple[str, str]]:
    emulated = f", with an emulated {machine.emulated_python} Python" * bool(
        machine.emulated_python
    )
    yield "System", f"{machine.os}{' under WSL' * machine.wsl} on {machine.architecture}{emulated}"
    features = " ".join(sorted(machine.cpu_features))
    yield "CPU", ", ".join(filter(None, [machine.cpu_name, f"{machine.cores} cores", features]))
    limit = ", limited by a container" * machine.memory_limited
    yield "Memory", _memory(machine.memory_bytes, machine.free_bytes) + limit
    for gpu in machine.gpus:
        memory = _memory(gpu.memory_bytes, gpu.free_bytes) + " (shared)" * gpu.shares_memory
        driver = f"driver {gpu.driver}" if gpu.driver else "no usable driver"
        yield "GPU", f"{gpu.name}, {memory}, {driver}"
    if not machine.gpus:
        yield "GPU", "none"


def _memory(total: int | None, free: int | None) -> str:
    if total is None:
        return "unknown memory"
    return f"{total / 2**30:.1f} GiB" + ("" if free is None else f", {free / 2**30:.1f} free")
