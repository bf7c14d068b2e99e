"""Keeps the measured speeds of backends, each in a small file under `cache/speeds`.

A file's name is a digest of all that the speed depends on, so after a change none is found. A
failure, or a measurement on a busy GPU, may be an accident. Such a doubtful record expires soon,
but lasts longer each time that it comes back.
"""

import hashlib
import json
import logging
import platform
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

from booster_core._hooks.registry import Plugins, installed
from booster_core._models.locate import ModelFiles
from booster_core._models.memory_plan import MemoryPlan
from booster_core._models.speed import Speed
from booster_core._system.home import home
from booster_core._system.resources import usable_cores

logger = logging.getLogger(__name__)

_MINUTE_S = 60
_DAY_S = 86400
# By how many doubtful results came in a row. Even a sound result expires in the end, as another
# program may have used the GPU, and not every driver tells its version.
_LIFETIMES_S = (30 * _DAY_S, 10 * _MINUTE_S, 120 * _MINUTE_S, _DAY_S, 7 * _DAY_S)


@dataclass(frozen=True)
class _Record:
    speed: Speed
    measured_at: float
    doubts: int


class SpeedFiles:
    """Each Speed on record. What cannot be written is kept while this process lives."""

    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins
        self._unwritten: dict[Path, _Record] = {}

    def get(self, backend: str, files: ModelFiles, memory: MemoryPlan) -> Speed | None:
        record = self._read(self._path(backend, files, memory))
        if record and 0 <= time.time() - record.measured_at < _LIFETIMES_S[record.doubts]:
            return record.speed
        return None

    def put(
        self, backend: str, files: ModelFiles, memory: MemoryPlan, speed: Speed, gpu_was_busy: bool
    ) -> None:
        path, doubts = self._path(backend, files, memory), 0
        if speed.problem or gpu_was_busy:
            earlier = self._read(path)
            doubts = min(earlier.doubts + 1, len(_LIFETIMES_S) - 1) if earlier else 1
        record = _Record(speed, time.time(), doubts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(record)))  # half a file is read as none
            self._unwritten.pop(path, None)
        except OSError as error:
            logger.warning("%s will be measured again after a restart: %s", backend, error)
            self._unwritten[path] = record

    def _read(self, path: Path) -> _Record | None:
        """None for a file that is missing or damaged."""
        if path in self._unwritten:
            return self._unwritten[path]
        with suppress(OSError, ValueError, TypeError, KeyError, OverflowError):
            data = json.loads(path.read_bytes())
            speed, doubts = Speed(**data["speed"]), int(data["doubts"])
            is_whole = speed.problem or (speed.prefill_rate > 0 and speed.decode_rate > 0)
            if is_whole and doubts in range(len(_LIFETIMES_S)):
                return _Record(speed, float(data["measured_at"]), doubts)
        return None

    def _path(self, backend: str, files: ModelFiles, memory: MemoryPlan) -> Path:
        plugin = self._plugins.get("backend", backend).plugin
        key = backend, _code(plugin), self._hardware, _model(files), _layout(memory)
        return home() / "cache" / "speeds" / f"{_digest(key)}.json"

    @cached_property
    def _hardware(self) -> object:
        """A backend need not tell its driver's version, so the system is asked too."""
        from .probe import probe  # only a load with rival backends pays for this import

        machine = probe()
        gpus = [(gpu.name, gpu.driver) for gpu in machine.gpus]
        return machine.cpu_name, gpus, platform.release()


def _model(files: ModelFiles) -> object:
    """Speed depends on the shapes and types of weights, so a moved or copied file is the same."""
    return [
        (file.architecture, file.quant, file.parameters, file.size_bytes)
        for file in (files.model, *files.adapters)
    ]


def _layout(memory: MemoryPlan) -> object:
    """Each GPU's share of the weights counts in tenths, as free memory varies from load to load."""
    settings = memory.estimate.settings
    weights = {device: each.weight_bytes for device, each in memory.peak.items()}
    total = max(sum(weights.values()), 1)
    gpus = [
        (gpu.name, gpu.driver, round(10 * weights[number] / total))
        for number, gpu in enumerate(memory.gpus)
        if number in weights
    ]
    threads = settings.threads or usable_cores()
    options = sorted(settings.backend_options.items())
    return gpus, None in memory.devices, threads, settings.batch_tokens, options


def _code(plugin: str) -> object:
    """A plugin's version, its files, and the builds of the packages that it needs.

    The version alone would miss an edit in a checkout, and a CUDA build that replaces a Vulkan one.
    """
    from .packages import requirements

    point = next((point for point in installed() if point.name == plugin), None)
    if not point or not point.dist:
        return None
    parts: list[object] = [point.dist.version]
    for need in requirements(point.dist):
        with suppress(PackageNotFoundError):
            package = distribution(need.name)
            parts.append(package.read_text("RECORD") or package.version)  # it has the files' hashes
    spec = find_spec(point.module)
    folders = spec.submodule_search_locations if spec else None
    with suppress(OSError):
        for path in sorted(path for folder in folders or () for path in Path(folder).rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                parts.append((path.name, path.stat().st_size, path.stat().st_mtime_ns))
    return parts


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:24]
