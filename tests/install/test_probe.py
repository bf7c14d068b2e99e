"""The probe, on described systems and on this one."""

import sys
from dataclasses import replace

import pytest

from booster_cmd_setup.host import Host
from booster_cmd_setup.llamacpp_plan import plan_llamacpp
from booster_cmd_setup.machine import Toolchain
from booster_cmd_setup.probe import find_toolchain, probe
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


def test_a_laptop_looks_the_same_under_wsl_and_windows(tmp_path):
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
    tools = Toolchain(cuda_runtimes=frozenset({12}))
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


def test_an_nvidia_driver_is_found_without_nvidia_smi(tmp_path):
    files = card("0000:01:00.0", "0x10de", uevent="DRIVER=nvidia")
    files["sys/module/nvidia/version"] = "550.163.01\n"
    assert probe(Described(tmp_path, "linux", "x86_64", files)).main_gpu is None
    files["dev/nvidia0"] = ""
    assert probe(Described(tmp_path, "linux", "x86_64", files)).main_gpu.driver == "550.163.01"
    hidden = Described(tmp_path, "linux", "x86_64", files, CUDA_VISIBLE_DEVICES="")
    assert probe(hidden).main_gpu is None


def amd_card(minor, version, vram_gib, gtt_gib):
    sizes = {"vram_total": vram_gib, "vram_used": 0.25, "gtt_total": gtt_gib, "gtt_used": 1}
    files = {f"mem_info_{name}": str(int(gib * GIB)) for name, gib in sizes.items()}
    files |= {"uevent": "DRIVER=amdgpu", f"drm/renderD{minor}": ""}
    nodes = "sys/class/kfd/kfd/topology/nodes"
    return {
        **card(f"0000:{minor:x}:00.0", "0x1002", **files),
        f"dev/dri/renderD{minor}": "",
        f"{nodes}/0/properties": "cpu_cores_count 32\ngfx_target_version 0\ndrm_render_minor 0",
        f"{nodes}/{minor}/properties": f"gfx_target_version {version}\ndrm_render_minor {minor}",
    }


@pytest.mark.parametrize(
    ("version", "vram_gib", "gtt_gib", "target", "free_gib", "shares_memory"),
    [
        (110501, 0.5, 62, "gfx1151", 61, True),
        (110501, 8, 60, "gfx1151", 59, True),
        (110501, 96, 16, "gfx1151", 95.75, False),  # the system does not count these 96 GiB
        (110003, 4, 14, "gfx1103", 13, True),
        (100301, 12, 32, "gfx1031", 11.75, False),
        (90010, 64, 256, "gfx90a", 63.75, False),
        (0, 0.5, 8, None, 7, True),
    ],
)
def test_an_amd_gpu_has_its_target_and_the_memory_that_it_computes_in(
    tmp_path, version, vram_gib, gtt_gib, target, free_gib, shares_memory
):
    files = amd_card(128, version, vram_gib, gtt_gib)
    (gpu,) = probe(Described(tmp_path, "linux", "x86_64", files)).gpus
    assert (gpu.gfx_target, gpu.free_bytes / GIB) == (target, free_gib)
    assert gpu.shares_memory == shares_memory


def test_rocm_sees_the_cards_that_have_nodes_as_what_the_override_says(tmp_path):
    def targets(**variables):
        return find_toolchain(
            Described(tmp_path, "linux", "x86_64", files, **variables)
        ).hip_targets

    files = amd_card(128, 100301, 12, 16) | amd_card(129, 100306, 0.5, 16)
    files |= amd_card(130, 110000, 24, 16)
    del files["dev/dri/renderD130"]
    assert targets() == set()
    files["dev/kfd"] = ""
    assert targets() == targets(HSA_OVERRIDE_GFX_VERSION="?") == {"gfx1031", "gfx1036"}
    assert targets(HSA_OVERRIDE_GFX_VERSION="10.3.0") == {"gfx1030"}


@pytest.mark.parametrize(
    ("name", "vram_gib", "gib", "shares_memory", "is_used"),
    [
        ("AMD Radeon(TM) 8060S Graphics", 4, 8, True, True),
        ("AMD Radeon(TM) 8060S Graphics", 48, 48, False, True),
        ("AMD Radeon 780M Graphics", 4, 8, True, False),
        ("AMD Radeon(TM) RX 7700S", 4, 4, False, True),
    ],
)
def test_on_windows_an_apu_is_known_by_its_name(
    tmp_path, name, vram_gib, gib, shares_memory, is_used
):
    keys = {rf"{ADAPTERS}\0000": adapter("1002", name, vram_gib * GIB)}
    machine = probe(Described(tmp_path, "win32", "amd64", keys=keys))
    (gpu,) = machine.gpus
    assert (gpu.memory_bytes, gpu.shares_memory) == (gib * GIB, shares_memory)
    assert (machine.main_gpu is gpu) == is_used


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
        "/sbin/ldconfig": "\tlibcudart.so.12 (libc6)\n\tlibcublas.so.12\n\tlibcudart.so.11.0"
        "\n\tlibnvidia-opencl.so.1",
    }
    assert find_toolchain(Described(tmp_path, "linux", "x86_64", (), programs)) == Toolchain(
        compiler="g++",
        cuda_compiler="/usr/local/cuda/bin/nvcc",
        cuda_version=(12, 4),
        cuda_runtimes=frozenset({12}),
        nvidia_opencl=True,
    )


def test_toolkits_are_found_on_windows(tmp_path):
    names = ["cuda/bin/cudart64_110", "cuda/bin/cublas64_11", "win/System32/vulkan-1"]
    files = {f"{name}.dll": "" for name in [*names, "win/System32/amdhip64_6", "hip/bin/hipblas"]}
    places = {"CUDA_PATH": "cuda", "HIP_PATH": "hip", "SYSTEMROOT": "win"}
    programs = {"hip/bin/hipInfo.exe": "Name:   Radeon\r\ngcnArchName:     gfx1010:xnack-\r\n"}
    tools = find_toolchain(Described(tmp_path, "win32", "amd64", files, programs, **places))
    assert tools.hip_targets == {"gfx1010"}
    assert (tools.cuda_runtimes, tools.hip_runtimes, tools.vulkan_loader) == ({11}, {6}, True)


def test_a_macs_stub_is_no_compiler(tmp_path):
    assert not find_toolchain(Described(tmp_path, "darwin", "arm64", (), {"c++": ""})).compiler
