"""Reads the flags of `booster launch`, in the launcher and in the server that it starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from booster_config_file.deployment import Deployment
from booster_config_file.file import ConfigFile
from booster_config_file.flags import FILE_FLAGS
from booster_core._hooks.registry import Plugins


def read_deployment(flags: Mapping[str, Any], plugins: Plugins) -> Deployment:
    """Unlike other commands, this reads no config from the working folder.

    An agent starts in some project's folder. A `config.yaml` there is that project's, and its
    `host` must not decide where the user's code and key are sent.
    """
    flags = {
        key: Path(value) if value and key in FILE_FLAGS else value for key, value in flags.items()
    }
    if flags.get("config"):
        return Deployment(flags, plugins)
    no_file = ConfigFile(Path("config.yaml"), text="id: default")
    no_file.path = None  # so that errors name no file
    return Deployment(flags, plugins, no_file)
