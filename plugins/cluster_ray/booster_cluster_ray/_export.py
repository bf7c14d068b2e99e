"""Exports a config as the YAML file that `serve deploy` and KubeRay's `serveConfigV2` take."""

import os
from typing import Any

import yaml

from booster_core import InvalidSettings, ServerConfig

from ._specs import app_name, pod_arguments, server_arguments, server_prefix

_KEY_VARIABLES = ("BOOSTER_API_KEY", "BOOSTER_ADMIN_KEY")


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
        applications.append(
            _entry(app_name(config.id, pod.name), "pod", pod_arguments(config, pod))
        )
    # Escaped pod names have their plus signs in pairs, so no pod can have this name.
    name = f"{server_prefix(config.id)}ingress+"
    applications.append(_entry(name, "ingress", server_arguments(config)))
    return yaml.dump({"applications": applications}, None, _Dumper, sort_keys=False)


def _entry(name: str, builder: str, arguments: dict[str, Any]) -> dict[str, Any]:
    # With no route, nobody can get around the API keys through Serve's own proxy.
    path = f"booster_cluster_ray.apps:{builder}"
    return {"name": name, "route_prefix": None, "import_path": path, "args": arguments}
