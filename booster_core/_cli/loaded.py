"""`booster ps` and `booster stop`, which ask a running server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .._errors import BoosterError, Unavailable
from .._plugins.registry import Plugins
from .flags import Command, given_flags


def _server_flags(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        click.option("--host", metavar="HOST", help="[default: the config's, else 127.0.0.1]"),
        click.option("--port", metavar="N", help="[default: the config's, else 8080]"),
        click.option("--config", metavar="FILE", type=Path, help="The server's config file."),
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

    from .._models.display import amount, table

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
    from .._models.display import printable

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
    import httpx2

    from .._config.deployment import Deployment

    config = Deployment(given_flags(flags), plugins).config
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.host, config.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{config.port}"
    try:
        response = httpx2.request(method, url + path, json=body, timeout=60, trust_env=False)
        answer = response.json()
        if not response.is_success:
            raise BoosterError(str(answer["error"]))
        if ("models" if body is None else "loaded") not in answer:
            raise LookupError
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
        raise Unavailable(
            f"no Booster server answers at {url}; start one with `booster serve`, or give its "
            "--host and --port"
        ) from None
    return answer
