"""Decides which devices run a model. It is pure, so it can be tested without a GPU."""

import logging
from collections.abc import Sequence

from booster_core import InvalidSettings

from .discovery import Device

logger = logging.getLogger(__name__)


def usable_gpus(devices: Sequence[Device], numbers: Sequence[int] | None) -> list[Device]:
    """Those named, or else the best and its like: a card with two drivers is listed twice."""
    if numbers:
        return [devices[n] for n in numbers if n < len(devices) and devices[n].is_gpu]
    gpus = [device for device in devices if device.is_gpu]
    return [
        g for g in gpus if (g.driver, g.in_main_memory) == (gpus[0].driver, gpus[0].in_main_memory)
    ]


def layer_devices(devices: Sequence[Device], owners: Sequence[int | None]) -> list[Device]:
    """The device of each layer, from its place among `usable_gpus`."""
    gpus, cpus = usable_gpus(devices, None), [device for device in devices if not device.is_gpu]
    if None in owners and not cpus:
        raise InvalidSettings(
            "the model is too large for the GPU, and the CPU has no OpenCL driver; use a smaller "
            "model or context, or run: booster install llamacpp"
        )
    return [cpus[0] if owner is None else gpus[owner] for owner in owners]


def choose_devices(
    devices: Sequence[Device], percents: Sequence[float] | None, numbers: Sequence[int] | None
) -> dict[Device, float]:
    """Each device with its share. `percents` are those of `numbers`, or else of the GPUs."""
    listing = "; ".join(f"{number}: {device.name}" for number, device in enumerate(devices))
    cpus = [device for device in devices if not device.is_gpu]
    cpus = [device for device in cpus if device.driver == cpus[0].driver]
    gpus = [device for device in devices if device.is_gpu]
    if numbers:
        if max(numbers) >= len(devices) or len(set(numbers)) < len(numbers):
            raise InvalidSettings(f"devices must be different numbers from this list: {listing}")
        pool = [devices[number] for number in numbers]
        if percents is None or not any(percents):
            if percents is not None and any(device.is_gpu for device in pool):
                raise InvalidSettings("devices names a GPU, but gpus gives none a share")
            return dict.fromkeys(pool, 100 / len(pool))
    elif percents is None:
        return {devices[0]: 100}
    elif not gpus and (len(percents) == 1 or any(percents[len(cpus) :])):
        if any(percents):
            logger.warning("running on the CPU: there is no GPU, or no OpenCL driver for it")
        return {cpus[0]: 100}
    else:
        pool = gpus or cpus
    if any(percents[len(pool) :]):
        raise InvalidSettings(
            f"gpus has {len(percents)} shares, for {len(pool)} device(s); OpenCL has {listing}"
        )
    shares = {device: share for device, share in zip(pool, percents, strict=False) if share}
    if (rest := 100 - sum(percents)) > 1:  # 33,33,33 is all of it
        if not cpus:
            raise InvalidSettings(
                f"gpus leaves {rest:g}% of the model to the CPU, for which there is no OpenCL "
                'driver; run: pip install "pyopencl[pocl]"'
            )
        shares[cpus[0]] = shares.get(cpus[0], 0) + rest
    return shares
