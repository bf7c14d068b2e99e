"""Saves the prefixes that leave the KV cache, in memory and on disk, and erases them."""

from typing import Any

import click

from booster_core import Register, hookimpl


@click.group()
def cache() -> None:
    """Manage the prompts and answers that are saved to make later requests faster."""


@cache.command()
def clear() -> None:
    """Erase all saved prefixes, in every swap folder too. Servers may go on running."""
    from booster_core._contracts.prefix_store import EVERYTHING
    from booster_core._system.terminal import printable

    from .upkeep import erase, known_roots

    roots = known_roots()
    size_bytes = erase(roots, {EVERYTHING})
    where = f" from {', '.join(map(str, roots))}" if roots else ""
    click.echo(printable(f"Erased {size_bytes / 2**20:.1f} MiB of saved prefixes{where}."))


@hookimpl
def register_commands(register: Register[Any]) -> None:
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
