"""`booster ps` and `booster stop`, which ask a running server."""

import json
import time
from typing import Any

import click

from booster_core._server.commands import some_run_flags
from booster_core._system.terminal import amount, printable, table

_server_flags = some_run_flags("config", "host", "port", "api_keys", "api_key_file", "tls_cert")


@click.command()
@_server_flags
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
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
