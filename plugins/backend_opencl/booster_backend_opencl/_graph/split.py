"""Divides a model among devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from booster_core import InvalidSettings

from .._model.model import Model


@dataclass(frozen=True)
class Part:
    """What one device does of a stage: the rows between two fractions of each matrix."""

    device: int
    start: float = 0.0
    end: float = 1.0

    def of(self, count: int, unit: int = 1) -> range:
        units = -(-count // unit)
        return range(round(self.start * units) * unit, round(self.end * units) * unit)


@dataclass(frozen=True)
class Split:
    embedding: list[Part]
    layers: list[list[Part]]
    output: list[Part]


def split_model(model: Model, shares: Sequence[float], mode: str) -> Split:
    ends = [total / sum(shares) for total in accumulate(shares)]
    return _by_heads(model, ends) if mode == "head" else _by_layers(model, ends)


def split_as_given(model: Model, owners: Sequence[int]) -> Split:
    """`owners` has each layer's device, and then the output's."""
    stages = [[Part(owner)] for owner in owners]
    return Split(stages[0 if "output.weight" in model.tensors else -1], stages[:-1], stages[-1])


def _by_heads(model: Model, ends: Sequence[float]) -> Split:
    parts = [Part(device, *edges) for device, edges in enumerate(pairwise([0.0, *ends]))]
    if not all(part.of(model.kv_heads) for part in parts):
        raise InvalidSettings(
            f"this model has {model.kv_heads} KV head(s), so a device's share would hold none; "
            "use fewer devices, more even shares, or split_mode=layer"
        )
    return Split(parts, [parts] * model.layers, parts)


def _by_layers(model: Model, ends: Sequence[float]) -> Split:
    tensors, tied = model.tensors, "output.weight" not in model.tensors
    prefixes = ["token_embd.", *(f"blk.{layer}." for layer in range(model.layers)), "output."]
    sizes = [tensors.size_bytes(prefix) for prefix in prefixes]
    if tied:  # one copy does both jobs, on the last device
        sizes[0], sizes[-1] = 0, sizes[0]
    middles = (total - size / 2 for total, size in zip(accumulate(sizes), sizes, strict=True))
    owners = [sum(middle / sum(sizes) > end for end in ends[:-1]) for middle in middles]
    if tied:
        owners[0] = owners[-1]
    if len(set(owners)) < len(ends):
        raise InvalidSettings(
            f"this model has {model.layers} layers, so a device's share would hold none; gpus are "
            "percents, and 100 is all"
        )
    stages = [[Part(owner)] for owner in owners]
    return Split(stages[0], stages[1:-1], stages[-1])
