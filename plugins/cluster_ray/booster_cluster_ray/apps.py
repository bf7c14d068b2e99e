"""Builds the Serve applications. Files from `booster cluster export` name these two functions."""

from typing import Any

from ray import serve
from ray.serve.config import RequestRouterConfig

from ._ingress import Ingress
from ._replica import Replica
from ._resources import initial_replicas
from ._specs import DEPLOYMENT, read_config

__all__ = ["ingress", "pod"]

_SAVE_S = 25  # time for a stopping worker to write its prefix cache to disk
# Requests queue at a replica and not in Serve, since only the replica is fair between API keys.
_NO_LIMIT = 100_000
_ROUTER: dict[str, Any] = {"request_router_class": "booster_cluster_ray._router.PrefixRouter"}


def pod(arguments: dict[str, Any]) -> serve.Application:
    """Build one pod's deployment, with a fixed number of replicas or an autoscaled one."""
    config = read_config(arguments)
    plan = next(each for each in config.pods() if each.name == arguments["pod"])
    min_replicas, max_replicas = plan.replicas
    size: dict[str, Any] = {"num_replicas": min_replicas}
    if min_replicas < max_replicas:
        scaling = {
            "min_replicas": min_replicas,
            "max_replicas": max_replicas,
            "initial_replicas": initial_replicas(plan),
            # Below capacity, since the jobs API never sends more than a pod's sequences.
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
        # Scaling down waits for running answers too, so allow `hang_s` if that is longer.
        graceful_shutdown_timeout_s=max(config.limits.hang_s, config.limits.drain_s) + _SAVE_S,
        logging_config={"enable_access_log": False},
        **size,
    )
    return deployment.bind(arguments)


def ingress(arguments: dict[str, Any]) -> serve.Application:
    """Build the ingress. It runs on the head node, so that its address and jobs do not move."""
    deployment = serve.deployment(
        Ingress,
        name="ingress",
        ray_actor_options={"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}},
        max_replicas_per_node=1,  # a new ingress must wait for the old one's ports
        graceful_shutdown_timeout_s=read_config(arguments).limits.drain_s + _SAVE_S,
    )
    return deployment.bind(arguments)
