"""Divides a model among devices: by layers (pipeline parallel) or by heads (tensor parallel)."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from booster_core import InvalidSettings

from .._graph.graph import Graph


@dataclass(frozen=True)
class DeviceShare:
    """One device's share of a stage: the rows between two fractions of each matrix."""

    device: int
    start: float = 0.0
    end: float = 1.0

    def of(self, count: int, unit: int = 1) -> range:
        """This device's range among `count` items, cut at multiples of `unit`."""
        units = -(-count // unit)
        return range(round(self.start * units) * unit, round(self.end * units) * unit)


Split = list[list[DeviceShare]]
"""The devices' shares of each stage: the embedding, each layer, and the output."""


def split_model(graph: Graph, shares: Sequence[float], mode: str) -> Split:
    ends = [total / sum(shares) for total in accumulate(shares)]
    return _by_heads(graph, ends) if mode == "head" else _by_layers(graph, ends)


def split_as_given(graph: Graph, owners: Sequence[int]) -> Split:
    """`owners` has the device of each layer in the file, and then the output's."""
    embedding = owners[-1] if graph.is_tied else owners[0]
    return [[DeviceShare(owner)] for owner in (embedding, *owners[: graph.layer_count], owners[-1])]


def _by_heads(graph: Graph, ends: Sequence[float]) -> Split:
    shares = [DeviceShare(device, *edges) for device, edges in enumerate(pairwise([0.0, *ends]))]
    for cache in graph.caches:
        if not all(share.of(cache.kv_heads) for share in shares):
            raise InvalidSettings(
                f"this model has {cache.kv_heads} KV head(s), so a device's share would hold "
                "none; use fewer devices, more even shares, or split_mode=layer"
            )
    return [shares] * (graph.layer_count + 2)


def _by_layers(graph: Graph, ends: Sequence[float]) -> Split:
    """Each stage goes to the device whose share of the model's bytes holds the stage's middle."""
    tensors = graph.tensors
    layers = [tensors.size_bytes(f"blk.{layer}.") for layer in range(graph.layer_count)]
    tables = tensors.size_bytes("token_embd.") + tensors.size_bytes("per_layer_")
    if graph.is_tied:
        sizes = [0, *layers, tables]
    else:
        sizes = [tables, *layers, tensors.size_bytes("output.")]
    middles = (total - size / 2 for total, size in zip(accumulate(sizes), sizes, strict=True))
    owners = [bisect_left(ends[:-1], middle / sum(sizes)) for middle in middles]
    if graph.is_tied:  # one copy, on the last device, is both the embedding and the output
        owners[0] = owners[-1]
    if len(set(owners)) < len(ends):
        raise InvalidSettings(
            f"this model has {graph.layer_count} layers, so a device's share would hold none; "
            "gpus are percents, and 100 is all"
        )
    return [[DeviceShare(owner)] for owner in owners]
