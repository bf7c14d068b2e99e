"""What comes with the core. It registers through the same hooks as any plugin."""

from typing import Any

from .._plugins.hookspecs import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .._cli import models

    register("pull", lambda: models.pull)
    register("list", lambda: models.list_models)
    register("show", lambda: models.show)
    register("rm", lambda: models.remove)
