"""Reads the config file and the flags into the settings that run, and offers `booster serve`.

`schema.py` declares each key with its flag. `document.py` and `file.py` read a file into that
schema, and `deployment.py` lays the flags over it. `pods.py` gives each pod its ModelSettings.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .commands import config, serve

    register("serve", lambda: serve)
    register("config", lambda: config)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("run_flags", _deferred("flags:click_options"))
    register("config_from_flags", _deferred("deployment:for_another_engine"))
    register("config_from_data", _deferred("deployment:from_data"))


def _deferred(name: str) -> Callable[..., object]:
    """This package's MODULE:FUNCTION, which is imported when it is called, as pydantic is slow."""
    return lambda *arguments: resolve_name(f"{__name__}.{name}")(*arguments)
