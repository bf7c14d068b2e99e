"""Chooses a device's variant of the kernels, and joins their files into one program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from booster_core import InvalidSettings

from .._graph import sizes
from .._graph.graph import Graph
from .._graph.operations import Attention, Function, Index
from .._model.codebooks import codebooks
from .._model.types import TYPES, InputQuant
from .._options import CacheType, Kernels
from .._plan.plan import RowSet
from .._plan.pools import Pool
from .discovery import Device
from .packing import OPERATION_WORDS, declarations

_MAX_GPU_QUERIES = 8  # each query takes registers
_ENUMS = (Function, Index, InputQuant, RowSet, Pool)
_SIZES = ("PAGE_TOKENS", "CHUNK_KEYS", "MAX_HEAD_SIZE", "CPU_PANEL_ROWS", "FEW_ROWS", "MANY_ROWS")
# In the order of their dependencies.
_OPERATION_FILES = "arithmetic norms rope kv_cache attention_merge experts recurrence rows"


@dataclass(frozen=True)
class KernelVariant:
    """Which kernels a device runs, and the constants that they are compiled with."""

    name: Kernels
    work_group_size: int = 1
    max_head_size: int = 0
    """A GPU's attention has arrays for heads of this size, and for `max_queries` of them."""
    max_queries: int = 0
    has_vnni: bool = False

    @property
    def tile_rows(self) -> int:
        return 32 if self.name == "gpu" else 16


def choose_variant(device: Device, graph: Graph, wanted: Kernels | None) -> KernelVariant:
    power_of_two = 1 << (device.max_work_group_size.bit_length() - 1)
    work_group_size = min(power_of_two, 128)
    attentions = [op for _, op in graph.operations if isinstance(op, Attention)]
    head_size = max((op.head_size for op in attentions), default=32)
    queries_per_kv = max((op.queries_per_kv for op in attentions), default=1)
    local_bytes_per_query = 4 * (head_size + sizes.CHUNK_KEYS + work_group_size)
    max_queries = min(device.local_bytes // local_bytes_per_query, _MAX_GPU_QUERIES, queries_per_kv)
    can_run: dict[Kernels, bool] = {
        "gpu": work_group_size >= 32 and max_queries > 0 and device.local_bytes >= 4096,
        "x86": device.has_avx2,
        "portable": True,
    }
    # A GPU never defaults to the portable kernels, which would use a few of its thousands of lanes.
    for_cpu: Kernels = "x86" if device.has_avx2 else "portable"
    name = wanted or ("gpu" if device.is_gpu else for_cpu)
    if not can_run[name]:
        others = " or ".join(other for other in can_run if can_run[other])
        raise InvalidSettings(
            f"{device.name} cannot run the {name} kernels; use -o kernels={others}"
        )
    if name == "gpu":
        return KernelVariant(name, work_group_size, head_size, max_queries)
    return KernelVariant(name, has_vnni=device.has_vnni)


def write_source(variant: KernelVariant, types: Sequence[str], cache_type: CacheType) -> str:
    """On a CPU, all models with the same weight types share one source, and so one binary."""
    gpu, x86 = variant.name == "gpu", variant.name == "x86"
    constants: dict[str, object] = {
        **{member.name: member.value for enum in _ENUMS for member in enum},
        **{name: getattr(sizes, name) for name in _SIZES},
        **{name: number for number, name in enumerate(types)},
        "EACH_TYPE(X)": " ".join(f"X({name})" for name in types),
        "OPERATION_WORDS": OPERATION_WORDS,
        "KV_CACHE_Q8": int(cache_type == "q8_0"),
        "X86": int(x86),
        "HAS_VNNI": int(variant.has_vnni),
        "WORK_GROUP_SIZE": variant.work_group_size,
        "TILE": variant.tile_rows,
        "MODEL_HEAD_SIZE": variant.max_head_size,
        "MAX_QUERIES": variant.max_queries,
    }
    parts = [*_define(constants), *_read("structs"), *declarations()]
    parts += _read("batch", "math", "cpu/x86" if x86 else "portable", "work_group", "blocks")
    if x86:
        parts += _read("cpu/quantize")
    parts += _read(*(f"operations/{name}" for name in _OPERATION_FILES.split()))
    parts += _read("gpu/kernels", "gpu/attention") if gpu else _read("cpu/attention", "cpu/matmul")
    for name in types:
        parts += _for_type(variant, name)
    if not gpu:
        parts += _read("cpu/run")
    return "\n".join(parts)


def _for_type(variant: KernelVariant, name: str) -> Iterator[str]:
    """One weight type's decoder and matmul, specialized by macros, as OpenCL C lacks templates."""
    kind = TYPES[name]
    traits = {
        "T(name)": f"name##_{name}",
        "BLOCK_VALUES": kind.block_size,
        "BLOCK_FP16S": kind.fp16s,
        "BLOCK_WORDS": kind.words,
        "MAX_CODE": kind.max_code,
        "SIGNED_CODES": int(kind.signed),
        "POINTS": kind.points,
        "SCALES": kind.scales,
    }
    yield from _define(traits)
    for table, words in codebooks(name, has_grid=kind.points > 0).items():
        yield f"constant uint T({table})[] = {{{', '.join(f'{word}u' for word in words)}}};"
    yield from _read(f"types/{name.lower()}", "dequantize")
    if variant.name == "gpu":
        yield from _read("gpu/matmul")
    elif variant.name == "x86" and kind.is_quantized:
        yield from _read("cpu/matmul_int")
    else:
        yield from _read("cpu/matmul_float")
    yield from (f"#undef {trait.partition('(')[0]}" for trait in traits)


def _define(constants: Mapping[str, object]) -> Iterator[str]:
    return (f"#define {name} {value}" for name, value in constants.items())


def _read(*names: str) -> Iterator[str]:
    for name in names:
        yield f'#line 1 "{name}.cl"'
        yield files("booster_backend_opencl").joinpath(f"kernels/{name}.cl").read_text("utf-8")
