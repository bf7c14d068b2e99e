"""The core's own plugin, which registers `booster serve` as any plugin registers a command."""

from collections.abc import Callable
from typing import Any

import click

from booster_config_file.command import config
from booster_config_file.command_flags import run_flags as run_flags

from .._hooks.hookspecs import Register, hookimpl
from .._hooks.registry import Plugins


@hookimpl
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    register("serve", lambda: serve)
    register("config", lambda: config)


@click.command()
@run_flags
@click.pass_obj
def serve(plugins: Plugins, /, **flags: Any) -> None:
    """Serve models over the installed frontends' protocols."""
    serve_with_flags(plugins, flags)


def serve_with_flags(plugins: Plugins, flags: dict[str, Any]) -> None:
    from booster_config_file.begin import begin

    from .serving import run_server

    deployment = begin(plugins, flags, serving=True)
    run_server(deployment, plugins, deployment.engine())
