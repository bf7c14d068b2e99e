"""`booster launch`, which starts a coding agent that is pointed at Booster.

`agents.py` knows each agent's settings. `running_server.py` finds a server, and failing that
`own_server.py` starts one, whose process is `server_main.py`. `foreground.py` runs the agent.
"""

import sys
from typing import Any

import click

from booster_core import Register, hookimpl, run_flags
from booster_core._hooks.registry import Plugins


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("launch", lambda: launch)


class _LaunchCommand(click.Command):
    """Says where the agent's flags go, if one is taken for Booster's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            advice = "The agent's own flags go after --."
            raise click.UsageError(f"{error.format_message()} {advice}", ctx) from None


@click.command(cls=_LaunchCommand)
@click.argument("agent", type=click.Choice(["claude", "codex", "opencode"]))
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1)
@run_flags
@click.pass_obj
def launch(plugins: Plugins, /, agent: str, arguments: tuple[str, ...], **flags: Any) -> None:
    """Start a coding agent that uses Booster.

    It uses the running server, or else one that lasts as long as the agent. None of the agent's
    files is changed. ARGS go to the agent. No config is read unless --config names it.
    """
    from .agents import AGENTS
    from .launcher import launch_agent

    sys.exit(launch_agent(AGENTS[agent], arguments, flags, plugins))
