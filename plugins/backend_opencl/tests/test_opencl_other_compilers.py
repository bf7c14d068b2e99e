"""The GPU kernels on a driver that shares no code with PoCL, and compiled for real GPUs."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from booster_backend_opencl._architectures import build_graph
from booster_backend_opencl._device.discovery import Device
from booster_backend_opencl._device.gpu_choices import KernelChooser
from booster_backend_opencl._device.gpu_kernels import KernelSpec, kernel_constants
from booster_backend_opencl._device.source import choose_variants, gpu_source
from booster_backend_opencl._model.types import TYPES
from booster_backend_opencl._options import Options
from booster_backend_opencl._plan.planner import make_plan
from booster_backend_opencl._plan.split import split_model
from support.core import read_model_file
from support.prepare import apt_install, pip_prefix
from support.random_transformers import write_transformer

pytestmark = pytest.mark.long

ON_INTEL = """
import sys
from pathlib import Path
from booster_backend_opencl import _loading
from support.logits import error, llamacpp, opencl, read_through

path, exact = sys.argv[1:]
devices = _loading.find_devices(2, Path(path).parent, "gpu")
drivers = [device.handle.platform.name for device in devices]
options = {"kernels": "gpu", "devices": drivers.index("Intel(R) OpenCL")}
backend = opencl(path, options)
assert backend._model.shards[0].variant.uses_khr_dot
print(error(read_through(backend), read_through(llamacpp(exact))))
"""
WITH_TENSOR_CORES = f"""
from dataclasses import replace
from pathlib import Path
from booster_backend_opencl import _loading
from booster_backend_opencl._device import gpu_kernels, source

real = source._KERNELS.joinpath("gpu/tensor_cores.cl").read_text()
emulated = Path({str(Path(__file__).with_name("emulated_tensor_cores.cl"))!r}).read_text()
gpu_kernels.gpu_source = lambda *arguments: source.gpu_source(*arguments).replace(real, emulated)
_loading.choose_variants = lambda *arguments, has_experts: [
    replace(source.choose_variants(*arguments)[0], min_tensor_rows=5)
]
{ON_INTEL}
assert "tensor cores" in backend.device
"""


def error_on_intels_driver(path, exact, script=ON_INTEL):
    prefix = pip_prefix("intel-opencl", "intel-opencl-rt==2026.2.1", "intel-cmplr-lib-rt==2026.2.1")
    environment = os.environ | {
        "OCL_ICD_FILENAMES": str(prefix / "lib/libintelocl.so"),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "PYTHONPATH": str(Path(__file__).parents[3] / "tests"),
    }
    command = [sys.executable, "-c", script, path, exact]
    return float(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("arch", ["gemma4", "gpt-oss", "qwen35moe"])
def test_an_architecture_matches_llamacpp_on_intels_driver(tmp_path, arch):
    path = write_transformer(tmp_path / "m.gguf", arch)
    assert error_on_intels_driver(path, path) < 0.002


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("arch", "kind"), [("llama", "Q4_K"), ("gpt-oss", "Q8_0")])
def test_the_tensor_kernels_are_right_with_emulated_instructions(tmp_path, arch, kind):
    shape = {"kind": kind, "hidden": 256}
    path = write_transformer(tmp_path / "m.gguf", arch, **shape)
    exact = write_transformer(tmp_path / "exact.gguf", arch, dequantized=True, **shape)
    assert error_on_intels_driver(path, exact, WITH_TENSOR_CORES) < 0.05


@pytest.mark.timeout(900)
def test_every_type_gives_what_its_values_do_on_intels_driver(tmp_path):
    def write(name, **options):
        kinds = itertools.cycle(TYPES)
        shape = {"layers": 4, "hidden": 256}
        return write_transformer(tmp_path / name, kind=lambda _: next(kinds), **shape, **options)

    assert error_on_intels_driver(write("m.gguf"), write("exact.gguf", dequantized=True)) < 0.05


def compile_kernel(folder, target, spec):
    """The kernel's assembly for an NVIDIA or AMD GPU, and how many of its registers are spilled."""
    if not (shutil.which("clang-19") and Path("/usr/lib/clc/amdgcn--amdhsa.bc").exists()):
        apt_install(["clang-19", "libclc-19"])
    is_nvidia = target.startswith("sm_")
    size, local_bytes = (1024, 48 << 10) if is_nvidia else (256, 64 << 10)
    constants = kernel_constants(spec, min(spec.work_group_size, size), local_bytes)
    source, assembly = folder / "kernel.cl", folder / "kernel.s"
    source.write_text(gpu_source(variant_for(target), spec.name, spec.types, "f16", constants))
    triple = "nvptx64--nvidiacl" if is_nvidia else "amdgcn--amdhsa"
    options = [f"-march={target}", "--cuda-feature=+ptx78"] if is_nvidia else [f"-mcpu={target}"]
    library = [
        "-nogpulib",
        "-Xclang",
        "-mlink-builtin-bitcode",
        "-Xclang",
        f"/usr/lib/clc/{triple}.bc",
    ]
    clang = ["clang-19", "-cl-std=CL1.2", "-O3", "-w", "-S", "-target", triple, *options, *library]
    subprocess.run([*clang, source, "-o", assembly], check=True)
    text = assembly.read_text()
    if not is_nvidia:
        return text, int(re.search(r"\.vgpr_spill_count: *(\d+)", text)[1])
    ptxas = next(pip_prefix("ptxas", "nvidia-cuda-nvcc==13.0.88").glob("**/bin/ptxas"))
    command = [ptxas, "-v", "-arch", target, assembly, "-o", folder / "kernel.cubin"]
    report = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return text, sum(map(int, re.findall(r"(\d+) bytes spill stores", report))) // 4


