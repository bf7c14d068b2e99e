"""What replicas need of nodes, and whether the nodes have it. It is pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from booster_core import InvalidSettings, PodPlan

Node = Mapping[str, float]
"""Its resources, by Ray's names."""


def with_threads(pods: Sequence[PodPlan], nodes: Sequence[Node]) -> list[PodPlan]:
    """Pods that name no `threads` share the cores that the others leave, at their most replicas."""
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    left = sum(cores) - sum((pod.threads or 0) * pod.replicas[1] for pod in pods)
    sharers = max(sum(pod.replicas[1] for pod in pods if not pod.threads), 1)
    share = max(min(left // sharers, min(cores) // math.ceil(sharers / len(cores))), 1)
    return [replace(pod, threads=pod.threads or share) for pod in pods]


def first_replicas(pod: PodPlan) -> int:
    """One that may scale to nothing starts too, so that a fault in it shows at once."""
    return max(pod.replicas[0], 1)


def check_room(pods: Sequence[PodPlan], nodes: Sequence[Node]) -> None:
    """It refuses only what no placement could hold."""
    sizes = ", ".join(_amounts(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes[:8])
    have = f"Ray's nodes have {sizes}{', ...' * (len(nodes) > 8)}"
    advice = "lower `threads`, `gpus` or `replicas`, add nodes, or give --wait-for-nodes"
    for pod in pods:
        room = sum(_room(pod, node) for node in nodes)
        if room < (wanted := first_replicas(pod)):
            each = _amounts(pod.threads or 1, pod.gpus)
            problem = f"{room} of its {wanted} replicas fit" if room else "no node has that"
            raise InvalidSettings(
                f"a replica of {pod.name} needs {each}, and {problem}: {have}; {advice}"
            )
    cpus = sum((pod.threads or 1) * first_replicas(pod) for pod in pods)
    gpus = sum(pod.gpus * first_replicas(pod) for pod in pods)
    if any(
        n > sum(node.get(kind, 0) for node in nodes) for kind, n in (("CPU", cpus), ("GPU", gpus))
    ):
        raise InvalidSettings(f"all pods together need {_amounts(cpus, gpus)}: {have}; {advice}")


def _room(pod: PodPlan, node: Node) -> int:
    by_gpus = node.get("GPU", 0) // pod.gpus if pod.gpus else math.inf
    return int(min(node.get("CPU", 0) // (pod.threads or 1), by_gpus))


def _amounts(cpus: float, gpus: float) -> str:
    text = f"{cpus:g} CPU{'s' * (cpus != 1)}"
    return f"{text} and {gpus:g} GPU{'s' * (gpus != 1)}" if gpus else text
