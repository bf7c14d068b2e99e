"""`booster service`, which prints a systemd unit for this install."""

import sys
from typing import Any

import click

from booster_core import InvalidSettings, Register, hookimpl, run_flags
from booster_core._hooks.registry import Plugins


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("service", lambda: print_unit)


@click.command("service")
@click.option("--user", metavar="NAME", help="The account that runs it.  [default: yours]")
@run_flags
@click.pass_obj
def print_unit(plugins: Plugins, /, user: str | None, **flags: Any) -> None:
    """Print a systemd unit that runs `booster serve` with these flags."""
    if sys.platform == "linux":
        from booster_config_file.deployment import Deployment
        from booster_config_file.logs import log_to_terminal

        from .service import Service
        from .unit import write_unit

        log_to_terminal(silent=False)
        wanted = Service(Deployment(flags, plugins), user)
        unit = write_unit(wanted)
        wanted.sandbox.prepare(wanted.account)
        click.echo(unit.encode(), nl=False)  # systemd reads UTF-8, whatever the locale
    else:
        raise InvalidSettings("systemd runs only on Linux; start `booster serve` in another way")
