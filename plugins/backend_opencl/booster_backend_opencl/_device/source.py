"""Chooses a device's variant of the kernels, and joins their files into programs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import cast

from booster_core import InvalidSettings

from .._graph import sizes
from .._graph.operations import Function, Index
from .._graph.values import Pairing
from .._model.codebooks import codebooks
from .._model.types import TYPES, InputQuant
from .._native.instruction_sets import BY_NAME, X86, InstructionSet
from .._options import CacheType, Kernels, Options
from .._plan.plan import RowSet
from .._plan.pools import Pool
from .discovery import Device
from .packing import OPERATION_WORDS, TYPE_NUMBERS, fused_declarations, operation_declarations

_KERNELS = files("booster_backend_opencl").joinpath("kernels")
_ENUMS = (Function, Index, InputQuant, RowSet, Pool, Pairing)
_SIZES = ("PAGE_TOKENS", "CHUNK_KEYS", "MAX_HEAD_SIZE", "CPU_PANEL_ROWS")

# Files are listed in the order of their dependencies.
_ROW_OPERATIONS = [
    f"operations/{name}" for name in ["arithmetic", "norms", "rope", "kv_cache", "experts"]
]
_CPU_FILES = [
    *("cpu/quantize", *_ROW_OPERATIONS, "cpu/attention_merge", "cpu/experts", "cpu/recurrence"),
    *("operations/rows", "cpu/attention", "cpu/matmul", "cpu/run"),
]
_INTEGER_MATMUL = ["cpu/matmul_int", "cpu/matmul_int_row", "cpu/matmul_int_panel"]
_MATMUL = ["operations/experts", "gpu/matmul"]
_ATTENTION = ["operations/kv_cache", "gpu/heads"]
_GPU_FILES = {
    "run_rows": [*_ROW_OPERATIONS, "gpu/routing", "operations/rows"],
    "sort_by_expert": ["operations/experts"],
    "matmul_few": _MATMUL,
    "matmul_many": _MATMUL,
    "tensor_few": _MATMUL,
    "tensor_many": _MATMUL,
    "tensor_attend": [*_ATTENTION, "gpu/query_tile"],
    "store_kv": _ATTENTION,
    "attend_row": _ATTENTION,
    "attend_tile": [*_ATTENTION, "gpu/query_tile"],
}
"""What a GPU's kernel needs before its own file, which has the kernel's name."""
_GPU_TYPE_FILES = {
    "matmul_few": ["gpu/strips", "gpu/matmul_few_type"],
    "matmul_many": ["gpu/strips"],
    "tensor_few": ["gpu/fragments", "gpu/tensor_few_type"],
    "tensor_many": ["gpu/fragments"],
}
"""What it needs for each of its weight types, after the type's decoder."""


@dataclass(frozen=True)
class KernelVariant:
    """Which kernels a device runs, and which of its instructions they use."""

    name: Kernels
    multiplies_floats: bool = False
    """Whether a CPU's matmuls turn quantized weights into floats, and leave their inputs exact."""
    uses_intrinsics: bool = False
    """Whether a GPU's kernels use its maker's own instructions, and not only OpenCL C."""
    uses_khr_dot: bool = False
    min_tensor_rows: int = 0
    """Batches of at least this many rows are multiplied on tensor cores. 0 means never."""
    nvidia_sm: int = 0

    @property
    def tile_rows(self) -> int:
        return 32 if self.name == "gpu" else 16

    @property
    def instruction_set(self) -> InstructionSet:
        return BY_NAME[self.name]

    def uses_tensor_cores(self, batch_rows: int) -> bool:
        return 0 < self.min_tensor_rows <= batch_rows

    def __str__(self) -> str:
        if self.min_tensor_rows:
            return "gpu kernels with tensor cores"
        is_plain = self.name == "gpu" and not self.uses_intrinsics
        return "gpu kernels without intrinsics" if is_plain else f"{self.name} kernels"


def choose_variants(
    device: Device, options: Options, *, has_experts: bool = False
) -> list[KernelVariant]:
    """The best variant, and then those to step down to if it fails its first check."""
    if not device.is_gpu and options.kernels != "gpu":
        return _cpu_variants(device, options.kernels)
    if (
        device.max_work_group_size < sizes.MIN_WORK_GROUP_SIZE
        or device.local_bytes < sizes.MIN_LOCAL_BYTES
    ):
        raise InvalidSettings(
            f"{device.name} cannot run the gpu kernels, as its work-groups or their local memory "
            "are too small; use --gpus 0 or --backend llamacpp"
        )
    variants = [KernelVariant("gpu", nvidia_sm=device.nvidia_sm)]
    if options.intrinsics:
        uses_khr_dot = device.has_khr_dot and not device.nvidia_sm
        variants.insert(0, replace(variants[0], uses_intrinsics=True, uses_khr_dot=uses_khr_dot))
        if options.tensor_cores and device.nvidia_sm >= 80:
            # Integer dot products are quicker for a few rows, and experts share a batch's rows out.
            variants.insert(0, replace(variants[0], min_tensor_rows=33 if has_experts else 5))
    return variants


