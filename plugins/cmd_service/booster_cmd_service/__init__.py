"""`booster service`, which prints a systemd unit for this install."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .command import service

    register("service", lambda: service)
