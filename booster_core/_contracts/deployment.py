"""What a cluster must know about a pod to place it on a machine."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PodPlan:
    """The resources that a pod asks for, before its model is read."""

    name: str
    model: str
    """A path, or the name of a stored model."""
    threads: int | None
    gpus: int
    """How many GPUs the pod is told to use."""
    sequences: int
    replicas: tuple[int, int]
    """The least and the most copies of the pod that may run."""
