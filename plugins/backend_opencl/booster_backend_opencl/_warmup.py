"""Compiles a model's kernels and runs its first passes while it loads.

Drivers finish compiling, and allocate memory, only when a kernel runs. A failure then would
otherwise reach the first request. The first time that a GPU gets a model, its results are also
checked, and kernels that its driver compiles wrongly give way to plainer ones.
"""

import contextlib
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from booster_core import InvalidSettings, Limits, ModelFile, Span

from ._check.passes import check_model
from ._check.steps import WrongResult
from ._device.discovery import Device
from ._device.gpu_launcher import GpuLauncher
from ._device.model import DeviceModel
from ._device.shard import Shard
from ._device.source import KernelVariant
from ._graph.graph import Graph
from ._plan.batch import Batch

logger = logging.getLogger(__name__)


def warm_up(
    model: DeviceModel,
    variants: Mapping[Device, Sequence[KernelVariant]],
    file: ModelFile,
    graph: Graph,
    limits: Limits,
) -> None:
    """`variants` has each device's kernels, best first. Raises InvalidSettings if none works."""
    untried = {shard: list(variants[shard.device]) for shard in model.shards}
    for shard in model.shards:
        _compile_next(shard, untried[shard])
    is_encoder = file.task != "generate"
    while unchecked := _unchecked(model, file, limits):
        try:
            check_model(model, list(unchecked), limits, graph.vocab_size, is_encoder)
        except WrongResult as error:
            shard = error.shard
            problem = f"on {shard.device.name}, the kernel {error}"
            if not untried[shard]:
                fix = "update its driver, or use --gpus 0 or --backend llamacpp"
                raise InvalidSettings(f"{problem}; {fix}") from None
            logger.warning("%s; trying the %s", problem, untried[shard][0])
            _compile_next(shard, untried[shard])
        else:
            for record in unchecked.values():
                with contextlib.suppress(OSError):  # the next load then checks again
                    record.parent.mkdir(exist_ok=True)
                    record.touch()
            break

    span = Span(seq=0, start=0, tokens=[7919 % graph.vocab_size], logits=1)
    result = model.run(Batch([span], [([0], [0])], [1] if is_encoder else None))
    if not np.isfinite(result[:, : graph.result.width]).all():
        raise InvalidSettings(
            f"the results from {model.device} are not numbers: the model's file is damaged, or the "
            "driver is at fault; try --backend llamacpp"
        )


def _compile_next(shard: Shard, untried: list[KernelVariant]) -> None:
    """Compile the first of the variants that the driver accepts, and take it off the list."""
    while True:
        try:
            return shard.compile(untried.pop(0))
        except InvalidSettings as error:
            if not untried:
                raise
            logger.warning("%s; trying the %s", error.cause, untried[0])


def _unchecked(model: DeviceModel, file: ModelFile, limits: Limits) -> dict[Shard, Path]:
    """The GPUs that have not passed a check yet, each with the file that will record that."""
    records = {}
    for shard in model.shards:
        if isinstance(shard.launcher, GpuLauncher):
            device = shard.device
            sources = [compiled.source for compiled in shard.launcher.kernels.compiled.values()]
            steps = list(dict.fromkeys(step.signature for step in shard.plan.steps))
            sizes = (
                file.size_bytes,
                file.path.stat().st_mtime_ns,
                model.plan.max_rows,
                min(limits.context, 1024),
            )
            key = repr((device.name, device.driver, device.driver_version, sources, steps, sizes))
            records[shard] = (
                model.cache_folder / "checked" / hashlib.sha256(key.encode()).hexdigest()
            )
    return {shard: record for shard, record in records.items() if not record.exists()}
