"""The commands that pull, list and remove models, and the Library that does so for a server."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .commands import list_models, ps, pull, remove, show, stop

    register("pull", lambda: pull)
    register("list", lambda: list_models)
    register("show", lambda: show)
    register("rm", lambda: remove)
    register("ps", lambda: ps)
    register("stop", lambda: stop)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("library", _library)


def _library(*arguments: Any) -> object:
    from .library import LocalLibrary

    return LocalLibrary(*arguments)
