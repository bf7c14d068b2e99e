"""Checks a device's kernels at a first load: a GPU's against numpy, a CPU's against portable C."""

from .._device.shard import Shard


class WrongResult(Exception):
    """A kernel's result is not the reference's."""

    def __init__(self, shard: Shard, message: str) -> None:
        super().__init__(message)
        self.shard = shard
