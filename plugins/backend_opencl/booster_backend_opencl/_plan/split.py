"""Divides a model among devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from booster_core import InvalidSettings

from .._graph.graph import Graph


@dataclass(frozen=True)
class Part:
    """What one device does of a stage: the rows between two fractions of each matrix."""

    device: int
    start: float = 0.0
    end: float = 1.0

    def of(self, count: int, unit: int = 1) -> range:
        units = -(-count // unit)
        return range(round(self.start * units) * unit, round(self.end * units) * unit)


Split = list[list[Part]]
"""The parts of each stage: the embedding, each layer, and the output."""


def split_model(graph: Graph, shares: Sequence[float], mode: str) -> Split:
    ends = [total / sum(shares) for total in accumulate(shares)]
    return _by_heads(graph, ends) if mode == "head" else _by_layers(graph, ends)


def split_as_given(graph: Graph, owners: Sequence[int]) -> Split:
    """`owners` has the device of each layer in the file, and then the output's."""
    embedding = owners[-1] if graph.is_tied else owners[0]
    return [[Part(owner)] for owner in (embedding, *owners[: graph.layer_count], owners[-1])]


def _by_heads(graph: Graph, ends: Sequence[float]) -> Split:
    parts = [Part(device, *edges) for device, edges in enumerate(pairwise([0.0, *ends]))]
    for cache in graph.caches:
        if not all(part.of(cache.kv_heads) for part in parts):
            raise InvalidSettings(
                f"this model has {cache.kv_heads} KV head(s), so a device's share would hold "
                "none; use fewer devices, more even shares, or split_mode=layer"
            )
    return [parts] * (graph.layer_count + 2)


def _by_layers(graph: Graph, ends: Sequence[float]) -> Split:
    tensors, tied = graph.tensors, graph.is_tied
    layers = [tensors.size_bytes(f"blk.{layer}.") for layer in range(graph.layer_count)]
    tables = tensors.size_bytes("token_embd.") + tensors.size_bytes("per_layer_")
    sizes = [0, *layers, tables] if tied else [tables, *layers, tensors.size_bytes("output.")]
    middles = (total - size / 2 for total, size in zip(accumulate(sizes), sizes, strict=True))
    owners = [sum(middle / sum(sizes) > end for end in ends[:-1]) for middle in middles]
    if tied:  # one copy does both jobs, on the last device
        owners[0] = owners[-1]
    if len(set(owners)) < len(ends):
        raise InvalidSettings(
            f"this model has {graph.layer_count} layers, so a device's share would hold none; "
            "gpus are percents, and 100 is all"
        )
    return [[Part(owner)] for owner in owners]
