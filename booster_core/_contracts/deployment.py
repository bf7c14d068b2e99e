"""What a config file and flags come to."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PodPlan:
    """What a pod asks for, before its model is read."""

    name: str
    model: str
    """A path, or the name of a stored model."""
    threads: int | None
    gpus: int
    """How many it is told to use."""
    sequences: int
    replicas: tuple[int, int]
    """The least and the most."""
