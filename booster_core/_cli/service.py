"""`booster service`."""

import sys
from typing import Any

import click

from .._errors import InvalidSettings
from .._plugins.registry import Plugins
from .._startup.flags import given_flags, run_flags


@click.command()
@click.option("--user", metavar="NAME", help="The account that runs it.  [default: yours]")
@run_flags
@click.pass_obj
def service(plugins: Plugins, /, user: str | None, **flags: Any) -> None:
    """Print a systemd unit that runs `booster serve` with these flags."""
    if sys.platform == "linux":
        from .._service.plan import plan_service
        from .._service.unit import write_unit
        from .._startup.logs import log_to_terminal

        log_to_terminal(silent=False)
        plan = plan_service(given_flags(flags), plugins, user)
        unit = write_unit(plan)
        plan.sandbox.prepare(plan.account)
        click.echo(unit.encode(), nl=False)  # systemd reads UTF-8, whatever the locale
    else:
        raise InvalidSettings("systemd runs only on Linux; start `booster serve` in another way")
