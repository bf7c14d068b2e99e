"""The commands that install plugins, check them, and say how a model fits this machine."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .commands import doctor, fit, install, plugins

    register("install", lambda: install)
    register("doctor", lambda: doctor)
    register("fit", lambda: fit)
    register("plugins", lambda: plugins)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("install_adviser", _install_adviser)


def _install_adviser() -> object:
    from .adviser import Adviser

    return Adviser()
