"""Measures the backends that compete for a GPU.

Only the end of its process unloads a backend, and a GPU may not hold two copies of a model. So each
backend is timed in a worker of its own, which is gone before the next one starts.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence

from booster_core._contracts.errors import BoosterError
from booster_core._engine.pod import Pod
from booster_core._engine.worker_process import WorkerProcess
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import BackendPlan
from booster_core._models.locate import ModelFiles
from booster_core._models.speed import Speed
from booster_core._worker.protocol import Measure

from .speed_records import SpeedFiles

logger = logging.getLogger(__name__)

_EXIT_TIMEOUT_S = 15  # a driver may take seconds to free the memory of a process that has ended


class Measurer:
    """The component `backend_measurer`, which gives the Engine each backend's Speed by its name."""

    def __init__(self, plugins: Plugins, pods: Collection[Pod]) -> None:
        self._records = SpeedFiles(plugins)
        self._pods = pods

    async def recall(self, files: ModelFiles, backends: Sequence[BackendPlan]) -> dict[str, Speed]:
        """The speeds that were measured before."""
        speeds = {}
        for each in backends:
            if speed := await asyncio.to_thread(self._records.get, each.name, files, each.memory):
                speeds[each.name] = speed
        return speeds

    async def measure(
        self, pod: Pod, files: ModelFiles, backends: Sequence[BackendPlan], surveyor: WorkerProcess
    ) -> dict[str, Speed]:
        """This ends the worker that made the survey, as its drivers hold a part of the GPU."""
        # A warning, so that the terminal too explains the pause.
        logger.warning(
            "measuring %s on %s, to choose a backend; later loads use the result",
            *(pod.model_name, " and ".join(each.name for each in backends)),
        )
        await surveyor.close(_EXIT_TIMEOUT_S)
        speeds = {}
        for each in backends:
            was_busy = self._gpu_is_busy()
            speed = speeds[each.name] = await _time(pod, Measure(files, each), surveyor)
            was_busy = was_busy or self._gpu_is_busy()
            if speed.problem:
                logger.warning("%s failed when it was measured: %s", each.name, speed.problem)
            put = self._records.put
            await asyncio.to_thread(put, each.name, files, each.memory, speed, was_busy)
        return speeds

    def _gpu_is_busy(self) -> bool:
        return any(pod.leases and pod.loaded and pod.loaded.on_gpu for pod in self._pods)


async def _time(pod: Pod, message: Measure, surveyor: WorkerProcess) -> Speed:
    hang_s = pod.settings.hang_s
    worker = await WorkerProcess.spawn(
        pod.model_name, surveyor.files, shares_cores=surveyor.shares_cores, hang_s=hang_s
    )
    try:
        # The watchdog would miss a driver that spins while it waits for a GPU that hangs.
        async with asyncio.timeout(hang_s):
            speed: Speed = await worker.ask(message)
            return speed
    except TimeoutError:
        return Speed(problem=f"it took more than {hang_s:g} s")
    except BoosterError as error:
        return Speed(problem=str(error.cause))
    finally:
        await worker.close(_EXIT_TIMEOUT_S)
