"""Checks a plan against what each driver allows, in all and in one buffer."""

from collections.abc import Sequence

from booster_core import InvalidSettings

from ._device.discovery import Device
from ._graph.sizes import PAGE
from ._plan.plan import Plan, Work
from ._plan.pools import PageLayout, Pool

_ANY_TOKENS = 1 << 30


def fitting_tokens(
    devices: Sequence[Device], plan: Plan, layout: PageLayout, sequences: int, window_pages: int
) -> int:
    """The tokens that the cache could hold. The window pool stops growing at `window_pages`."""
    pages = []
    for device, work in zip(devices, plan.works, strict=True):
        full, window, states = (_part_sizes(layout, work, pool) for pool in Pool)
        fixed = work.weight_bytes + work.scratch_bytes + sequences * sum(states)
        if fixed > (room := device.as_gpu().usable_bytes):
            raise _too_large(device.name, fixed, f"has {_size(room)} to use")
        buffers = [matrix.size_bytes for matrix in work.matrices]
        largest = max(work.scratch_bytes, sequences * max(states, default=0), *buffers)
        if largest > (allowed := min(device.buffer_bytes, 1 << 33)):
            raise _too_large(device.name, largest, f"allows {_size(allowed)} in one buffer")
        if full or window:
            count = (room - fixed) // sum(full + window)
            if count > window_pages:
                left = room - fixed - window_pages * sum(window)
                count = left // sum(full) if full else _ANY_TOKENS
            pages += [count, device.buffer_bytes // max(full + window)]
    return min([_ANY_TOKENS, *(PAGE * count for count in pages)])


def _part_sizes(layout: PageLayout, work: Work, pool: Pool) -> list[int]:
    return [len(part) for part in layout.parts(work, pool).values()]


def _too_large(where: str, needed: int, has: str) -> InvalidSettings:
    return InvalidSettings(
        f"the model is too large for {where}: it needs {_size(needed)} there, which {has}; use a "
        "smaller model, type or --batch, share it out with --gpus, or use --backend llamacpp"
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