def _cpu_variants(device: Device, wanted: Kernels | None) -> list[KernelVariant]:
    available = [each.name for each in device.instruction_sets]
    if wanted == "portable" or not (wanted or available):
        return [KernelVariant("portable", multiplies_floats=True)]
    family = [each.name for each in X86] if wanted == "x86" else [wanted]
    names = [name for name in available if not wanted or name in family]
    if not names:
        others = " or ".join([*available, "portable"])
        raise InvalidSettings(f"this CPU cannot run the {wanted} kernels; use -o kernels={others}")
    return [KernelVariant(cast(Kernels, name)) for name in names]


def cpu_sources(variant: KernelVariant, types: Sequence[str], cache_type: CacheType) -> list[str]:
    """The sources of a CPU's object files. Only the last, small one depends on the set of types, so
    the others are compiled once for all models."""
    isa_files = [f"isa/{name}" for name in variant.instruction_set.files]
    headers = [
        *isa_files,
        "cpu/primitives",
        "work_group",
        "blocks",
        "cpu/inputs",
        "cpu/matmul_task",
        "cpu/prefetcher",
    ]

    def source(own_types: Sequence[str], own_cache_type: CacheType, parts: Iterator[str]) -> str:
        preamble = _preamble(variant, own_types, own_cache_type, {"WORK_GROUP_SIZE": 1})
        return "\n".join([*preamble, *_read(*headers), *parts])

    sources = [source([], cache_type, _read(*_CPU_FILES))]
    for name in types:
        is_integer = TYPES[name].is_quantized and not variant.multiplies_floats
        matmul = _INTEGER_MATMUL if is_integer else ["cpu/matmul_float"]
        sources.append(source([name], "f16", _for_type(name, matmul)))
    return [*sources, source(types, "f16", _read("cpu/types"))]


def threads_source(max_threads: int) -> str:
    text = _KERNELS.joinpath("cpu/threads.c").read_text("utf-8")
    return f"#define MAX_THREADS {max_threads}\n{text}"


def gpu_source(
    variant: KernelVariant,
    kernel: str,
    types: Sequence[str],
    cache_type: CacheType,
    constants: Mapping[str, int],
) -> str:
    """The program for one kernel of `kernels/gpu`."""
    instructions = {
        "USE_INTRINSICS": int(variant.uses_intrinsics),
        "HAS_KHR_DOT": int(variant.uses_khr_dot),
        "MIN_TENSOR_ROWS": variant.min_tensor_rows,
        "NVIDIA_SM": variant.nvidia_sm,
    }
    parts = [*_preamble(variant, types, cache_type, {**instructions, **constants})]
    parts += [*fused_declarations(), *_read("gpu/fp16", "work_group", "gpu/intrinsics")]
    if variant.min_tensor_rows:
        parts += _read("gpu/tensor_cores")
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
    yield from _define(constants)
    if variant.name != "gpu":
        yield from _read("cpu/builtins")
    yield from (*_read("structs"), *operation_declarations())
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
    zero_code = kind.zero_code or 0
    return {
        "T(name)": f"name##_{name}",
        "BLOCK_VALUES": kind.block_size,
        "BLOCK_FP16S": kind.fp16s,
        "BLOCK_WORDS": kind.words,
        "MAX_CODE": kind.max_code,
        "ZERO_CODE": f"{zero_code}f" if isinstance(zero_code, float) else zero_code,
        "HAS_MINIMUM": int(kind.zero_code is None),
        "HAS_SUB_SCALES": int(kind.sub_scales),
        "SIGNED_CODES": int(kind.signed),
        "POINTS": kind.points,
        "SCALES": kind.scales,
    }


def _define(constants: Mapping[str, object]) -> Iterator[str]:
    return (f"#define {name} {value}" for name, value in constants.items())


def _read(*names: str) -> Iterator[str]:
    for name in names:
        yield f'#line 1 "{name}.cl"'
        yield _KERNELS.joinpath(f"{name}.cl").read_text("utf-8")
