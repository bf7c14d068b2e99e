"""Runs Booster on several machines, with Ray Serve."""

from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from ._command import cluster

    register("cluster", lambda: cluster)
