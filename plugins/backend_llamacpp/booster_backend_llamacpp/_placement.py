"""Translates the core's assignment of layers to GPUs into llama.cpp's model parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

from booster_core import InvalidSettings

from ._options import Options

_EXPERT_TENSORS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"


@dataclass(frozen=True)
class Placement:
    """Which of a model's weights go to GPUs. The default keeps all of them on the CPU."""

    gpu_layers: int = 0
    layers_per_gpu: tuple[int, ...] = ()
    cpu_tensors: str | None = None
    """A regular expression for the tensors of GPU layers that stay in main memory."""
    warning: str | None = None
    """Why the placement is not the one that the settings ask for."""


def check_shares(percents: Sequence[float] | None, options: Options, gpus: int) -> None:
    """Check `percents`, the `gpus` setting, against the options and the number of GPUs found."""
    if options.gpu_layers and percents is not None and not any(percents):
        raise InvalidSettings("gpu_layers asks for a GPU, but gpus gives none a share")
    if gpus and percents and any(percents[gpus:]):
        raise InvalidSettings(f"gpus has {len(percents)} shares, but llama.cpp sees {gpus} GPU(s)")


def place(
    owners: Sequence[int | None], percents: Sequence[float] | None, options: Options, gpus: int
) -> Placement:
    """`owners` holds the index of each layer's GPU, or None for the CPU."""
    layers_per_gpu = tuple(owners.count(gpu) for gpu in range(gpus))
    if not any(layers_per_gpu):
        wants_gpu = any(percents or ()) if options.gpu_layers is None else options.gpu_layers > 0
        cause = "gpus are percents, and give less than a layer; 100 is all"
        if not gpus:
            cause = "there is no GPU, or this llama.cpp cannot use it; `booster doctor` says which"
        return Placement(warning=f"running on the CPU: {cause}" if wants_gpu else None)
    cpu_tensors = None
    if options.cpu_moe_layers:
        layers = "|".join(map(str, range(options.cpu_moe_layers)))
        cpu_tensors = rf"blk\.({layers}){_EXPERT_TENSORS}"
    elif options.cpu_moe:
        cpu_tensors = _EXPERT_TENSORS
    return Placement(sum(layers_per_gpu), layers_per_gpu, cpu_tensors)
