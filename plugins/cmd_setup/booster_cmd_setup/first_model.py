"""Ends a command that needs a model while there is none, with some to choose from."""

import click

from booster_config_file.deployment import Deployment
from booster_core._models.store import Store
from booster_core._system.terminal import printable


def require_a_model(deployment: Deployment, command: str) -> None:
    """Each suggestion is a `booster COMMAND`. The error is click's, as it has several lines."""
    if deployment.flags.get("model") or deployment.config.models:
        return
    store = Store(plugins=deployment.plugins)
    if store.list():
        return
    heading, *suggestions = deployment.plugins.adviser.suggest_models(command)
    lines = [
        f"no model is stored yet. {heading}",
        *suggestions,
        "Or name a GGUF file with --model. For other sources, see: booster pull --help",
        *(printable(f"Warning: {problem}") for problem in store.problems()),
    ]
    raise click.ClickException("\n".join(lines))
