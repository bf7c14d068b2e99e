"""Chooses a device's variant of the kernels, and joins their files into one program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from booster_core import InvalidSettings

from .._graph.steps import CHUNK, GELU, PAGE, Op
from .._model.model import Model
from .._model.types import TYPES
from .._options import Kernels
from .discovery import Device

BAND = 32
FEW_ROWS, MANY_ROWS = 4, 16


@dataclass(frozen=True)
class Variant:
    name: Kernels
    team: int = 1

    @property
    def tile(self) -> int:
        return 32 if self.name == "gpu" else 16


def choose_variant(device: Device, model: Model, wanted: Kernels | None) -> Variant:
    team = min(1 << device.team.bit_length() - 1, 128)
    attention_bytes = 4 * model.group * (model.head + CHUNK + team)
    possible: dict[Kernels, bool] = {
        "gpu": team >= 32 and max(attention_bytes, 4096) <= device.local_bytes,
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
    return Variant(name, team if name == "gpu" else 1)


def write_source(variant: Variant, model: Model, types: Sequence[str]) -> str:
    """It depends on little of the model, so that a family shares one compiled program."""
    gpu, x86 = variant.name == "gpu", variant.name == "x86"
    constants: dict[str, object] = {
        **{op.name: op.value for op in Op},
        **{name: number for number, name in enumerate(types)},
        "EACH_TYPE(X)": " ".join(f"X({name})" for name in types),
        "X86": int(x86),
        "TEAM": variant.team,
        "TILE": variant.tile,
        "HEAD": model.head,
        "HEAD_VALUES": model.head_values,
        "GROUP": model.group,
        "PAGE": PAGE,
        "CHUNK": CHUNK,
        "BAND": BAND,
        "FEW_ROWS": FEW_ROWS,
        "MANY_ROWS": MANY_ROWS,
        "GELU": GELU,
    }
    parts = [*_define(constants), *_read("step", "math", "cpu/x86" if x86 else "portable")]
    parts += _read(
        "team", "lanes", *["cpu/rounding"] * x86, "feed", "gate", "cache", "rope", "merge"
    )
    parts += _read("gpu/rows", "gpu/attend") if gpu else _read("cpu/attend", "cpu/product")
    for name in types:
        kind = TYPES[name]
        traits = {
            "T(name)": f"name##_{name}",
            "BLOCK_VALUES": kind.values,
            "BLOCK_HALVES": kind.halves,
            "BLOCK_WORDS": kind.words,
            "LARGEST_CODE": kind.largest_code,
            "SCALES": kind.scales,
        }
        product = "cpu/product_int" if x86 and kind.largest_code else "cpu/product_float"
        parts += _define(traits)
        parts += _read(f"types/{name.lower()}", "matrix", "gpu/product" if gpu else product)
        parts += (f"#undef {trait.partition('(')[0]}" for trait in traits)
    return "\n".join([*parts, *(() if gpu else _read("cpu/run"))])


def _define(constants: Mapping[str, object]) -> Iterator[str]:
    return (f"#define {name} {value}" for name, value in constants.items())


def _read(*names: str) -> Iterator[str]:
    for name in names:
        yield f'#line 1 "{name}.cl"'
        yield files("booster_backend_opencl").joinpath(f"kernels/{name}.cl").read_text("utf-8")
