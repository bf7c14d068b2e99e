"""Reads the config file and the flags into the settings that run, and offers `booster serve`.

`schema.py` declares each key with its flag. `document.py` and `file.py` read a file into that
schema, and `deployment.py` lays the flags over it. `pods.py` gives each pod its ModelSettings.
The commands import these modules only when they run, to keep `--help` quick.
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from booster_core import InvalidSettings, Register, hookimpl, run_flags
from booster_core._hooks.registry import Plugins
from booster_core._server.console import show_error

_SHOWN_IF_SET = {
    *("api_key_file", "admin_key_file", "tls_cert", "tls_key"),
    *("allow_hosts", "log_format"),
}


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("serve", lambda: serve)
    register("config", lambda: config)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("run_flags", _deferred("flags:click_options"))
    register("config_from_flags", _deferred("server_start:from_flags"))
    register("config_from_data", _deferred("deployment:from_data"))


def _deferred(name: str) -> Callable[..., object]:
    """This package's MODULE:FUNCTION, which is imported when it is called, as pydantic is slow."""
    return lambda *arguments: resolve_name(f"{__name__}.{name}")(*arguments)


class _ServeCommand(click.Command):
    """With `--log-format json`, it reports as JSON even the flags that it cannot parse."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [word for argument in args for word in argument.split("=", 1)]
        try:
            return super().parse_args(ctx, args)
        except (click.UsageError, InvalidSettings) as error:
            from . import logs

            if not logs.means_json(dict(pairwise(words)).get("--log-format")):
                raise
            logs.make_all_output_json(logs.log_to_terminal(silent=False))
            if isinstance(error, InvalidSettings):
                raise
            show_error(error.format_message())
            ctx.exit(error.exit_code)


@click.command(cls=_ServeCommand)
@run_flags
@click.pass_obj
def serve(plugins: Plugins, /, **flags: Any) -> None:
    """Serve models over the installed frontends' protocols."""
    from .server_start import start_server

    deployment = start_server(flags, plugins)
    deployment.serve(deployment.engine())


@click.group()
def config() -> None:
    """Check a config file."""


@config.command()
@click.argument("file", required=False, type=Path)
@run_flags
@click.pass_obj
def check(plugins: Plugins, /, file: Path | None, **flags: Any) -> None:
    """Validate FILE and print the settings that it and any flags come to."""
    from .deployment import Deployment
    from .document import to_yaml
    from .logs import log_to_terminal

    log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(flags | {"config": file or flags["config"]}, plugins)
    if deployment.file.path is None:
        raise InvalidSettings("there is no config.yaml or config.json here; name a file")
    deployment.keys()
    deployment.tls()
    plugin_options = {
        "frontends": deployment.frontend_options(),
        "wrappers": deployment.wrapper_options(),
        "providers": deployment.provider_options(),
    }
    # A server whose models are all served from elsewhere needs none of its own.
    pods = deployment.startup_pods() if plugin_options["providers"] else deployment.pod_settings()
    effective = {
        **deployment.config.model_dump(include={"id", "host", "port", "debug", "allow_origins"}),
        **deployment.config.model_dump(include={"keep_alive", "memory_mb"}, exclude_none=True),
        **({"disable_plugins": list(plugins.disabled)} if plugins.disabled else {}),
        "log": str(deployment.log) if deployment.log else None,
        "swap": str(deployment.folder),
        **deployment.config.model_dump(mode="json", include=_SHOWN_IF_SET, exclude_defaults=True),
        "limits": deployment.limits.model_dump(),
        **{
            section: {
                name: one.model_dump(mode="json") if one else {} for name, one in named.items()
            }
            for section, named in plugin_options.items()
            if named
        },
        "pods": {
            pod.pod: pod.model_dump(mode="json", exclude_none=True, exclude={"pod", "samplings"})
            for pod in pods
        },
    }
    if pods:
        effective["samplings"] = pods[0].model_dump(mode="json", exclude_none=True)["samplings"]
    click.echo(to_yaml(effective), nl=False)
