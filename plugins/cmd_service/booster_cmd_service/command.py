"""`booster service`."""

import sys
from typing import Any

import click

from booster_config_file.command_flags import given_flags, run_flags
from booster_core._contracts.errors import InvalidSettings
from booster_core._hooks.registry import Plugins


@click.command()
@click.option("--user", metavar="NAME", help="The account that runs it.  [default: yours]")
@run_flags
@click.pass_obj
def service(plugins: Plugins, /, user: str | None, **flags: Any) -> None:
    """Print a systemd unit that runs `booster serve` with these flags."""
    if sys.platform == "linux":
        from booster_core._server.logs import log_to_terminal

        from .plan import plan_service
        from .unit import write_unit

        log_to_terminal(silent=False)
        plan = plan_service(given_flags(flags), plugins, user)
        unit = write_unit(plan)
        plan.sandbox.prepare(plan.account)
        click.echo(unit.encode(), nl=False)  # systemd reads UTF-8, whatever the locale
    else:
        raise InvalidSettings("systemd runs only on Linux; start `booster serve` in another way")
