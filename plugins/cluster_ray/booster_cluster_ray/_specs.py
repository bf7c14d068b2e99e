"""Each pod is a Serve application with one deployment. These are their names and arguments.

`as_yaml` exports them as the file that `serve deploy` and KubeRay's `serveConfigV2` take.
"""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from booster_core import InvalidSettings, PodPlan, ServerConfig

VERSION = 1
"""The format of the applications' arguments, which exported files store."""
PREFIX = "booster."
DEPLOYMENT = "pod"
_KEY_VARIABLES = ("BOOSTER_API_KEY", "BOOSTER_ADMIN_KEY")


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


class _Dumper(yaml.SafeDumper):
    """A dumper for people to read: it writes no anchors, and multi-line text as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(config: ServerConfig) -> str:
    for variable in _KEY_VARIABLES:
        if os.environ.get(variable):
            raise InvalidSettings(
                f"{variable} would not reach the cluster, which could then be open; unset it here, "
                "and set it on the head node or use --api-key-file"
            )
    applications = []
    for pod in config.pods():
        if not pod.threads:
            raise InvalidSettings(
                f"the pod {pod.name} needs `threads`, or --threads, as the nodes are not known here"
            )
        name = app_name(config.id, pod.name)
        applications.append(_entry(name, "pod", pod_arguments(config, pod)))
    # Escaped pod names have their plus signs in pairs, so no pod can have this name.
    name = f"{server_prefix(config.id)}ingress+"
    applications.append(_entry(name, "ingress", server_arguments(config)))
    return yaml.dump({"applications": applications}, None, _Dumper, sort_keys=False)


def _entry(name: str, builder: str, arguments: dict[str, Any]) -> dict[str, Any]:
    # With no route, nobody can get around the API keys through Serve's own proxy.
    path = f"booster_cluster_ray.apps:{builder}"
    return {"name": name, "route_prefix": None, "import_path": path, "args": arguments}
