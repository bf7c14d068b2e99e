"""Loads the model of `booster chat` or `booster run`, and opens a conversation with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from booster_cmd_setup.first_model import require_a_model
from booster_config_file.banner import show_profile
from booster_config_file.deployment import Deployment
from booster_core import SyncEngine

from .chat_settings import ChatSettings
from .options import ChatOptions
from .terminal import Terminal

_DEFAULTS = {"sequences": 1, "overflow": "expand"}  # for one person's one conversation


@contextmanager
def open_terminal(
    deployment: Deployment, options: ChatOptions, *, store: bool
) -> Iterator[Terminal]:
    """With `store`, the conversation's prefixes may be saved to disk."""
    require_a_model(deployment, "run")
    pod = deployment.pod_settings()[0]
    unset = {key: value for key, value in _DEFAULTS.items() if key not in pod.model_fields_set}
    with SyncEngine(pod.model_copy(update=unset), plugins=deployment.plugins) as engine:
        settings = ChatSettings(engine, pod, options)
        silent = bool(deployment.flags.get("silent"))
        terminal = Terminal(engine, settings, silent=silent, store=store)
        for path in options.images:
            terminal.attach(path)
        yield terminal
        if deployment.flags.get("profile"):
            show_profile(engine.stats())
