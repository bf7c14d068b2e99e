"""Puts the core's choice of layers in llama.cpp's terms. It is pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from booster_core import InvalidSettings

from ._options import Options

_EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"


@dataclass(frozen=True)
class Placement:
    gpu_layers: int = 0
    shares: tuple[float, ...] = ()
    """For each GPU, how many of those layers."""
    cpu_tensors: str | None = None
    """A pattern for the tensors that stay in main memory."""
    note: str | None = None
    """Why this is not what was asked for."""


def check_shares(percents: Sequence[float] | None, options: Options, gpus: int) -> None:
    if options.gpu_layers and percents is not None and not any(percents):
        raise InvalidSettings("gpu_layers asks for a GPU, but gpus gives none a share")
    if gpus and percents and any(percents[gpus:]):
        raise InvalidSettings(f"gpus has {len(percents)} shares, but llama.cpp sees {gpus} GPU(s)")


def place(
    owners: Sequence[int | None], percents: Sequence[float] | None, options: Options, gpus: int
) -> Placement:
    """`owners` has each layer's GPU, the output's last."""
    shares = tuple(owners.count(gpu) for gpu in range(gpus))
    if not any(shares):
        asked = any(percents or ()) if options.gpu_layers is None else options.gpu_layers
        note = "gpus are percents, and give less than a layer; 100 is all"
        if not gpus:
            note = "there is no GPU, or this llama.cpp cannot use it; `booster doctor` says which"
        return Placement(note=f"running on the CPU: {note}" if asked else None)
    pattern = None
    if options.cpu_moe_layers:
        pattern = rf"blk\.({'|'.join(map(str, range(options.cpu_moe_layers)))}){_EXPERTS}"
    elif options.cpu_moe:
        pattern = _EXPERTS
    return Placement(sum(shares), shares, pattern)
