"""`booster config check`."""

from pathlib import Path
from typing import Any

import click

from booster_core._contracts.errors import InvalidSettings
from booster_core._hooks.registry import Plugins

from .command_flags import given_flags, run_flags

_ACCESS = {"api_key_file", "admin_key_file", "tls_cert", "tls_key", "allow_hosts", "log_format"}


@click.group()
def config() -> None:
    """Check a config file."""


@config.command()
@click.argument("file", required=False, type=Path)
@run_flags
@click.pass_obj
def check(plugins: Plugins, /, file: Path | None, **flags: Any) -> None:
    """Validate FILE and print the settings that it and any flags come to."""
    import yaml

    from booster_core._server.logs import log_to_terminal

    from .deployment import Deployment

    log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(given_flags(flags | {"config": file or flags["config"]}), plugins)
    if deployment.file.path is None:
        raise InvalidSettings("there is no config.yaml or config.json here; name a file")
    deployment.keys()
    deployment.tls()
    pods, frontends = deployment.pods(), deployment.frontend_options()
    effective = {
        **deployment.config.model_dump(include={"id", "host", "port", "debug", "allow_origins"}),
        **deployment.config.model_dump(include={"keep_alive", "memory_mb"}, exclude_none=True),
        **({"disable_plugins": list(plugins.disabled)} if plugins.disabled else {}),
        "log": deployment.log and str(deployment.log),
        "swap": str(deployment.folder),
        **deployment.config.model_dump(mode="json", include=_ACCESS, exclude_defaults=True),
        "limits": deployment.limits.model_dump(),
        "frontends": {
            name: o.model_dump(mode="json") if o else {} for name, o in frontends.items()
        },
        "pods": {
            pod.pod: pod.model_dump(mode="json", exclude_none=True, exclude={"pod", "samplings"})
            for pod in pods
        },
        "samplings": pods[0].model_dump(mode="json", exclude_none=True)["samplings"],
    }

    class Dumper(yaml.SafeDumper):
        def represent_scalar(
            self, tag: str, value: Any, style: str | None = None
        ) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, '"' if "\n" in value else style)

    click.echo(yaml.dump(effective, None, Dumper, sort_keys=False, allow_unicode=True), nl=False)
