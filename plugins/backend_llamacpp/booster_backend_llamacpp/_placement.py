"""Decides which layers go on which GPU. It is pure, so it can be tested without one."""

from collections.abc import Sequence
from dataclasses import dataclass

from booster_core import InvalidSettings

from ._options import Options

_EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"


@dataclass(frozen=True)
class Placement:
    gpu_layers: int = 0
    shares: tuple[float, ...] = ()
    """For each GPU, its part of those layers. None at all lets llama.cpp go by free memory."""
    cpu_tensors: str | None = None
    """A pattern for the tensors that stay in main memory."""
    note: str | None = None
    """Why this is not what was asked for."""


def place(percents: Sequence[float] | None, options: Options, layers: int, gpus: int) -> Placement:
    """`layers` counts the output layer too, as llama.cpp does."""
    if options.gpu_layers is not None:
        on_gpu = min(options.gpu_layers, layers)
        if on_gpu and percents is not None and not any(percents):
            raise InvalidSettings("gpu_layers asks for a GPU, but gpus gives none a share")
    else:
        on_gpu = layers if percents is None else round(layers * sum(percents) / 100)
    if not gpus:
        asked = on_gpu and (percents is not None or options.gpu_layers is not None)
        note = "running on the CPU: there is no GPU, or llama.cpp was built without support for it"
        return Placement(note=note if asked else None)
    if not on_gpu:
        too_little = percents and any(percents) and options.gpu_layers is None
        note = "running on the CPU: gpus are percents, and give less than a layer; 100 is all"
        return Placement(note=note if too_little else None)
    if percents and any(percents[gpus:]):
        raise InvalidSettings(f"gpus has {len(percents)} shares, but llama.cpp sees {gpus} GPU(s)")
    pattern = None
    if options.cpu_moe_layers:
        pattern = rf"blk\.({'|'.join(map(str, range(options.cpu_moe_layers)))}){_EXPERTS}"
    elif options.cpu_moe:
        pattern = _EXPERTS
    return Placement(on_gpu, tuple(percents or ())[:gpus], pattern)
