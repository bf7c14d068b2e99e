"""Checks a GPU's kernels against results that numpy computes on the CPU from the same weights."""

from .._device.shard import Shard


class WrongResult(Exception):
    """A kernel's result is not the reference's."""

    def __init__(self, shard: Shard, message: str) -> None:
        super().__init__(message)
        self.shard = shard
