"""Reads a server's config and starts its log, so that a JSON log is JSON from its first line."""

import logging
import logging.handlers
import sys
from collections.abc import Mapping
from typing import Any

from booster_core._hooks.registry import Plugins

from . import logs
from .deployment import Deployment, start
from .file import ConfigFile


def start_server(flags: Mapping[str, Any], plugins: Plugins) -> Deployment:
    """The first step of a command that serves."""
    # The config may name the log's format, so the warnings about it are held until it is read.
    held = logging.handlers.BufferingHandler(capacity=sys.maxsize)
    logging.getLogger().addHandler(held)
    log_format = flags.get("log_format")
    try:
        file = ConfigFile(flags.get("config"))
        log_format = log_format or file.config.log_format
    finally:
        logging.getLogger().removeHandler(held)
        terminal = logs.log_to_terminal(silent=bool(flags["silent"]))
        if logs.means_json(log_format):
            logs.make_all_output_json(terminal)
        for record in held.buffer:
            logging.getLogger().handle(record)
    deployment = Deployment(flags, plugins, file)
    deployment.configure_log(terminal)
    logs.log_requests(terminal)
    return deployment


def from_flags(flags: Mapping[str, Any], plugins: Plugins, serving: bool) -> Deployment:
    """`ServerConfig.from_flags`."""
    return start_server(flags, plugins) if serving else start(flags, plugins)
