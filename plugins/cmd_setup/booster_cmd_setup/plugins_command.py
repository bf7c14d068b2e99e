"""`booster plugins`."""

from collections.abc import Iterator
from pathlib import Path

import click

from booster_core import PLUGIN_API, InvalidSettings
from booster_core._hooks.loading import CORE, DISABLE_VARIABLE, disabled_names, fold_plugin
from booster_core._hooks.registry import KINDS, Plugins
from booster_core._system.terminal import printable


@click.command()
@click.option("--config", type=Path, metavar="FILE", help="For its `disable_plugins`.")
@click.pass_obj
def plugins(registry: Plugins, config: Path | None) -> None:
    """List the installed plugins, what they offer, and why any is left out."""
    from booster_config_file.access import disable_plugins
    from booster_config_file.file import ConfigFile

    try:
        file = ConfigFile(config)
        disable_plugins(file, file.config)
    except InvalidSettings as error:
        if config:
            raise
        click.echo(f"The config is not used: {printable(str(error))}", err=True)
    for line in _lines(registry):
        click.echo(printable(line))


def _lines(registry: Plugins) -> Iterator[str]:
    offers = {kind: list(registry.offers(kind).values()) for kind in KINDS}
    for offer in offers["command"]:
        registry.command(offer.name)  # a factory's failure is known only once it has run
    for name, state in registry.states.items():
        api = f" (plugin API {PLUGIN_API})" if name == CORE else ""
        yield f"{name} {state.version}{api}"
        for kind in KINDS:
            own = [offer for offer in offers[kind] if offer.plugin == name]
            if own:
                yield f"  {kind.replace('_', ' ')}: {', '.join(offer.name for offer in own)}"
            for offer in own:
                if offer.options:
                    yield f"    {offer.name} options: {', '.join(offer.options.model_fields)}"
        yield from (f"  problem: {problem}" for problem in state.problems)
    yield from (f"{name}: disabled" for name in registry.disabled)
    for name in sorted({*disabled_names()} - {*map(fold_plugin, registry.disabled)}):
        yield f"problem: {DISABLE_VARIABLE} names {name}, which is not installed or is built in"
