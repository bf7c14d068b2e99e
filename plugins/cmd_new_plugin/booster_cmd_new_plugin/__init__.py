"""`booster new-plugin`, which writes a working plugin to start from."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .command import new_plugin

    register("new-plugin", lambda: new_plugin)
