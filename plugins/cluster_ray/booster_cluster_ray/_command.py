"""Defines `booster cluster`. Ray takes a second to import, so a command imports it as it runs."""

import json
from contextlib import ExitStack
from typing import Any

import click

from booster_core import InvalidSettings, ServerConfig, run_flags

_address = click.option("--address", metavar="RAY", help="A running Ray, as HOST:PORT or `auto`.")
_replicas = click.option(
    "--replicas", metavar="N[-M]", help="Of each pod; a range scales with the load.  [default: 1]"
)


@click.group(invoke_without_command=True)
@_address
@_replicas
@click.option("--attach", is_flag=True, help="Be one more ingress for pods that are deployed.")
@click.option(
    "--wait-for-nodes",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="Give Ray's autoscaler this long to add the nodes that the pods need.",
)
@run_flags
@click.pass_context
def cluster(
    context: click.Context, /, address: str | None, attach: bool, wait_for_nodes: int, **flags: Any
) -> None:
    """Serve a config's pods on Ray Serve. With no --address, it starts a Ray on this machine."""
    if command := context.invoked_subcommand:
        if address or attach or wait_for_nodes or any(flags.values()):
            raise InvalidSettings(f"write the flags after `{command}`")
        return
    from ._connection import join_ray, start_local_ray

    _refuse_unloading_flags(flags)
    config = ServerConfig.from_flags(flags)
    config.pods()  # refuse a faulty config before Ray starts
    with ExitStack() as stack:
        stack.enter_context(join_ray(address or "auto") if address or attach else start_local_ray())
        # Ray reads its environment as it is imported, so these imports must come after it starts.
        from ._deploying import await_deployed, deploy
        from ._engine import ClusterEngine

        if attach:
            config.serve(ClusterEngine(config, lambda: await_deployed(config, wait_for_nodes)))
        else:
            on_exit = stack if address else None  # a local Ray takes its pods with it
            config.serve(ClusterEngine(config, lambda: deploy(config, wait_for_nodes, on_exit)))


@cluster.command()
@_replicas
@run_flags
def export(**flags: Any) -> None:
    """Print the config as applications for `serve deploy` and KubeRay."""
    from ._specs import as_yaml

    _refuse_unloading_flags(flags)
    if flags["api_keys"] or flags["admin_keys"]:
        raise InvalidSettings("a key would stand in the export; use --api-key-file instead")
    click.echo(as_yaml(ServerConfig.from_flags(flags, serving=False)), nl=False)


@cluster.command()
@_address
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(address: str | None, as_json: bool) -> None:
    """Show each pod's replicas and their load."""
    from ._status import as_text, gather

    pods = gather(address or "auto")
    click.echo(json.dumps(pods, indent=2) if as_json else as_text(pods))


def _refuse_unloading_flags(flags: dict[str, Any]) -> None:
    for name in ("keep_alive", "memory_mb"):
        if flags[name] is not None:
            flag = "--" + name.replace("_", "-")
            raise InvalidSettings(f"{flag} does not go with a cluster, where pods stay loaded")
