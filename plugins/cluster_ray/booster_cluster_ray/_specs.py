"""Each pod is a Serve application with one deployment. These are their names and arguments."""

import re
from pathlib import Path
from typing import Any

from booster_core import PodPlan, ServerConfig

VERSION = 1
"""The format of the applications' arguments, which exported files store."""
PREFIX = "booster."
DEPLOYMENT = "pod"


def server_prefix(server_id: str) -> str:
    return f"{PREFIX}{_escape(server_id)}."


def app_name(server_id: str, pod: str) -> str:
    return server_prefix(server_id) + _escape(pod)


def server_arguments(config: ServerConfig) -> dict[str, Any]:
    return {"version": VERSION, "folder": str(Path.cwd()), "config": config.as_data()}


def pod_arguments(config: ServerConfig, pod: PodPlan) -> dict[str, Any]:
    return {"pod": pod.name, "threads": pod.threads, **server_arguments(config)}


def read_config(arguments: dict[str, Any]) -> ServerConfig:
    if arguments.get("version") != VERSION:
        raise ValueError(
            f"these arguments have version {arguments.get('version')}, and this node's Booster "
            f"reads {VERSION}; install one version of Booster on every node"
        )
    return ServerConfig.from_data(arguments["config"])


def _escape(text: str) -> str:
    """Escape a name as `+HEX+` where needed, since Serve uses it in file names."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"+{ord(found[0]):x}+", text)
