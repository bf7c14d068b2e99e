"""Chooses a device's variant of the kernels, and joins their files into programs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from booster_core import InvalidSettings

from .._graph import sizes
from .._graph.operations import Function, Index
from .._model.codebooks import codebooks
from .._model.types import TYPES, InputQuant
from .._options import CacheType, Kernels, Options
from .._plan.plan import RowSet
from .._plan.pools import Pool
from .discovery import Device
from .packing import OPERATION_WORDS, TYPE_NUMBERS, fused_declarations, operation_declarations

_ENUMS = (Function, Index, InputQuant, RowSet, Pool)
_SIZES = ("PAGE_TOKENS", "CHUNK_KEYS", "MAX_HEAD_SIZE", "CPU_PANEL_ROWS")

# Files are listed in the order of their dependencies.
_ROW_OPERATIONS = [
    f"operations/{name}" for name in ["arithmetic", "norms", "rope", "kv_cache", "experts"]
]
_CPU_OPERATIONS = ["cpu/attention_merge", "cpu/experts", "cpu/recurrence", "operations/rows"]
_MATMUL = ["operations/experts", "gpu/matmul"]
_ATTENTION = ["operations/kv_cache", "gpu/heads"]
_GPU_FILES = {
    "run_rows": [*_ROW_OPERATIONS, "gpu/routing", "operations/rows"],
    "sort_by_expert": ["operations/experts"],
    "matmul_few": _MATMUL,
    "matmul_many": _MATMUL,
    "store_kv": _ATTENTION,
    "attend_row": _ATTENTION,
    "attend_tile": [*_ATTENTION, "gpu/query_tile"],
}
"""What a GPU's kernel needs before its own file, which has the kernel's name."""
_GPU_TYPE_FILES = {
    "matmul_few": ["gpu/strips", "gpu/matmul_few_type"],
    "matmul_many": ["gpu/strips"],
}
"""What it needs for each of its weight types, after the type's decoder."""


@dataclass(frozen=True)
class KernelVariant:
    """Which kernels a device runs, and which of its instructions they use."""

    name: Kernels
    has_vnni: bool = False
    uses_intrinsics: bool = False
    """Whether a GPU's kernels use its maker's own instructions, and not only OpenCL C."""
    uses_khr_dot: bool = False
    nvidia_sm: int = 0

    @property
    def tile_rows(self) -> int:
        return 32 if self.name == "gpu" else 16

    def __str__(self) -> str:
        is_plain = self.name == "gpu" and not self.uses_intrinsics
        return "gpu kernels without intrinsics" if is_plain else f"{self.name} kernels"


def choose_variants(device: Device, options: Options) -> list[KernelVariant]:
    """The best variant, and then those to step down to if a GPU's driver fails with it."""
    can_run: dict[Kernels, bool] = {
        "gpu": device.max_work_group_size >= sizes.MIN_WORK_GROUP_SIZE
        and device.local_bytes >= sizes.MIN_LOCAL_BYTES,
        "x86": device.has_avx2,
        "portable": True,
    }
    # A GPU never defaults to the portable kernels, which would use a few of its thousands of lanes.
    for_cpu: Kernels = "x86" if device.has_avx2 else "portable"
    name = options.kernels or ("gpu" if device.is_gpu else for_cpu)
    if not can_run[name]:
        others = " or ".join(other for other in can_run if can_run[other])
        raise InvalidSettings(
            f"{device.name} cannot run the {name} kernels; use -o kernels={others}"
        )
    if name != "gpu":
        return [KernelVariant(name, has_vnni=device.has_vnni)]
    variants = [KernelVariant(name, nvidia_sm=device.nvidia_sm)]
    if options.intrinsics:
        uses_khr_dot = device.has_khr_dot and not device.nvidia_sm
        variants.insert(0, replace(variants[0], uses_intrinsics=True, uses_khr_dot=uses_khr_dot))
    return variants


