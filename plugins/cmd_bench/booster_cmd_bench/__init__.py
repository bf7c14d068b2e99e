"""Commands that measure: `booster bench`, `booster perplexity` and `booster profile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    from ._commands import bench, perplexity, profile

    register("bench", lambda: bench)
    register("perplexity", lambda: perplexity)
    register("profile", lambda: profile)
