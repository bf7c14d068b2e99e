"""Runs Booster on several machines, with Ray Serve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from booster_core import hookimpl

if TYPE_CHECKING:
    from booster_core import Register


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from ._command import cluster

    register("cluster", lambda: cluster)
