"""The entry point: finds commands through the plugins and turns errors into one line."""

import io
import sys

import click

from .._contracts.errors import BoosterError
from .._hooks.registry import Plugins
from .console import show_error


class _Root(click.Group):
    """The `booster` command, whose subcommands all come from plugins."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")):
            args = ["chat", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(ctx.ensure_object(Plugins).offers("command"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return ctx.ensure_object(Plugins).command(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError as error:
            gaps = ctx.ensure_object(Plugins).gaps()
            raise click.UsageError("\n".join([error.format_message(), *gaps]), ctx) from None


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="booster-llm", prog_name="booster")
def booster() -> None:
    """Run language models on this machine. With no command, chat in the terminal.

    `booster --prompt TEXT` answers once and `booster --server` serves. For all flags, see
    `booster chat --help`.
    """


def main() -> None:
    if sys.platform == "win32":
        # Redirected output would get a code page that cannot write most answers.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        # On Windows, click would otherwise expand `*` and `%NAME%`, in prompts too.
        booster(prog_name="booster", windows_expand_args=False)
    except BoosterError as error:
        show_error(str(error))
        sys.exit(1)