def variant_for(target):
    sm = int(target[3:]) if target.startswith("sm_") else 0
    limits = {"memory_bytes": 0, "max_work_group_size": 256, "local_bytes": 48 << 10}
    device = Device(name=target, driver="", is_gpu=True, nvidia_sm=sm, **limits)
    return choose_variants(device, Options())[0]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("target", ["sm_75", "sm_90", "gfx906", "gfx1100"])
def test_kernels_fit_their_registers(tmp_path, target):
    shapes = {
        "llama": {"head": 128, "heads": 8, "kv_heads": 2},
        "qwen35moe": {"head": 256, "heads": 8, "kv_heads": 1, "delta_head": 128},
        "gpt-oss": {"head": 64, "heads": 8, "kv_heads": 1},
        "gemma4": {"head": 256, "heads": 8, "kv_heads": 1},
    }
    specs = set()
    for arch, shape in shapes.items():
        kinds = itertools.cycle(["Q4_K", "Q6_K"])
        path = write_transformer(
            tmp_path / "m.gguf", arch, kind=lambda _, k=kinds: next(k), **shape
        )
        graph = build_graph(read_model_file(path))
        (plan,) = make_plan(graph, split_model(graph, [1], "layer"), ["gpu"], 512).device_plans
        for units in (1, 132):
            chooser = KernelChooser(plan.steps, variant_for(target), "f16", units)
            specs |= set(chooser.all_kernels(512))
    specs |= {replace(spec, types=(kind,)) for spec in specs if spec.types for kind in TYPES}
    spills = {spec: compile_kernel(tmp_path, target, spec)[1] for spec in specs}
    # The largest of the tensor kernels fill all 255 registers.
    allowed = {"tensor_many": 32, "tensor_attend": 32}
    assert {spec: n for spec, n in spills.items() if n > allowed.get(spec.name, 0)} == {}


@pytest.mark.parametrize(
    ("target", "instruction"),
    [("sm_75", "dp4a.s32.s32"), ("gfx906", "v_dot4_i32_i8"), ("gfx1100", "v_dot4_i32_iu8")],
)
def test_each_maker_gets_its_integer_dot_product(tmp_path, target, instruction):
    spec = KernelSpec("matmul_few", 256, ("Q4_K",), rows=1)
    assert instruction in compile_kernel(tmp_path, target, spec)[0]
