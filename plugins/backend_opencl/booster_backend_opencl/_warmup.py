"""Compiles a model's kernels and runs its first passes while it loads.

Drivers finish compiling, and allocate memory, only when a kernel runs. A failure then would
otherwise reach the first request. The first time that a device gets a model, its results are also
checked, and kernels that are compiled or run wrongly give way to plainer ones.
"""

import contextlib
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from booster_core import InvalidSettings, Limits, ModelFile, Span

from ._check import WrongResult
from ._check.cpu import check_cpu, time_prompt
from ._device.cpu_shard import CpuShard
from ._device.discovery import Device
from ._device.model import DeviceModel
from ._device.shard import Shard
from ._device.source import KernelVariant
from ._graph.graph import Graph
from ._native.launcher import CHECKING_VARIANT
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
    warm = _WarmUp(model, variants, file, graph, limits)
    warm.check()
    for shard in model.shards:
        if isinstance(shard, CpuShard):
            warm.drop_slower_kernels(shard)
    warm.check()

    span = Span(seq=0, start=0, tokens=[7919 % graph.vocab_size], logits=1)
    result = model.run(Batch([span], [([0], [0])], None if file.task == "generate" else [1]))
    if not np.isfinite(result[:, : graph.result.width]).all():
        raise InvalidSettings(
            f"the results from {model.device} are not numbers: the model's file is damaged, or the "
            "driver is at fault; try --backend llamacpp"
        )


class _WarmUp:
    """Gives each shard its best kernels that work. A file in the cache records each finding."""

    def __init__(
        self,
        model: DeviceModel,
        variants: Mapping[Device, Sequence[KernelVariant]],
        file: ModelFile,
        graph: Graph,
        limits: Limits,
    ) -> None:
        self._model, self._file, self._limits = model, file, limits
        self._vocabulary = graph.vocab_size
        self._max_rows = min(model.plan.max_rows, limits.context)
        self._untried = {shard: list(variants[shard.device]) for shard in model.shards}
        for shard in model.shards:
            self._compile_next(shard)

    def check(self) -> None:
        """Check the shards that have not passed yet, and step down until all pass."""
        while unchecked := [shard for shard in self._model.shards if self._needs_check(shard)]:
            try:
                self._check_shards(unchecked)
            except WrongResult as error:
                self._step_down(error)
            else:
                for shard in unchecked:
                    self._record(shard, "checked")
                return

    def drop_slower_kernels(self, shard: CpuShard) -> None:
        """Some instructions pay only on some CPUs. The results are the same either way."""
        untried = self._untried[shard]
        if not (shard.variant.instruction_set.may_be_slower and untried):
            return
        if self._record_path(shard, "faster").exists():
            return
        if not self._record_path(shard, "slower").exists():
            own = shard.launcher
            own_s = time_prompt(self._model, self._max_rows, self._vocabulary)
            try:
                shard.launcher = shard.new_launcher(untried[0])
            except (InvalidSettings, OSError):
                return  # the kernels in hand have passed their check
            is_faster = own_s < time_prompt(self._model, self._max_rows, self._vocabulary)
            shard.launcher = own
            self._record(shard, "faster" if is_faster else "slower")
            if is_faster:
                return
        untried.insert(1, shard.variant)  # to fall back on
        self._compile_next(shard)

    def _needs_check(self, shard: Shard) -> bool:
        return shard.variant.name != "portable" and not self._record_path(shard, "checked").exists()

    def _check_shards(self, shards: Sequence[Shard]) -> None:
        for shard in shards:
            if isinstance(shard, CpuShard):
                portable = shard.new_launcher(CHECKING_VARIANT)
                check_cpu(self._model, shard, portable, self._max_rows, self._vocabulary)
        if any(shard.variant.name == "gpu" for shard in shards):
            from ._check.passes import check_model  # it imports pyopencl

            is_encoder = self._file.task != "generate"
            check_model(self._model, shards, self._limits, self._vocabulary, is_encoder)

    def _step_down(self, error: WrongResult) -> None:
        shard = error.shard
        problem = f"on {shard.device.name}, the kernel {error}"
        if not self._untried[shard]:
            fix = "update its driver, or use --gpus 0 or --backend llamacpp"
            if isinstance(shard, CpuShard):
                fix = "use --backend llamacpp"
            raise InvalidSettings(f"{problem}; {fix}") from None
        logger.warning("%s; trying the %s", problem, self._untried[shard][0])
        self._compile_next(shard)

    def _compile_next(self, shard: Shard) -> None:
        """Compile the first of the variants that compiles, and take it off the list."""
        untried = self._untried[shard]
        while True:
            try:
                return shard.compile(untried.pop(0))
            except InvalidSettings as error:
                if not untried:
                    raise
                logger.warning("%s; trying the %s", error.cause, untried[0])

    def _record(self, shard: Shard, finding: str) -> None:
        path = self._record_path(shard, finding)
        with contextlib.suppress(OSError):  # the next load then finds it out again
            path.parent.mkdir(exist_ok=True)
            path.touch()

    def _record_path(self, shard: Shard, finding: str) -> Path:
        device, file = shard.device, self._file
        steps = list(dict.fromkeys(step.signature for step in shard.plan.steps))
        sizes = (
            file.size_bytes,
            file.path.stat().st_mtime_ns,
            self._model.plan.max_rows,
            min(self._limits.context, 1024),
        )
        driver = (device.name, device.driver, device.driver_version)
        key = repr((*driver, shard.fingerprint, steps, sizes))
        return self._model.cache_folder / finding / hashlib.sha256(key.encode()).hexdigest()
