"""Saves the prefixes that leave the KV cache, in memory and on disk, and erases them."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .command import cache

    register("cache", lambda: cache)
