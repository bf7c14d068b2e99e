"""Checks a plan against what each driver allows, in all and in one buffer."""

from collections.abc import Sequence

from booster_core import InvalidSettings

from ._device.discovery import Device
from ._graph.plan import Plan
from ._graph.steps import token_bytes


def fitting_tokens(devices: Sequence[Device], plan: Plan, head: int) -> int:
    """The tokens that the cache could hold."""
    bounds = []
    for device, work in zip(devices, plan.works, strict=True):
        scratch = plan.scratch.size_bytes(len(work.tokens))
        fixed, room = work.weight_bytes + scratch, device.as_gpu().usable_bytes
        if fixed > room:
            raise _too_large(device.name, fixed, f"has {_size(room)} to use")
        largest = max(scratch, *(matrix.size_bytes for matrix in work.matrices))
        if largest > (allowed := min(device.buffer_bytes, 1 << 33)):
            raise _too_large(device.name, largest, f"allows {_size(allowed)} in one buffer")
        layers = [len(heads) * token_bytes(head) for heads in work.cached.values()]
        if layers:
            bounds += [(room - fixed) // sum(layers), device.buffer_bytes // max(layers)]
    return min(bounds)


def _too_large(where: str, needed: int, has: str) -> InvalidSettings:
    return InvalidSettings(
        f"the model is too large for {where}: it needs {_size(needed)} there, which {has}; use a "
        "smaller model, type or --batch, share it out with --gpus, or use --backend llamacpp"
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
