"""`booster plugins`."""

import click

from .._plugins.registry import KINDS, Plugins


@click.command()
@click.pass_obj
def plugins(registry: Plugins) -> None:
    """List the installed plugins and what they offer."""
    offers = {kind: list(registry.offers(kind).values()) for kind in KINDS}
    for name, state in registry.states.items():
        click.echo(f"{name} {state.version}")
        for kind in KINDS:
            own = [offer for offer in offers[kind] if offer.plugin == name]
            if own:
                click.echo(f"  {kind.replace('_', ' ')}: {', '.join(offer.name for offer in own)}")
            for offer in own:
                if offer.options:
                    click.echo(f"    {offer.name} options: {', '.join(offer.options.model_fields)}")
        for problem in state.problems:
            click.echo(f"  problem: {problem}")
