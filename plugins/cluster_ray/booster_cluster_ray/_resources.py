"""Compares the CPUs and GPUs that pods need with what Ray's nodes have. It does not import Ray."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from booster_core import InvalidSettings, PodPlan

Node = Mapping[str, float]
"""A node's resources under Ray's names, such as {"CPU": 8, "GPU": 1}."""


def with_threads(pods: Sequence[PodPlan], nodes: Sequence[Node]) -> list[PodPlan]:
    """Share the spare cores among the pods that set no `threads`, at their maximum replicas."""
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    spare = sum(cores) - sum((pod.threads or 0) * pod.replicas[1] for pod in pods)
    replicas = max(sum(pod.replicas[1] for pod in pods if not pod.threads), 1)
    replicas_per_node = math.ceil(replicas / len(cores))
    share = max(min(spare // replicas, min(cores) // replicas_per_node), 1)
    return [replace(pod, threads=pod.threads or share) for pod in pods]


def initial_replicas(pod: PodPlan) -> int:
    """A pod that can scale to zero still starts one replica, so that a fault shows at once."""
    return max(pod.replicas[0], 1)


def check_resources(pods: Sequence[PodPlan], nodes: Sequence[Node]) -> None:
    """Raise InvalidSettings if no placement could hold the pods. Passing does not prove a fit."""
    sizes = [_describe(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes]
    if len(sizes) > 8:
        sizes[8:] = ["..."]
    advice = (
        f"Ray's nodes have {', '.join(sizes)}; "
        "lower `threads`, `gpus` or `replicas`, add nodes, or give --wait-for-nodes"
    )
    for pod in pods:
        fitting = sum(_replicas_that_fit(pod, node) for node in nodes)
        wanted = initial_replicas(pod)
        if fitting < wanted:
            each = _describe(pod.threads or 1, pod.gpus)
            problem = f"{fitting} of its {wanted} replicas fit" if fitting else "no node has that"
            raise InvalidSettings(f"a replica of {pod.name} needs {each}, and {problem}: {advice}")
    cpus = sum((pod.threads or 1) * initial_replicas(pod) for pod in pods)
    gpus = sum(pod.gpus * initial_replicas(pod) for pod in pods)
    total_cpus = sum(node.get("CPU", 0) for node in nodes)
    total_gpus = sum(node.get("GPU", 0) for node in nodes)
    if cpus > total_cpus or gpus > total_gpus:
        raise InvalidSettings(f"all pods together need {_describe(cpus, gpus)}: {advice}")


def _replicas_that_fit(pod: PodPlan, node: Node) -> int:
    by_gpus = node.get("GPU", 0) // pod.gpus if pod.gpus else math.inf
    return int(min(node.get("CPU", 0) // (pod.threads or 1), by_gpus))


def _describe(cpus: float, gpus: float) -> str:
    def count(amount: float, noun: str) -> str:
        return f"1 {noun}" if amount == 1 else f"{amount:g} {noun}s"

    return f"{count(cpus, 'CPU')} and {count(gpus, 'GPU')}" if gpus else count(cpus, "CPU")
