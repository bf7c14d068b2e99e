"""The instruction sets that have kernels, and which of them this CPU has."""

import ctypes
import sys
from collections.abc import Set
from dataclasses import dataclass


@dataclass(frozen=True)
class InstructionSet:
    """How the kernels are compiled for one kind of CPU."""

    name: str
    files: tuple[str, ...]
    """Its primitives, in `kernels/isa`."""
    flags: tuple[str, ...] = ()
    macros: frozenset[str] = frozenset()
    """What Clang defines for a CPU that has it."""
    may_be_slower: bool = False
    """Whether some CPUs that have it are as fast with the next set, so that a timing decides."""


def _row(
    name: str, files: str, flags: str, macros: str, *, may_be_slower: bool = False
) -> InstructionSet:
    return InstructionSet(
        name, tuple(files.split()), tuple(flags.split()), frozenset(macros.split()), may_be_slower
    )


_AVX2 = "__AVX2__ __FMA__ __F16C__ __BMI__ __BMI2__ __LZCNT__ __MOVBE__"
_AVX512 = f"{_AVX2} __AVX512BW__ __AVX512CD__ __AVX512DQ__ __AVX512VL__"
_V3, _V4 = "-march=x86-64-v3", "-march=x86-64-v4 -mprefer-vector-width=512"

X86 = (
    _row(
        "amx",
        "x86 avx512_vnni amx",
        f"{_V4} -mavx512vnni -mamx-tile -mamx-int8",
        f"{_AVX512} __AVX512VNNI__ __AMX_TILE__ __AMX_INT8__",
        may_be_slower=True,
    ),
    _row("avx512_vnni", "x86 avx512_vnni", f"{_V4} -mavx512vnni", f"{_AVX512} __AVX512VNNI__"),
    _row("avx512", "x86 avx2", _V4, _AVX512),
    _row("avx_vnni", "x86 avx_vnni", f"{_V3} -mavxvnni", f"{_AVX2} __AVXVNNI__"),
    _row("avx2", "x86 avx2", _V3, _AVX2),
)
ARM = (
    _row(
        "i8mm",
        "neon i8mm",
        "-march=armv8.2-a+dotprod+i8mm",
        "__ARM_FEATURE_DOTPROD __ARM_FEATURE_MATMUL_INT8",
        may_be_slower=True,
    ),
    _row("neon", "neon", "-march=armv8.2-a+dotprod", "__ARM_FEATURE_DOTPROD"),
)
"""Each family's sets, the best first."""
PORTABLE = InstructionSet("portable", ("portable",))
BY_NAME = {each.name: each for each in (*X86, *ARM, PORTABLE)}


def supported_sets(macros: Set[str]) -> list[InstructionSet]:
    """The sets that a CPU with these macros can run, the best first, without the portable one."""
    found = [each for each in (*X86, *ARM) if each.macros <= macros]
    return [each for each in found if each.name != "amx" or _may_use_amx()]


def _may_use_amx() -> bool:
    """Linux kills a process that uses AMX's registers without having asked for them."""
    if sys.platform != "linux":
        return True
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    arguments = map(ctypes.c_long, (arch_prctl, request_permission, tile_data))
    return bool(ctypes.CDLL(None).syscall(*arguments) == 0)
