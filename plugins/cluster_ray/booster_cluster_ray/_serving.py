"""The life of `booster cluster`: join Ray, deploy, be the ingress, and clean up."""

from contextlib import ExitStack

from booster_core import ServerConfig

from ._connection import connected, started


def serve_cluster(config: ServerConfig, address: str | None, *, attach: bool, wait_s: int) -> None:
    config.pods()  # a faulty config is refused before Ray starts
    with ExitStack() as stack:
        stack.enter_context(connected(address or "auto") if address or attach else started())
        # Only now, as Ray reads its environment when it is imported.
        from ._deploying import Deployer, await_deployed
        from ._engine import ClusterEngine

        if attach:
            config.serve(ClusterEngine(config, lambda: await_deployed(config, wait_s)))
            return
        deployer = Deployer(config, wait_s)
        if address:
            stack.callback(deployer.remove)
        config.serve(ClusterEngine(config, deployer.deploy))
