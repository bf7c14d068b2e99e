"""Reads the config file and the flags into the settings that run, and offers `booster serve`.

`schema.py` declares each key with its flag. `document.py` and `file.py` read a file into that
schema, and `deployment.py` lays the flags over it. `pods.py` gives each pod its ModelSettings.
"""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .commands import config, serve

    register("serve", lambda: serve)
    register("config", lambda: config)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("run_flags", _run_flags)
    register("config_from_flags", _config_from_flags)
    register("config_from_data", _config_from_data)


def _run_flags(names: tuple[str, ...]) -> object:
    from .flags import click_options

    return click_options(names)


def _config_from_flags(*arguments: Any) -> object:
    from .deployment import for_another_engine

    return for_another_engine(*arguments)


def _config_from_data(*arguments: Any) -> object:
    from .deployment import from_data

    return from_data(*arguments)
