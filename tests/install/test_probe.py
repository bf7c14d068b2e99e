"""The probe, on described systems and on this one."""

import sys
from dataclasses import replace

import pytest

from booster_cmd_setup.llamacpp_plan import plan_llamacpp
from booster_cmd_setup.machine import Toolchain
from booster_cmd_setup.probe import Host, find_toolchain, probe
from support.machines import GIB

CPUINFO = "model name\t: Core i5\nflags\t\t: fpu sse4_2 avx avx2 fma f16c bmi2\n\nprocessor\t: 1"
SMI = "0, GPU-aa11, 4096, 3800, 566.36, 8.6, NVIDIA GeForce RTX 3050 Laptop GPU\r\n"
ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
ENVIRONMENT = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"


class Described(Host):
    """`programs` has what each prints, or a function of its arguments."""

    def __init__(self, root, system, architecture, files=(), programs=(), keys=(), **variables):
        self.root, self.system, self.python_architecture = root, system, architecture
        self.programs, self.keys, self.environment = dict(programs), dict(keys), variables
        for name, text in dict(files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    def memory_bytes(self):
        return 16 * GIB, 12 * GIB

    def find(self, *names):
        return next((name for name in names if name in self.programs), None)

    def run(self, name, *arguments):
        output = self.programs.get(name, "")
        return output(*arguments) if callable(output) else output

    def registry(self, key):
        return self.keys.get(key, {})

    def has_processor_feature(self, number):
        return number in (38, 39, 40)


def card(address, vendor, **files):
    files = {"class": "0x030000", "vendor": vendor, "device": "0x744c", **files}
    return {f"sys/bus/pci/devices/{address}/{name}": text for name, text in files.items()}


def adapter(vendor, name, size):
    return {
        "MatchingDeviceId": rf"PCI\VEN_{vendor}&DEV_46A6",
        "DriverDesc": name,
        "HardwareInformation.qwMemorySize": size,
    }


def test_this_machine_is_described():
    machine = probe()
    assert 0 < machine.free_bytes <= machine.memory_bytes
    assert machine.cores >= 1
    assert machine.cpu_features


def test_a_laptop_gets_one_verdict_under_wsl_and_windows(tmp_path):
    files = {
        "proc/cpuinfo": CPUINFO,
        "proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2",
        **card("5f1a:00:00.0", "0x1414"),
    }
    keys = {
        rf"{ADAPTERS}\0000": adapter("8086", "Iris Xe", (GIB).to_bytes(4, "little")),
        rf"{ADAPTERS}\0001": adapter("10DE", "RTX 3050", 4 * GIB),
        ENVIRONMENT: {"PROCESSOR_ARCHITECTURE": "AMD64"},
    }
    wsl = probe(Described(tmp_path, "linux", "x86_64", files, {"/usr/lib/wsl/lib/nvidia-smi": SMI}))
    windows = probe(Described(tmp_path, "win32", "amd64", (), {"nvidia-smi": SMI}, keys))
    assert (wsl.os, wsl.wsl, windows.os, windows.wsl) == ("linux", True, "windows", False)
    assert (wsl.architecture, wsl.cpu_features) == (windows.architecture, windows.cpu_features)
    assert wsl.gpus == tuple(gpu for gpu in windows.gpus if not gpu.shares_memory)
    assert (wsl.gpus[0].memory_bytes, wsl.gpus[0].compute_capability) == (4 * GIB, (8, 6))
    for tools in (Toolchain(compiler="c++"), Toolchain(cuda_runtimes=frozenset({12}))):
        plans = [plan_llamacpp(machine, tools) for machine in (wsl, windows)]
        assert replace(plans[0], lacks=None) == replace(plans[1], lacks=None)


def test_an_old_nvidia_driver_is_asked_without_the_field_that_it_lacks(tmp_path):
    def smi(query, _):
        return "" if "compute_cap" in query else "0, GPU-a, [N/A], [N/A], 470.1, Tesla, K80"

    (gpu,) = probe(Described(tmp_path, "linux", "x86_64", (), {"nvidia-smi": smi})).gpus
    assert (gpu.name, gpu.memory_bytes, gpu.compute_capability) == ("Tesla, K80", None, None)


@pytest.mark.parametrize(
    ("visible", "names"), [("1,0", "BA"), ("GPU-b", "B"), ("", ""), ("0,-1,1", "A")]
)
def test_only_the_cards_that_cuda_may_see_are_listed(tmp_path, visible, names):
    smi = {"nvidia-smi": "0, GPU-aa, 1, 1, 580.1, 8.6, A\n1, GPU-bb, 1, 1, 580.1, 8.6, B"}
    machine = probe(Described(tmp_path, "linux", "x86_64", (), smi, CUDA_VISIBLE_DEVICES=visible))
    assert "".join(gpu.name for gpu in machine.gpus) == names


def test_linux_cards_are_usable_only_with_a_driver_and_a_node(tmp_path):
    radeon = {"mem_info_vram_total": str(24 * GIB), "mem_info_vram_used": str(GIB)}
    files = {
        **card("0000:00:02.0", "0x8086", uevent="DRIVER=i915", **{"drm/renderD129": ""}),
        **card("0000:01:00.0", "0x10de", uevent="DRIVER=nouveau"),
        **card(
            "0000:03:00.0", "0x1002", uevent="DRIVER=amdgpu", **radeon, **{"drm/renderD128": ""}
        ),
        **card(
            "0000:04:00.0", "0x1002", uevent="DRIVER=amdgpu", **radeon, **{"drm/renderD130": ""}
        ),
        **card("0000:05:00.0", "0x8086", **{"class": "0x020000"}),
        "dev/dri/renderD128": "",
        "dev/dri/renderD129": "",
    }
    gpus = probe(Described(tmp_path, "linux", "x86_64", files)).gpus
    assert [(gpu.vendor, gpu.driver, gpu.free_bytes, gpu.shares_memory) for gpu in gpus] == [
        ("amd", "amdgpu", 23 * GIB, False),
        ("intel", "i915", None, True),
        ("nvidia", None, None, False),
        ("amd", None, None, False),
    ]


def test_an_arm_container_has_its_own_limits(tmp_path):
    files = {
        "proc/cpuinfo": "Features\t: fp asimd asimddp",
        "proc/self/cgroup": "0::/",
        "sys/fs/cgroup/memory.max": str(2 * GIB),
        "sys/fs/cgroup/cpu.max": "100000 100000",
    }
    machine = probe(Described(tmp_path, "linux", "aarch64", files))
    assert (machine.memory_bytes, machine.memory_limited, machine.cores) == (2 * GIB, True, 1)
    assert machine.free_bytes <= 2 * GIB
    assert (machine.architecture, machine.cpu_features) == ("arm64", {"neon", "dotprod"})


@pytest.mark.parametrize(
    ("python", "sysctl", "architecture", "emulated", "gpu_bytes"),
    [
        ("arm64", "iogpu.wired_limit_mb: 0", "arm64", None, [16 * GIB * 2 // 3]),
        ("arm64", "iogpu.wired_limit_mb: 14336", "arm64", None, [14 * GIB]),
        ("x86_64", "sysctl.proc_translated: 1", "arm64", "x86_64", [16 * GIB * 2 // 3]),
        ("x86_64", "machdep.cpu.features: FMA SSE4.2 AVX1.0", "x86_64", None, []),
    ],
)
def test_macs(tmp_path, python, sysctl, architecture, emulated, gpu_bytes):
    machine = probe(Described(tmp_path, "darwin", python, (), {"/usr/sbin/sysctl": sysctl}))
    assert (machine.architecture, machine.emulated_python) == (architecture, emulated)
    assert [gpu.memory_bytes for gpu in machine.gpus] == gpu_bytes
    assert ("avx" in machine.cpu_features) == (architecture == "x86_64")


def test_an_x64_python_on_arm_windows_is_emulated(tmp_path):
    keys = {ENVIRONMENT: {"PROCESSOR_ARCHITECTURE": "ARM64"}}
    machine = probe(Described(tmp_path, "win32", "amd64", keys=keys))
    assert (machine.architecture, machine.emulated_python) == ("arm64", "x86_64")


def test_garbage_is_survived(tmp_path):
    files = {"proc/cpuinfo": "\0:", "proc/self/cgroup": "nonsense"}
    machine = probe(Described(tmp_path, "linux", "x86_64", files, {"nvidia-smi": "Failed, badly"}))
    assert (machine.os, machine.gpus) == ("linux", ())


def test_a_program_that_hangs_or_is_absent_says_nothing():
    forever = "import time; print('half', flush=True); time.sleep(600)"
    assert Host().run(sys.executable, "-c", forever, timeout_s=0.2) == ""
    assert Host().run("no such program") == ""


def test_toolkits_are_found_on_linux(tmp_path):
    programs = {
        "g++": "",
        "/usr/local/cuda/bin/nvcc": "Cuda compilation tools, release 12.4, V12.4.131",
        "/sbin/ldconfig": "\tlibcudart.so.12 (libc6)\n\tlibcublas.so.12\n\tlibcudart.so.11.0",
    }
    assert find_toolchain(Described(tmp_path, "linux", "x86_64", (), programs)) == Toolchain(
        compiler="g++",
        cuda_compiler="/usr/local/cuda/bin/nvcc",
        cuda_version=(12, 4),
        cuda_runtimes=frozenset({12}),
    )


def test_toolkits_are_found_on_windows(tmp_path):
    names = ["cuda/bin/cudart64_110", "cuda/bin/cublas64_11", "win/System32/vulkan-1"]
    files = {f"{name}.dll": "" for name in [*names, "win/System32/amdhip64_6", "hip/bin/hipblas"]}
    places = {"CUDA_PATH": "cuda", "HIP_PATH": "hip", "SYSTEMROOT": "win"}
    tools = find_toolchain(Described(tmp_path, "win32", "amd64", files, **places))
    assert (tools.cuda_runtimes, tools.hip_runtimes, tools.vulkan_loader) == ({11}, {6}, True)


def test_a_macs_stub_is_no_compiler(tmp_path):
    assert not find_toolchain(Described(tmp_path, "darwin", "arm64", (), {"c++": ""})).compiler
