"""Compiles a GPU's kernels. Each is a program of its own, so that they compile side by side, and
so that models which differ elsewhere share a kernel's binary."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl

from booster_core import InvalidSettings

from .._graph.sizes import (
    CONVOLVED_TOKENS,
    MAX_EXPERTS,
    MAX_SPLITS,
    MIN_WORK_GROUP_SIZE,
    SHORTLIST_TOKENS,
)
from .._options import CacheType
from .context import DeviceContext
from .source import KernelVariant, gpu_source

logger = logging.getLogger(__name__)

_WARP = 32


@dataclass(frozen=True)
class KernelSpec:
    """A kernel of `kernels/gpu`, and what it is specialized for."""

    name: str
    work_group_size: int = 256
    """The size that suits it best. The device, or the compiled kernel, may allow less."""
    types: tuple[str, ...] = ()
    rows: int = 0
    """For a matmul, the rows of a panel. For `attend_row`, the queries of a work-group."""
    head_size: int = 0


@dataclass(frozen=True)
class CompiledKernel:
    program: cl.Program
    source: str
    constants: Mapping[str, int]


class GpuKernels:
    """The compiled kernels of one GPU."""

    def __init__(
        self,
        context: DeviceContext,
        variant: KernelVariant,
        cache_type: CacheType,
        cache_folder: Path,
    ) -> None:
        self._context, self._variant = context, variant
        self._cache_type, self._cache_folder = cache_type, cache_folder
        self.compiled: dict[KernelSpec, CompiledKernel] = {}

    def compile(self, specs: Collection[KernelSpec], threads: int) -> None:
        """A kernel that needs many registers may allow a smaller work-group than its device does.

        It is then compiled again for half the size, and so are the others of its name, since the
        matmuls of a mixture of experts must agree on the size of a panel.
        """
        limits = {spec.name: self._context.device.max_work_group_size for spec in specs}
        waiting = list(specs)
        while waiting:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(lambda s: self._compile(s, limits[s.name]), waiting))
            self.compiled.update(zip(waiting, results, strict=True))
            lowered = set()
            for spec, compiled in zip(waiting, results, strict=True):
                size = compiled.constants["WORK_GROUP_SIZE"]
                if self._context.work_group_limit(compiled.program, spec.name) < size:
                    logger.debug("%s cannot have work-groups of %d", spec, size)
                    limits[spec.name] = min(limits[spec.name], size // 2)
                    lowered.add(spec.name)
            waiting = [spec for spec in specs if spec.name in lowered]

    def _compile(self, spec: KernelSpec, limit: int) -> CompiledKernel:
        device = self._context.device
        size = spec.work_group_size
        while size > limit:
            size //= 2
        if size < min(spec.work_group_size, MIN_WORK_GROUP_SIZE):
            raise InvalidSettings(
                f"{device.name} allows the kernel {spec.name} only work-groups of {limit}; "
                "use --gpus 0 or --backend llamacpp"
            )
        constants = kernel_constants(spec, size, device.local_bytes)
        source = gpu_source(self._variant, spec.name, spec.types, self._cache_type, constants)
        version = "3.0" if self._variant.uses_khr_dot else "1.2"
        program = self._context.compile(source, self._cache_folder, version)
        return CompiledKernel(program, source, constants)


def kernel_constants(spec: KernelSpec, size: int, local_bytes: int) -> dict[str, int]:
    """The macros of a kernel, for work-groups of at most `size`. The kernels explain them."""
    constants = {"WORK_GROUP_SIZE": size}
    if spec.head_size:
        constants["HEAD_SIZE"] = spec.head_size
    match spec.name:
        case "matmul_few":
            staged = size if spec.rows == 1 else 128
            constants |= _matmul(spec.rows, spec.rows, tiles=1) | {"STAGED_STRIPS": staged}
        case "matmul_many":
            constants |= _matmul(size // 2, _WARP, tiles=4)
        case "tensor_few":
            constants |= _matmul(spec.rows, spec.rows, tiles=1) | {"DECODES_FOUR_ROWS": 1}
        case "tensor_many":
            constants |= _matmul(spec.rows, _WARP, size // _WARP) | {"DECODES_FOUR_ROWS": 1}
        case "tensor_attend":
            constants["TILE_QUERIES"] = size // 2
        case "attend_row":
            pages = min(max(2 * size // spec.head_size, 1), 8)
            constants |= {"QUERIES": spec.rows, "CHUNK_PAGES": pages, "MAX_SPLITS": MAX_SPLITS}
        case "attend_tile":
            queries = size // 4
            while queries * (4 * spec.head_size + 216) + 512 > local_bytes:  # its `Shared`
                queries //= 2
            constants |= {"WORK_GROUP_SIZE": 4 * queries, "TILE_QUERIES": queries}
        case "sort_by_expert":
            constants["MAX_EXPERTS"] = MAX_EXPERTS
        case "convolve":
            constants["CONVOLVED_TOKENS"] = CONVOLVED_TOKENS
        case "shortlist":
            constants["SHORTLIST_TOKENS"] = SHORTLIST_TOKENS
    return constants


def _matmul(panel_rows: int, pass_rows: int, tiles: int) -> dict[str, int]:
    return {"PANEL_ROWS": panel_rows, "PASS_ROWS": pass_rows, "TASK_TILES": tiles}
