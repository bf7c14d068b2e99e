"""The CPU's kernels for each instruction set: choosing, compiling and checking them."""

import ctypes
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from booster_backend_opencl import _warmup
from booster_backend_opencl._device import environment
from booster_backend_opencl._device.source import KernelVariant
from booster_backend_opencl._model.types import TYPES
from booster_backend_opencl._native import compiler, instruction_sets, launcher, threads
from booster_backend_opencl._native.instruction_sets import ARM, BY_NAME, X86, supported_sets
from booster_core import InvalidSettings
from support.logits import opencl, read_through
from support.random_transformers import write_transformer, write_types

HERE = supported_sets(compiler.host_macros())
FEW_TYPES = ["Q4_K", "Q6_K", "Q8_0", "IQ4_XS", "Q5_1", "F16"]

# AMX's instructions as Intel's manual defines them, with the checks that make a real CPU fault.
SOFTWARE_AMX = """
__attribute__((visibility("default"))) int multiplications;
static struct { char palette, unused[15]; short bytes[16]; char rows[16]; } config;
static union { int ints[16]; signed char s[64]; unsigned char u[64]; } tiles[8][16];
#define REQUIRE(condition) if (!(condition)) __builtin_trap()
void soft_tile_loadconfig(const void *from) { __builtin_memcpy(&config, from, 64); }
void soft_tilerelease(void) { config.palette = 0; }
void soft_tilezero(int t) { __builtin_memset(tiles[t], 0, 1024); }
void soft_tileloadd64(int t, const char *from, long stride) {
    REQUIRE(config.palette == 1 && config.rows[t] <= 16 && config.bytes[t] <= 64);
    for (int r = 0; r < config.rows[t]; r++)
        __builtin_memcpy(&tiles[t][r], from + r * stride, config.bytes[t]);
}
void soft_tilestored64(int t, char *to, long stride) {
    for (int r = 0; r < config.rows[t]; r++)
        __builtin_memcpy(to + r * stride, &tiles[t][r], config.bytes[t]);
}
void soft_tdpbsud(int c, int a, int b) {
    REQUIRE(config.rows[c] == config.rows[a] && config.bytes[c] == config.bytes[b]);
    multiplications++;
    REQUIRE(config.bytes[a] == 4 * config.rows[b]);
    for (int m = 0; m < config.rows[c]; m++)
        for (int n = 0; n < config.bytes[c] / 4; n++)
            for (int k = 0; k < config.bytes[a]; k++)
                tiles[c][m].ints[n] += tiles[a][m].s[k] * tiles[b][k / 4].u[4 * n + k % 4];
}
"""
SOFTWARE_AMX_HEADER = """
void soft_tile_loadconfig(const void *), soft_tilerelease(void), soft_tilezero(int);
void soft_tileloadd64(int, const void *, long), soft_tilestored64(int, void *, long);
void soft_tdpbsud(int, int, int);
"""


@pytest.fixture
def miscompile(monkeypatch):
    """Make the compiler get one line wrong, for some instruction sets."""

    def alter(names, right, wrong):
        cpu_sources = launcher.cpu_sources

        def altered(variant, *others):
            sources = cpu_sources(variant, *others)
            assert any(right in source for source in sources)
            return [s.replace(right, wrong) for s in sources] if variant.name in names else sources

        monkeypatch.setattr(launcher, "cpu_sources", altered)

    return alter


@pytest.fixture
def two_sets(monkeypatch, alter_devices):
    """A CPU with two sets, whatever this one has. The first is a copy of the second."""

    def pretend(**changes):
        flags = (*HERE[-1].flags, "-DA_COPY")
        copy = replace(HERE[-1], name="amx", flags=flags, **changes)
        monkeypatch.setitem(BY_NAME, "amx", copy)
        alter_devices(instruction_sets=(copy, HERE[-1]))

    return pretend


