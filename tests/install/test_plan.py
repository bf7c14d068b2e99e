"""The plan for llama.cpp, on described machines."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from booster_cmd_setup.llamacpp_plan import plan_llamacpp
from booster_cmd_setup.machine import Toolchain
from booster_core import InvalidSettings
from support.machines import LAPTOP_GPU, MACHINES, radeon
from support.machines import machine as described

BARE = Toolchain()
FULL = Toolchain(
    compiler="c++",
    cuda_compiler="nvcc",
    cuda_version=(12, 6),
    cuda_runtimes=frozenset({12}),
    hip_compiler="clang++",
    hip_runtimes=frozenset({7}),
    hip_targets=frozenset({"gfx1100"}),
    vulkan_loader=True,
    nvidia_vulkan=True,
    shader_compiler="glslc",
)
LAPTOP = MACHINES["wsl2 laptop"]


@pytest.mark.parametrize(
    ("name", "accelerator", "index", "flag", "without_toolkits"),
    [
        ("wsl2 laptop", "cuda", "cu125", "-DCMAKE_CUDA_ARCHITECTURES=86", "cuda"),
        ("windows laptop", "cuda", "cu125", "-DGGML_CUDA=ON", "cpu"),
        ("apple silicon", "metal", "metal", "-DGGML_METAL=ON", "metal"),
        ("intel mac", "cpu", None, "-DCMAKE_OSX_ARCHITECTURES=x86_64", "cpu"),
        ("arm linux", "cpu", "cpu", "-DGGML_NATIVE=ON", "cpu"),
        ("amd gpu", "rocm", "rocm72", "-DGGML_HIP=ON", "cpu"),
        ("two 3090s", "cuda", "cu125", "-DCMAKE_CUDA_ARCHITECTURES=86", "cuda"),
        ("2 GB container", "cpu", "cpu", "-DGGML_NATIVE=ON", "cpu"),
    ],
)
def test_each_machine_gets_its_plan(name, accelerator, index, flag, without_toolkits):
    plan = plan_llamacpp(MACHINES[name], FULL)
    assert (plan.accelerator, next(iter(plan.indexes), None)) == (accelerator, index)
    assert flag in plan.arguments
    assert plan.lacks is None
    bare = plan_llamacpp(MACHINES[name], BARE)
    assert bare.accelerator == without_toolkits
    assert "C++ compiler" in bare.lacks
    assert any("to use the" in note for note in bare.notes) == (accelerator != without_toolkits)


@pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))
def test_metal_is_only_ever_planned_on_macos(machine):
    words = []
    for accelerator in (None, "cpu", "cuda", "metal", "rocm", "vulkan"):
        for flags in ("", "-DGGML_METAL=on", "-D LLAMA_METAL:BOOL=1"):
            with suppress(InvalidSettings):
                plan = plan_llamacpp(machine, FULL, accelerator=accelerator, cmake_args=flags)
                words += [*plan.arguments, *plan.indexes]
    assert ("metal" in " ".join(words).lower()) == (machine.os == "macos")


@pytest.mark.parametrize(
    ("name", "flags", "accelerator", "cause"),
    [
        ("wsl2 laptop", "-DGGML_METAL=on", None, "Metal exists only on macOS; remove the flag"),
        ("wsl2 laptop", "-DGGML_BLAS_VENDOR=Apple", None, "only on macOS"),
        ("wsl2 laptop", "-DLLAMA_CUBLAS=on", None, "write -DGGML_CUDA=ON"),
        ("wsl2 laptop", "-DGGML_AVX512=ON", None, "no AVX512F"),
        ("wsl2 laptop", "GGML_CUDA=1", None, "-DNAME=VALUE"),
        ("wsl2 laptop", "-DA='b", None, "quotes"),
        ("wsl2 laptop", "-DGGML_CUDA=OFF", "cuda", "contradicts"),
        ("wsl2 laptop", "-DGGML_CUDA=ON", "cpu", "contradicts"),
        ("apple silicon", "-DGGML_CUDA=ON", None, "through Metal"),
        ("apple silicon", "-DGGML_METAL=OFF", None, "--gpus 0"),
        ("apple silicon", "", "cpu", "--gpus 0"),
        ("amd gpu", "", "cuda", "needs an NVIDIA GPU"),
        ("two 3090s", "-DGGML_HIP=ON", None, "needs an AMD GPU"),
    ],
)
def test_what_cannot_work_is_refused(name, flags, accelerator, cause):
    with pytest.raises(InvalidSettings, match=cause):
        plan_llamacpp(MACHINES[name], FULL, accelerator=accelerator, cmake_args=flags)


@pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))
def test_each_of_our_flags_can_be_overridden(machine):
    for ours in plan_llamacpp(machine, FULL).arguments:
        theirs = f"{ours.partition('=')[0]}={'OFF' if ours.endswith('=ON') else 'other'}"
        if "METAL" not in ours:
            plan = plan_llamacpp(machine, FULL, cmake_args=theirs)
            assert theirs in plan.arguments
            assert ours not in plan.arguments
            assert not plan.indexes


def test_a_flag_that_only_names_the_accelerator_keeps_the_wheel():
    assert plan_llamacpp(LAPTOP, FULL, cmake_args="-DGGML_VULKAN=on").indexes == ("vulkan",)
    assert not plan_llamacpp(LAPTOP, FULL, build=True).indexes


def test_windows_paths_keep_their_separators():
    plan = plan_llamacpp(MACHINES["windows laptop"], FULL, cmake_args=r'-DA="C:\My Tools\cc"')
    assert "-DA=C:/My Tools/cc" in plan.arguments


def test_a_cpu_without_avx2_builds():
    old = replace(MACHINES["2 GB container"], cpu_features=frozenset({"avx"}))
    assert not plan_llamacpp(old, FULL).indexes
    for flag in ("-DGGML_AVX2=OFF", "-DGGML_NATIVE=OFF", "-DGGML_FMA=OFF"):
        off = {f"-DGGML_{name}=OFF" for name in ("NATIVE", "AVX2", "FMA", "F16C", "BMI2")}
        assert off <= set(plan_llamacpp(old, FULL, cmake_args=flag).arguments)


def test_a_cpu_with_amx_is_told_to_build_and_gets_the_fix_for_gcc():
    plain = MACHINES["2 GB container"]
    plan = plan_llamacpp(replace(plain, cpu_features=plain.cpu_features | {"amx"}), FULL)
    assert "--build" in plan.notes[0]
    (added,) = set(plan.arguments) - set(plan_llamacpp(plain, FULL).arguments)
    assert "-fno-tree-dse" in Path(added.partition("=")[2]).read_text()


def test_memory_limits_the_compilers():
    jobs = [plan_llamacpp(MACHINES[name], FULL).jobs for name in ("2 GB container", "two 3090s")]
    assert jobs == [1, 16]


@pytest.mark.parametrize(
    ("driver", "capability", "toolkit", "index", "lacks"),
    [
        ("535.1", (8, 6), (12, 6), "cu122", None),
        ("580.1", (8, 6), (13, 0), "cu130", None),
        ("566.3", (8, 6), (13, 0), None, "toolkit 12 (13.0 does not suit"),
        ("580.1", (6, 1), (13, 0), None, "toolkit 12 (13.0 does not suit"),
        ("570.1", (12, 0), (12, 4), "cu125", "toolkit 12.8 or a later 12.x (12.4 does not"),
        ("580.1", (12, 0), (11, 8), None, "toolkit 13 (11.8 does not suit"),
    ],
)
def test_cuda_must_suit_the_driver_and_the_card(driver, capability, toolkit, index, lacks):
    gpu = replace(LAPTOP_GPU, driver=driver, compute_capability=capability)
    tools = replace(FULL, cuda_version=toolkit, cuda_runtimes=frozenset(toolkit[:1]))
    windows = replace(MACHINES["windows laptop"], gpus=(gpu,))  # where pip adds no libraries
    plan = plan_llamacpp(windows, tools, accelerator="cuda")
    assert next(iter(plan.indexes), None) == index
    assert lacks in plan.lacks if lacks else plan.lacks is None


def test_an_amd_gpu_without_rocm_gets_vulkan():
    assert plan_llamacpp(MACHINES["amd gpu"], Toolchain(vulkan_loader=True)).indexes == ("vulkan",)


@pytest.mark.parametrize(
    ("os", "targets", "accelerator", "indexes"),
    [
        ("linux", ["gfx1201"], "rocm", ("rocm72",)),
        ("linux", ["gfx1100", "gfx1036"], "rocm", ("rocm72",)),  # beside a Ryzen's own graphics
        ("linux", ["gfx1100", "gfx906"], "vulkan", ("vulkan",)),
        ("linux", ["gfx1031"], "vulkan", ("vulkan",)),
        ("windows", ["gfx1031"], "rocm", ("hip-radeon",)),
        ("windows", ["gfx1010"], "vulkan", ("vulkan",)),
        ("linux", ["gfx950"], "rocm", ()),
        ("linux", [], "vulkan", ("vulkan",)),
    ],
)
def test_an_amd_card_gets_no_wheel_that_lacks_its_code(os, targets, accelerator, indexes):
    pc, tools = described(os, 32, radeon(None, 16)), replace(FULL, hip_targets=frozenset(targets))
    plan = plan_llamacpp(pc, tools)
    assert (plan.accelerator, plan.indexes) == (accelerator, indexes)
    asked = plan_llamacpp(pc, tools, accelerator="rocm")
    assert asked.indexes == (indexes if accelerator == "rocm" else ())


def test_a_card_that_the_rocm_wheel_lacks_is_told_why_and_can_have_a_build():
    pc = described("linux", 32, radeon("gfx1031", 12))
    tools = replace(FULL, hip_targets=frozenset({"gfx1031"}))
    assert "the ROCm wheel has no code for gfx1031" in plan_llamacpp(pc, tools).why
    assert "-DGPU_TARGETS=gfx1031" in plan_llamacpp(pc, tools, accelerator="rocm").arguments
    (note,) = plan_llamacpp(pc, replace(tools, vulkan_loader=False)).notes
    assert "install the Vulkan SDK" in note


@pytest.mark.parametrize(
    ("target", "has_rocm", "accelerator"),
    [("gfx1151", True, "rocm"), ("gfx1151", False, "vulkan"), ("gfx1103", True, "cpu")],
)
def test_of_the_apus_only_strix_halo_is_used_unasked(target, has_rocm, accelerator):
    pc = described("linux", 128, radeon(target, 64, shares_memory=True))
    tools = FULL if has_rocm else Toolchain(vulkan_loader=True)
    plan = plan_llamacpp(pc, replace(tools, hip_targets=frozenset({target})))
    assert plan.accelerator == accelerator
    assert bool(pc.useful_gpus) == (accelerator != "cpu")
    assert any("--accelerator vulkan" in note for note in plan.notes) == (accelerator == "cpu")


def test_a_python_under_rosetta_is_refused_unless_the_user_insists():
    mac = replace(MACHINES["apple silicon"], emulated_python="x86_64")
    with pytest.raises(InvalidSettings, match="arm64 Python"):
        plan_llamacpp(mac, FULL)
    plan = plan_llamacpp(mac, FULL, accelerator="cpu")
    assert {"-DCMAKE_OSX_ARCHITECTURES=x86_64", "-DGGML_NATIVE=OFF"} <= set(plan.arguments)
    assert not plan.indexes
