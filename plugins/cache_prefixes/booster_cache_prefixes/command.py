"""`booster cache`: the saved prefixes."""

import click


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
