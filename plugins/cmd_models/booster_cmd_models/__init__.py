"""The commands that pull, list, quantize and remove models, and the Library of a server.

Their imports are deferred, to keep `--help` quick.
"""

import json
import time
from pathlib import Path
from typing import Any

import click

from booster_core import Register, hookimpl
from booster_core._hooks.registry import Plugins
from booster_core._server.commands import some_run_flags
from booster_core._system.terminal import amount, printable, table

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_server_flags = some_run_flags("config", "host", "port", "api_keys", "api_key_file", "tls_cert")


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("pull", lambda: pull_model)
    register("list", lambda: list_models)
    register("show", lambda: show)
    register("rm", lambda: remove)
    register("quantize", lambda: quantize_model)
    register("ps", lambda: ps)
    register("stop", lambda: stop)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("library", _library)


def _library(*arguments: Any) -> object:
    from .library import LocalLibrary

    return LocalLibrary(*arguments)


@click.command("pull")
@click.argument("reference")
@click.option("--name", metavar="NAME", help="Store it under this name.")
@click.option(
    "--in-place",
    is_flag=True,
    help="Only give a name to a local file, or to a folder that a plugin reads. Nothing is copied.",
)
@click.pass_obj
def pull_model(plugins: Plugins, reference: str, name: str | None, in_place: bool) -> None:
    """Download or import a model.

    \b
    REFERENCE is one of:
      OWNER/REPO[:QUANT]  a Hugging Face repository of GGUF or safetensors files
      URL                 its page, or the page or link of one of its files
      PATH[:QUANT]        a local folder, or a GGUF file to copy
      NAME[:TAG]          a model of a plugin's catalog, such as Ollama's library
    """
    from .display import pull_in_terminal
    from .in_place import add_in_place
    from .store import WritableStore

    if in_place:
        model = add_in_place(reference, WritableStore(plugins=plugins), name)
        click.echo(printable(f"Listed {model.name}, which stays in {model.path}"))
    else:
        pull_in_terminal(plugins, reference, name=name)


@click.command("list")
@_json_option
@click.pass_obj
def list_models(plugins: Plugins, as_json: bool) -> None:
    """List the stored models, and those of other programs that run in place."""
    from .display import print_list

    print_list(plugins, as_json)


@click.command()
@click.argument("model")
@click.option("--template", is_flag=True, help="Print only its chat template.")
@_json_option
@click.pass_obj
def show(plugins: Plugins, model: str, template: bool, as_json: bool) -> None:
    """Describe a stored model, a GGUF file, or a folder that a plugin reads."""
    from .display import print_model

    print_model(plugins, model, template, as_json)


@click.command("rm")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.pass_obj
def remove(plugins: Plugins, names: tuple[str, ...]) -> None:
    """Remove stored models with their saved prefixes, or unfinished pulls."""
    from booster_cache_prefixes.upkeep import erase_model

    from .store import WritableStore

    store = WritableStore(plugins=plugins)
    for name in names:
        locations = {model.name: model.location for model in store.own()}
        removed = store.remove(name)
        erase_model(removed)
        kept = f"; its files stay in {locations[removed]}" if locations.get(removed) else ""
        click.echo(printable(f"Removed {removed}{kept}"))


@click.command("quantize")
@click.argument("file")
@click.argument("quant", metavar="TYPE")
@click.option("-o", "--output", metavar="PATH", type=Path, help="The new file, or its folder.")
@click.pass_obj
def quantize_model(plugins: Plugins, file: str, quant: str, output: Path | None) -> None:
    """Write a smaller copy of a GGUF file.

    FILE has F16, BF16 or F32 weights, and may also be a stored model's name. TYPE is such as
    Q4_K_M or Q8_0. The copy goes beside FILE, with the type in its name. No file is replaced.
    """
    from .progress import progress_display
    from .quantize import quantize_to_file

    with progress_display() as progress:
        target = quantize_to_file(file, quant.upper(), output, plugins, progress)
    click.echo(printable(f"Wrote {target} ({amount(target.stat().st_size)})"))


@click.command()
@_server_flags
@_json_option
def ps(as_json: bool, **flags: Any) -> None:
    """List the models that a running server has loaded.

    The server is found from its own config and flags. The first API key is sent.
    """
    from .client import ask_server

    models = ask_server(flags, "GET", "/loaded", expects="models")["models"]
    if as_json:
        click.echo(json.dumps(models, indent=2))
    elif models:
        heading = ("NAME", "RUNS WITH", "CONTEXT", "MEMORY", "UNLOADS")
        click.echo(table([heading, *map(_row, models)]))
    else:
        click.echo("No model is loaded.", err=True)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_server_flags
def stop(names: tuple[str, ...], **flags: Any) -> None:
    """Unload models from a running server, once they have answered."""
    from .client import ask_server

    for name in names:
        answer = ask_server(flags, "POST", "/unload", {"model": name}, expects="loaded")
        state = "is answering, and unloads after that" if answer["loaded"] else "is unloaded"
        click.echo(printable(f"{answer['name']} {state}"))


def _row(model: dict[str, Any]) -> tuple[object, ...]:
    unloads = "never"
    if model["expires"] is not None:
        left_s = max(model["expires"] - time.time(), 0)
        unloads = f"in {left_s:.0f} s" if left_s < 120 else f"in {left_s / 60:.0f} min"
    runs_with = f"{model['backend']} on {model['device']}"
    return model["name"], runs_with, model["context"], amount(model["memory_bytes"]), unloads
