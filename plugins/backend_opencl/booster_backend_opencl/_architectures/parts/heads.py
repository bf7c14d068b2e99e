"""The shape of a layer's attention heads, and the order in which the kernels want their values."""

from dataclasses import dataclass, replace

import numpy as np

from ..._graph.graph import Graph
from ..._graph.sizes import LARGEST_HEAD
from ..._model.keys import damaged, unsupported
from ..._model.weights import Rows, Weight, padded

_MOST_HEADS = 4096


@dataclass(frozen=True)
class Heads:
    count: int
    kv_count: int
    size: int
    rotated: int
    """How many of a head's first values RoPE turns."""
    neighbours: bool = False
    """Whether RoPE pairs each of those with the next, and not with one in the other half."""

    def __post_init__(self) -> None:
        odd = self.size % 2 or self.rotated % 2
        if (
            self.count % self.kv_count
            or self.count > _MOST_HEADS
            or odd
            or self.rotated > self.size
        ):
            raise damaged("its counts and sizes of heads cannot be right")
        if self.size > LARGEST_HEAD:
            raise unsupported(f"heads of {self.size} values, only up to {LARGEST_HEAD}")

    @property
    def padded_size(self) -> int:
        return padded(self.size)

    @property
    def plain_order(self) -> Rows:
        """A value head's, with -1 for padding."""
        return np.pad(np.arange(self.size), (0, self.padded_size - self.size), constant_values=-1)

    @property
    def paired_order(self) -> Rows:
        """A query's or a key's, in which value i turns with value i + padded_size / 2.

        Values that RoPE leaves alone are paired too, and turn by an angle of 0.
        """
        turned = np.arange(self.rotated)
        pairs = turned.reshape(-1, 2).T if self.neighbours else turned.reshape(2, -1)
        still = np.arange(self.rotated, self.size).reshape(2, -1)
        order = np.full((2, self.padded_size // 2), -1)
        order[:, : self.size // 2] = np.concatenate([pairs, still], axis=1)
        return order.ravel()

    def pick(self, weight: Weight, starts: range, order: Rows) -> Weight:
        """The rows of the heads that begin at `starts`, each in that order."""
        if starts[-1] + self.size > weight.tensor.shape[1]:
            raise damaged(f"{weight.name} has too few rows for its heads")
        rows = np.where(order < 0, -1, np.array(starts)[:, None] + order)
        return replace(weight.take(rows.ravel()), kv_heads=self.kv_count)


def read_heads(
    g: Graph, *, neighbours: bool = False, kv_count: int | None = None, suffix: str = ""
) -> Heads:
    """`suffix` is `_swa` for the keys that describe layers with a sliding window."""
    count = g.keys.count("attention.head_count")
    kv_count = kv_count or g.keys.count("attention.head_count_kv", count)
    size = g.keys.count(f"attention.key_length{suffix}", g.width // count)
    if g.keys.count(f"attention.value_length{suffix}", g.width // count) != size:
        raise unsupported("a model whose keys and values differ in size")
    rotated = g.keys.count(f"rope.dimension_count{suffix}", size)
    return Heads(count, kv_count, size, rotated, neighbours)
