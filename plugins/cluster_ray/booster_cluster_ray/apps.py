"""The applications that an exported file names. Their arguments are `booster cluster export`'s."""

from typing import Any

from ray import serve
from ray.serve.config import RequestRouterConfig

from ._ingress import Ingress
from ._needs import first_replicas
from ._replica import Replica
from ._specs import DEPLOYMENT, read_config

__all__ = ["ingress", "pod"]

_SAVE_S = 25  # for a worker to put its prefixes on disk
# Requests wait at a replica and not in Serve, since only there do keys take turns.
_NO_LIMIT = 100_000
_ROUTER: dict[str, Any] = {"request_router_class": "booster_cluster_ray._router.PrefixRouter"}


def pod(arguments: dict[str, Any]) -> serve.Application:
    config = read_config(arguments)
    plan = next(each for each in config.pods() if each.name == arguments["pod"])
    least, most = plan.replicas
    size: dict[str, Any] = {"num_replicas": least}
    if least < most:
        scaling = {
            "min_replicas": least,
            "max_replicas": most,
            "initial_replicas": first_replicas(plan),
            # Below its room, since jobs never ask for more than that.
            "target_ongoing_requests": 0.75 * plan.sequences,
        }
        size = {"autoscaling_config": scaling}
    deployment = serve.deployment(
        Replica,
        name=DEPLOYMENT,
        ray_actor_options={"num_cpus": arguments["threads"], "num_gpus": plan.gpus},
        max_ongoing_requests=_NO_LIMIT,
        request_router_config=RequestRouterConfig(**_ROUTER),
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        # Scaling down waits for answers, which no deadline of the operator's should cut short.
        graceful_shutdown_timeout_s=config.limits.hang_s + _SAVE_S,
        logging_config={"enable_access_log": False},
        **size,
    )
    return deployment.bind(arguments)


def ingress(arguments: dict[str, Any]) -> serve.Application:
    """On the head node, so that its address and its jobs stay put."""
    deployment = serve.deployment(
        Ingress,
        name="ingress",
        ray_actor_options={"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}},
        max_replicas_per_node=1,  # so that a new one waits for the old one's ports
        graceful_shutdown_timeout_s=read_config(arguments).limits.drain_s + _SAVE_S,
    )
    return deployment.bind(arguments)
