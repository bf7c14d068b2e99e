"""What a running command tells its user: the log, on the terminal and in a file, and a profile."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import click

from .._contracts.engine import ModelStats
from .._errors import InvalidSettings
from .._models.display import printable


class _OneLine(logging.Formatter):
    """Users' text can neither forge a line of the log nor drive the terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_terminal(*, silent: bool) -> logging.Handler:
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.ERROR if silent else logging.WARNING)
    terminal.setFormatter(_OneLine("%(levelname)s: %(message)s"))
    logging.getLogger().addHandler(terminal)
    return terminal


def log_more(terminal: logging.Handler, path: Path | None, *, debug: bool) -> None:
    """Apply what the config says, once it is known."""
    if debug:
        terminal.setLevel(logging.DEBUG)
    if debug or path:
        logging.getLogger().setLevel(logging.INFO)
        logging.getLogger("booster_core").setLevel(logging.DEBUG if debug else logging.INFO)
    if path:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600))
            file = logging.FileHandler(path, encoding="utf-8")
        except OSError as error:
            raise InvalidSettings(
                f"the log {path} cannot be written: {error.strerror}; name another with --log"
            ) from None
        file.setFormatter(_OneLine("%(asctime)s %(levelname)s: %(message)s"))
        logging.getLogger().addHandler(file)


def show_profile(pods: Iterable[ModelStats]) -> None:
    for pod in pods:
        click.echo(
            f"{printable(pod.pod)}: {pod.computed_tokens} tokens computed and {pod.output_tokens} "
            f"written in {pod.steps} steps; {pod.forward_s:.3f} s in the forward pass, "
            f"{pod.busy_s - pod.forward_s:.3f} s in sampling and scheduling",
            err=True,
        )
