"""Chooses a device's variant of the kernels, and joins their files into one program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from booster_core import InvalidSettings

from .._graph import sizes
from .._graph.graph import Graph
from .._graph.operations import Attend, Function, Index
from .._model.codebooks import codebooks
from .._model.types import TYPES, Rounding
from .._options import CacheType, Kernels
from .._plan.plan import RowSet
from .._plan.pools import Pool
from .discovery import Device
from .packing import OPERATION_WORDS, declarations

_MOST_GPU_QUERIES = 8  # each takes registers
_CHOICES = (Function, Index, Rounding, RowSet, Pool)
_SIZES = ("PAGE", "CHUNK", "LARGEST_HEAD", "BAND", "FEW_ROWS", "MANY_ROWS")
_OPERATIONS = ("arithmetic", "norms", "rope", "cache", "merge", "experts", "recurrence", "rows")


@dataclass(frozen=True)
class Variant:
    name: Kernels
    team: int = 1
    most_head: int = 0
    """A GPU's attention has arrays for heads of this size, and for this many queries."""
    most_queries: int = 0
    has_vnni: bool = False

    @property
    def tile(self) -> int:
        return 32 if self.name == "gpu" else 16


def choose_variant(device: Device, graph: Graph, wanted: Kernels | None) -> Variant:
    team = min(1 << device.team.bit_length() - 1, 128)
    attends = [operation for _, operation in graph.operations if isinstance(operation, Attend)]
    head = max((attend.head for attend in attends), default=32)
    group = max((attend.group for attend in attends), default=1)
    fitting = min(device.local_bytes // (4 * (head + sizes.CHUNK + team)), _MOST_GPU_QUERIES)
    possible: dict[Kernels, bool] = {
        "gpu": team >= 32 and fitting > 0 and device.local_bytes >= 4096,
        "x86": device.has_avx2,
        "portable": True,
    }
    # The portable kernels would use a few of a GPU's thousands of lanes.
    name = wanted or ("gpu" if device.is_gpu else "x86" if device.has_avx2 else "portable")
    if not possible[name]:
        others = " or ".join(other for other in possible if possible[other])
        raise InvalidSettings(
            f"{device.name} cannot run the {name} kernels; use -o kernels={others}"
        )
    if name == "gpu":
        return Variant(name, team, head, min(group, fitting))
    return Variant(name, has_vnni=device.has_vnni)


def write_source(variant: Variant, types: Sequence[str], cache_type: CacheType) -> str:
    """On a CPU, all models with the same types of weights share one compiled program."""
    gpu, x86 = variant.name == "gpu", variant.name == "x86"
    constants: dict[str, object] = {
        **{each.name: each.value for choice in _CHOICES for each in choice},
        **{name: getattr(sizes, name) for name in _SIZES},
        **{name: number for number, name in enumerate(types)},
        "EACH_TYPE(X)": " ".join(f"X({name})" for name in types),
        "OPERATION_WORDS": OPERATION_WORDS,
        "CACHES_BYTES": int(cache_type == "q8_0"),
        "X86": int(x86),
        "HAS_VNNI": int(variant.has_vnni),
        "TEAM": variant.team,
        "TILE": variant.tile,
        "MOST_HEAD": variant.most_head,
        "MOST_QUERIES": variant.most_queries,
    }
    parts = [*_define(constants), *_read("step"), *declarations()]
    parts += _read("batch", "math", "cpu/x86" if x86 else "portable", "team", "lanes")
    if x86:
        parts += _read("cpu/rounding")
    parts += _read(*(f"operations/{name}" for name in _OPERATIONS))
    parts += _read("gpu/kernels", "gpu/attend") if gpu else _read("cpu/attend", "cpu/matmul")
    for name in types:
        parts += _for_type(variant, name)
    return "\n".join([*parts, *(() if gpu else _read("cpu/run"))])


def _for_type(variant: Variant, name: str) -> Iterator[str]:
    kind = TYPES[name]
    traits = {
        "T(name)": f"name##_{name}",
        "BLOCK_VALUES": kind.values,
        "BLOCK_HALVES": kind.halves,
        "BLOCK_WORDS": kind.words,
        "LARGEST_CODE": kind.largest_code,
        "SIGNED_CODES": int(kind.signed),
        "POINTS": kind.points,
        "SCALES": kind.scales,
    }
    yield from _define(traits)
    for table, words in codebooks(name, has_grid=kind.points > 0).items():
        yield f"constant uint T({table})[] = {{{', '.join(f'{word}u' for word in words)}}};"
    in_integers = variant.name == "x86" and kind.largest_code
    on_cpu = "cpu/matmul_int" if in_integers else "cpu/matmul_float"
    yield from _read(f"types/{name.lower()}", "matrix")
    yield from _read("gpu/matmul" if variant.name == "gpu" else on_cpu)
    yield from (f"#undef {trait.partition('(')[0]}" for trait in traits)


def _define(constants: Mapping[str, object]) -> Iterator[str]:
    return (f"#define {name} {value}" for name, value in constants.items())


def _read(*names: str) -> Iterator[str]:
    for name in names:
        yield f'#line 1 "{name}.cl"'
        yield files("booster_backend_opencl").joinpath(f"kernels/{name}.cl").read_text("utf-8")
