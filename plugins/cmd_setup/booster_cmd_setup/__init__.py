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
    register("backend_timer", _backend_timer)
    register("backend_measurer", _backend_measurer)


def _install_adviser() -> object:
    from .adviser import Adviser

    return Adviser()


def _backend_timer(backend: Any) -> object:
    from .backend_timer import time_backend

    return time_backend(backend)


def _backend_measurer(plugins: Any, pods: Any) -> object:
    from .measurer import Measurer

    return Measurer(plugins, pods)
