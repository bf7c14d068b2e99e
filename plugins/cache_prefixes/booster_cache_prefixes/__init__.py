"""Saves the prefixes that leave the KV cache, in memory and on disk, and erases them."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .command import cache

    register("cache", lambda: cache)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("prefix_store", _prefix_store)
    register("prefix_upkeep", _prefix_upkeep)


def _prefix_store(*arguments: Any) -> object:
    from .opening import prepare_store

    return prepare_store(*arguments)


def _prefix_upkeep(*arguments: Any) -> object:
    from .upkeep import Upkeep

    return Upkeep(*arguments)