@pytest.mark.parametrize(
    ("target", "cpu", "expected"),
    [
        ("x86_64", "sandybridge", ""),
        ("x86_64", "znver3", "avx2"),
        ("x86_64", "alderlake", "avx_vnni avx2"),
        ("x86_64", "skylake_avx512", "avx512 avx2"),
        ("x86_64", "znver4", "avx512_vnni avx512 avx2"),
        ("x86_64", "znver5", "avx512_vnni avx512 avx_vnni avx2"),
        ("x86_64", "sapphirerapids", "amx avx512_vnni avx512 avx_vnni avx2"),
        ("aarch64", "cortex_a72", ""),
        ("aarch64", "apple_m1", "neon"),
        ("aarch64", "apple_m2", "i8mm neon"),
        ("aarch64", "neoverse_v1", "i8mm neon"),
    ],
)
def test_a_cpu_gets_the_sets_that_it_has(monkeypatch, target, cpu, expected):
    monkeypatch.setattr(instruction_sets, "_may_use_amx", lambda: True)
    macros = compiler.cpu_macros(f"{target}-linux-gnu", cpu)
    assert [each.name for each in supported_sets(macros)] == expected.split()


def test_amx_is_left_out_if_the_system_refuses_it():
    flags = Path("/proc/cpuinfo").read_text().split()
    found = supported_sets(X86[0].macros)
    assert (X86[0] in found) == ("amx_int8" in flags)


def test_the_sets_that_are_found_here_are_those_that_linux_lists():
    flags = {"avx2": "avx2", "avx_vnni": "avx_vnni", "avx512": "avx512bw", "amx": "amx_int8"}
    flags |= {"avx512_vnni": "avx512_vnni", "neon": "asimddp", "i8mm": "i8mm"}
    listed = Path("/proc/cpuinfo").read_text().split()
    assert {each.name for each in HERE} == {name for name in flags if flags[name] in listed}


@pytest.mark.parametrize("system", ["linux-gnu", "macos", "windows-gnu"])
@pytest.mark.parametrize("name", [each.name for each in (*X86, *ARM)])
def test_every_set_builds_for_every_system(long, system, name):
    target = f"{'aarch64' if BY_NAME[name] in ARM else 'x86_64'}-{system}"
    folder = Path(os.environ["BOOSTER_KERNEL_CACHE"], "cpu")
    types = list(TYPES) if long and system == "linux-gnu" else ["Q4_K"]
    kernels = launcher.build_kernels(KernelVariant(name), types, "f16", folder, 2, target)
    magic = {"linux-gnu": b"\x7fELF", "macos": b"\xcf\xfa\xed\xfe", "windows-gnu": b"MZ"}[system]
    for library, export in (
        (kernels, b"run_task"),
        (threads.build_pool(folder, target), b"set_up"),
    ):
        assert library.read_bytes().startswith(magic)
        assert export in library.read_bytes()


@pytest.mark.parametrize("name", [each.name for each in HERE])
def test_each_set_that_this_cpu_has_gives_the_same_bits(tmp_path, long, name):
    path = write_types(tmp_path / "m.gguf", "llama", TYPES if long else FEW_TYPES)
    backend = opencl(path, {"kernels": name})
    assert f"{name} kernels" in backend.device
    logits = read_through(backend)
    assert np.array_equal(logits, read_through(opencl(path)))
    assert np.array_equal(logits[:25], read_through(backend, (1, 1, 2, 3, 1, 17)))


def test_the_amx_kernels_are_right_on_a_model_of_its_instructions(
    tmp_path, monkeypatch, alter_devices
):
    path = write_types(tmp_path / "m.gguf", "llama", FEW_TYPES)
    expected = read_through(opencl(path), (37, 16, 1))
    build_library = launcher.build_library

    def in_software(sources, *others, **options):
        texts = (source.text.replace("__builtin_ia32_t", "soft_t") for source in sources)
        altered = [
            compiler.Source(SOFTWARE_AMX_HEADER + text, flags=HERE[-1].flags) for text in texts
        ]
        return build_library([*altered, compiler.Source(SOFTWARE_AMX, ".c")], *others, **options)

    monkeypatch.setitem(BY_NAME, "amx", replace(BY_NAME["amx"], files=("portable", "amx")))
    monkeypatch.setattr(launcher, "build_library", in_software)
    alter_devices(instruction_sets=(BY_NAME["amx"],))
    backend = opencl(path, threads=1)  # the model has one set of registers
    assert "amx kernels" in backend.device
    assert np.array_equal(read_through(backend, (37, 16, 1)), expected)
    assert ctypes.c_int.in_dll(backend._model.shards[0].launcher.kernels, "multiplications").value


