"""`booster chat`, which is also what bare `booster` does."""

from typing import Any

import click

from .model_options import model_options, model_settings


@click.command()
@model_options
@click.option("--system", metavar="TEXT", help="The system message.")
def chat(system: str | None, **flags: Any) -> None:
    """Chat with a model in the terminal."""
    from .._engine.sync import SyncEngine
    from .terminal import Terminal

    settings = model_settings(flags)
    if "sequences" not in settings.model_fields_set:  # one person needs cache for one conversation
        settings = settings.model_copy(update={"sequences": 1})
    with SyncEngine(settings) as engine:
        Terminal(engine, system).run()
