"""`booster doctor`."""

import json
from dataclasses import asdict

import click

from booster_core._hooks.registry import Plugins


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
