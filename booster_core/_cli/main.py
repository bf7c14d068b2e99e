"""The entry point: finds commands through the plugins and turns errors into one line."""

import sys

import click

from .._errors import BoosterError
from .._plugins.registry import Plugins


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(ctx.ensure_object(Plugins).offers("command"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        offer = ctx.ensure_object(Plugins).offers("command").get(cmd_name)
        return offer.factory() if offer else None


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="booster-llm", prog_name="booster")
def booster() -> None:
    """Run language models on this machine."""


def main() -> None:
    try:
        booster(prog_name="booster")
    except BoosterError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