def cpu_source(variant: KernelVariant, types: Sequence[str], cache_type: CacheType) -> str:
    """All models with the same weight types share one source, and so one binary."""
    x86 = variant.name == "x86"
    constants = {"X86": int(x86), "HAS_VNNI": int(variant.has_vnni), "WORK_GROUP_SIZE": 1}
    parts = [*_preamble(variant, types, cache_type, constants)]
    parts += _read("cpu/x86" if x86 else "portable", "work_group", "blocks")
    if x86:
        parts += _read("cpu/quantize")
    parts += _read(*_ROW_OPERATIONS, *_CPU_OPERATIONS, "cpu/attention", "cpu/matmul")
    for name in types:
        is_integer = x86 and TYPES[name].is_quantized
        parts += _for_type(name, ["cpu/matmul_int" if is_integer else "cpu/matmul_float"])
        parts += _forget_type(name)
    return "\n".join([*parts, *_read("cpu/run")])


def gpu_source(
    variant: KernelVariant,
    kernel: str,
    types: Sequence[str],
    cache_type: CacheType,
    constants: Mapping[str, int],
) -> str:
    """The program for one kernel of `kernels/gpu`."""
    instructions = {
        "X86": 0,
        "USE_INTRINSICS": int(variant.uses_intrinsics),
        "HAS_KHR_DOT": int(variant.uses_khr_dot),
        "NVIDIA_SM": variant.nvidia_sm,
    }
    parts = [*_preamble(variant, types, cache_type, {**instructions, **constants})]
    parts += [*fused_declarations(), *_read("portable", "work_group", "gpu/intrinsics")]
    parts += _read("blocks", "gpu/inputs", *_GPU_FILES.get(kernel, ()))
    for name in types:
        parts += _for_type(name, _GPU_TYPE_FILES.get(kernel, ()))
        if len(types) > 1:  # a kernel for one type keeps its macros
            parts += _forget_type(name)
    return "\n".join([*parts, *_read(f"gpu/{kernel}")])


def _preamble(
    variant: KernelVariant, types: Sequence[str], cache_type: CacheType, own: Mapping[str, int]
) -> Iterator[str]:
    constants: dict[str, object] = {
        **{member.name: member.value for enum in _ENUMS for member in enum},
        **{name: getattr(sizes, name) for name in _SIZES},
        **{name: TYPE_NUMBERS[name] for name in types},
        "EACH_TYPE(X)": " ".join(f"X({name})" for name in types),
        "OPERATION_WORDS": OPERATION_WORDS,
        "KV_CACHE_Q8": int(cache_type == "q8_0"),
        "TILE": variant.tile_rows,
        **own,
    }
    yield from (*_define(constants), *_read("structs"), *operation_declarations())
    yield from _read("batch", "math")


def _for_type(name: str, own_files: Sequence[str]) -> Iterator[str]:
    """One weight type's decoder and matmul, specialized by macros, as OpenCL C lacks templates."""
    yield from _define(_traits(name))
    for table, words in codebooks(name, has_grid=TYPES[name].points > 0).items():
        yield f"constant uint T({table})[] = {{{', '.join(f'{word}u' for word in words)}}};"
    yield from _read(f"types/{name.lower()}", "dequantize", *own_files)


def _forget_type(name: str) -> Iterator[str]:
    return (f"#undef {trait.partition('(')[0]}" for trait in _traits(name))


def _traits(name: str) -> dict[str, object]:
    kind = TYPES[name]
    return {
        "T(name)": f"name##_{name}",
        "BLOCK_VALUES": kind.block_size,
        "BLOCK_FP16S": kind.fp16s,
        "BLOCK_WORDS": kind.words,
        "MAX_CODE": kind.max_code,
        "SIGNED_CODES": int(kind.signed),
        "POINTS": kind.points,
        "SCALES": kind.scales,
    }


def _define(constants: Mapping[str, object]) -> Iterator[str]:
    return (f"#define {name} {value}" for name, value in constants.items())


def _read(*names: str) -> Iterator[str]:
    for name in names:
        yield f'#line 1 "{name}.cl"'
        yield files("booster_backend_opencl").joinpath(f"kernels/{name}.cl").read_text("utf-8")