@pytest.mark.parametrize(
    ("right", "wrong", "step"),
    [
        ("chunks[n].minimums[pair]", "chunks[n].minimums[0]", "Matmul of Q4_K"),
        ("sum_pair(x, part / 2)", "sum_pair(x, 0)", "Matmul of Q4_K"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("lanes + key > last ?", "lanes + key > last + 1 ?", "Attention"),
                ("a * cos_sin[j] + b", "a * cos_sin[j] - b", "Rope"),
                ("to->scale = largest / 127", "to->scale = largest / 120", "Quantize"),
                ("= bits[i];", "= bits[i ^ 1];", "Attention"),
            ]
        ),
    ],
)
def test_wrong_kernels_give_way_to_the_next_set(
    tmp_path, caplog, two_sets, miscompile, right, wrong, step
):
    path = write_transformer(tmp_path / "m.gguf", kind="Q4_K")
    expected = read_through(opencl(path))
    two_sets()
    miscompile({"amx"}, right, wrong)
    backend = opencl(path)
    assert f"{HERE[-1].name} kernels" in backend.device
    assert step in caplog.text
    assert "differs from the portable one (amx kernels" in caplog.text
    assert np.array_equal(read_through(backend), expected)


def test_the_model_is_refused_if_no_set_is_right(tmp_path, alter_devices, miscompile):
    alter_devices(instruction_sets=HERE[-1:])
    miscompile({HERE[-1].name}, "sum_pair(x, part / 2)", "sum_pair(x, 0)")
    with pytest.raises(
        InvalidSettings, match=r"differs from the portable .* use --backend llamacpp"
    ):
        opencl(write_transformer(tmp_path / "m.gguf", kind="Q4_K"))


@pytest.mark.parametrize(("times", "is_kept"), [([1, 2], True), ([2, 1], False)])
def test_a_set_that_may_be_slower_is_timed_once(tmp_path, monkeypatch, two_sets, times, is_kept):
    two_sets(may_be_slower=True)
    timings, time_prompt = iter(times), _warmup.time_prompt
    monkeypatch.setattr(_warmup, "time_prompt", lambda *a: time_prompt(*a) and next(timings))
    path = write_transformer(tmp_path / "m.gguf", kind="Q4_K")
    assert ["amx" in opencl(path).device for _ in range(2)] == [is_kept] * 2


def test_a_model_is_checked_once(tmp_path, monkeypatch):
    checks = []
    monkeypatch.setattr(_warmup, "check_cpu", lambda *arguments: checks.append(arguments))
    path = write_transformer(tmp_path / "m.gguf", kind="Q4_K")
    for _ in range(2):
        opencl(path, {"kernels": HERE[-1].name})
    assert len(checks) == 1


@pytest.mark.parametrize("damaged", [".so", ".o"])
def test_a_damaged_file_in_the_cache_is_built_again(tmp_path, damaged):
    source = compiler.Source('__attribute__((visibility("default"))) int six = 6;', ".c")
    build = partial(compiler.build_library, [source], compiler.host_target(), tmp_path)
    library = build()
    next(tmp_path.glob(f"*{damaged}")).write_bytes(b"\x7fELF, cut short")
    if damaged == ".o":
        library.unlink()
    assert ctypes.c_int.in_dll(compiler.load_library(build)[0], "six").value == 6


def test_a_cache_that_may_not_run_code_is_not_used(tmp_path, monkeypatch):
    noexec = {tmp_path / "first", tmp_path / "second"}
    monkeypatch.setattr(os, "statvfs", lambda path: Mock(f_flag=os.ST_NOEXEC * (path in noexec)))
    monkeypatch.setattr(environment, "_cleaners", [])
    assert tmp_path not in environment.usable_cache_folder(tmp_path / "first").parents
    environment._cleaners[0].communicate()
    noexec.add(Path(tempfile.gettempdir()))
    with pytest.raises(InvalidSettings, match=r"noexec; name a folder .* BOOSTER_KERNEL_CACHE"):
        environment.usable_cache_folder(tmp_path / "second")
