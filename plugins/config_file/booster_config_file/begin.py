"""The first step of a command that runs models: read the config, and start the log."""

from typing import Any

from booster_core._hooks.registry import Plugins
from booster_core._server.logs import log_more, log_requests, log_to_terminal

from .command_flags import given_flags
from .deployment import Deployment


def begin(plugins: Plugins, flags: dict[str, Any], *, serving: bool = False) -> Deployment:
    terminal = log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(given_flags(flags), plugins)
    config = deployment.config
    log_more(terminal, deployment.log, debug=config.debug, as_json=config.log_format == "json")
    if serving:
        log_requests(terminal)
    return deployment
