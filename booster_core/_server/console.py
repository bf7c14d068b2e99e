"""Prints what a command says outside its log: a server's banner, or the error that ends it."""

import logging
from collections.abc import Sequence

import click

from .._system.terminal import printable

CONSOLE_LOG = logging.getLogger("booster_core.console")
"""It has a handler only if the log is JSON, in which case plain text would spoil the output."""


def show(lines: Sequence[str], *, err: bool = False, **fields: object) -> None:
    """Print the lines. In a JSON log they become one record, which also has the `fields`."""
    if CONSOLE_LOG.handlers:
        CONSOLE_LOG.info("%s", "\n".join(lines), extra={"fields": fields})
    else:
        click.echo("\n".join(map(printable, lines)), err=err)


def show_error(message: str) -> None:
    if CONSOLE_LOG.handlers:
        CONSOLE_LOG.error("%s", message)
    else:
        click.echo(f"Error: {printable(message)}", err=True)
