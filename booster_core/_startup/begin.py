"""The first step of a command that runs models: read the config, and start the log."""

from typing import Any

from .._config.deployment import Deployment
from .._plugins.registry import Plugins
from .flags import given_flags
from .logs import log_more, log_requests, log_to_terminal


def begin(plugins: Plugins, flags: dict[str, Any], *, serving: bool = False) -> Deployment:
    terminal = log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(given_flags(flags), plugins)
    config = deployment.config
    log_more(terminal, deployment.log, debug=config.debug, as_json=config.log_format == "json")
    if serving:
        log_requests(terminal)
    return deployment
