"""`booster ps` and `booster stop`, which ask a running server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from booster_config_file.command_flags import Command, given_flags
from booster_core._hooks.registry import Plugins


def _server_flags(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        click.option("--host", metavar="HOST", help="[default: the config's, else 127.0.0.1]"),
        click.option("--port", metavar="N", help="[default: the config's, else 8080]"),
        click.option("--config", metavar="FILE", type=Path, help="The server's config file."),
        click.option(
            "--api-key", metavar="KEY", help="[default: BOOSTER_API_KEY, or the config's]"
        ),
        click.option("--api-key-file", metavar="FILE", type=Path, help="Its first key is sent."),
        click.option("--tls-cert", metavar="FILE", type=Path, help="The server's certificate."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_server_flags
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def ps(plugins: Plugins, /, as_json: bool, **flags: Any) -> None:
    """List the models that a running server has loaded."""
    import json

    from booster_core._system.terminal import amount, table

    models = _call(plugins, flags, "GET", "/loaded")["models"]
    if as_json:
        click.echo(json.dumps(models, indent=2))
    elif models:
        rows = [
            (
                model["name"],
                f"{model['backend']} on {model['device']}",
                model["context"],
                amount(model["memory_bytes"]),
                _until(model["expires"]),
            )
            for model in models
        ]
        click.echo(table([("NAME", "RUNS WITH", "CONTEXT", "MEMORY", "UNLOADS"), *rows]))
    else:
        click.echo("No model is loaded.", err=True)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_server_flags
@click.pass_obj
def stop(plugins: Plugins, /, names: tuple[str, ...], **flags: Any) -> None:
    """Unload models from a running server, once they have answered."""
    from booster_core._system.terminal import printable

    for name in names:
        answer = _call(plugins, flags, "POST", "/unload", {"model": name})
        state = "is answering, and unloads after that" if answer["loaded"] else "is unloaded"
        click.echo(printable(f"{answer['name']} {state}"))


def _until(expires: float | None) -> str:
    import time

    if expires is None:
        return "never"
    left_s = max(expires - time.time(), 0)
    return f"in {left_s:.0f} s" if left_s < 120 else f"in {left_s / 60:.0f} min"


def _call(
    plugins: Plugins, flags: dict[str, Any], method: str, path: str, body: object = None
) -> Any:
    from booster_config_file.deployment import Deployment

    from .client import ask_server

    return ask_server(Deployment(given_flags(flags), plugins).config, flags, method, path, body)
