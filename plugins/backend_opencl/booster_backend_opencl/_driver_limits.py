"""Checks a plan against each device's limits: its total memory, and its largest buffer."""

from collections.abc import Sequence

from booster_core import InvalidSettings

from ._device.discovery import Device
from ._graph.sizes import PAGE_TOKENS
from ._plan.plan import ExecutionPlan
from ._plan.pools import PageLayout, Pool

_UNLIMITED_TOKENS = 1 << 30


def max_cache_tokens(
    devices: Sequence[Device],
    plan: ExecutionPlan,
    layout: PageLayout,
    sequences: int,
    window_pages: int,
) -> int:
    """The largest KV cache that fits. The window pool stops growing at `window_pages`."""
    page_limits = []
    for device, own in zip(devices, plan.device_plans, strict=True):
        # The bytes that each layer takes in one page of each pool.
        full, window, states = (list(map(len, layout.slices(own, pool).values())) for pool in Pool)
        fixed_bytes = own.weight_bytes + own.scratch_bytes + sequences * sum(states)
        usable_bytes = device.as_gpu().usable_bytes
        if fixed_bytes > usable_bytes:
            raise _too_large(device.name, fixed_bytes, f"has {_size(usable_bytes)} to use")
        matrices = [matrix.size_bytes for matrix in own.matrices]
        largest = max(own.scratch_bytes, sequences * max(states, default=0), *matrices)
        allowed = min(device.max_buffer_bytes, 1 << 33)  # the kernels' offsets are 32-bit
        if largest > allowed:
            raise _too_large(device.name, largest, f"allows {_size(allowed)} in one buffer")
        if full or window:
            pages = (usable_bytes - fixed_bytes) // sum(full + window)
            if pages > window_pages:
                left_bytes = usable_bytes - fixed_bytes - window_pages * sum(window)
                pages = left_bytes // sum(full) if full else _UNLIMITED_TOKENS
            page_limits += [pages, device.max_buffer_bytes // max(full + window)]
    return min([_UNLIMITED_TOKENS, *(PAGE_TOKENS * pages for pages in page_limits)])


def _too_large(where: str, needed: int, has: str) -> InvalidSettings:
    return InvalidSettings(
        f"the model is too large for {where}: it needs {_size(needed)} there, which {has}; use a "
        "smaller model, type or --batch, share it out with --gpus, or use --backend llamacpp"
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
