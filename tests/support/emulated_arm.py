"""Runs the engine's Arm kernels under QEMU, on buffers that it shares with the test's process."""

import mmap
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

import numpy as np
import ziglang

from booster_backend_opencl import _loading
from booster_backend_opencl._device.cpu_shard import CpuShard
from booster_backend_opencl._native import launcher, threads
from booster_backend_opencl._native.instruction_sets import ARM
from booster_backend_opencl._native.memory import MainMemory

TARGET = "aarch64-linux-gnu"
SYSTEM = Path("/usr") / TARGET


def build_runner(folder):
    assert (SYSTEM / "lib/crt1.o").exists(), "apt-get install qemu-user libc6-dev-arm64-cross"
    zig, libraries = [sys.executable, "-m", "ziglang"], SYSTEM / "lib"
    headers = Path(ziglang.__file__).with_name("lib") / "include"
    source = Path(__file__).with_suffix(".c")
    flags = ["-target", TARGET, "-isystem", headers, "-isystem", SYSTEM / "include", "-w"]
    subprocess.run([*zig, "clang", *flags, "-c", source, "-o", folder / "runner.o"], check=True)
    inputs = [libraries / "crt1.o", folder / "runner.o", "-L", libraries, "-lm", "-lc"]
    loader = "--dynamic-linker=/lib/ld-linux-aarch64.so.1"
    subprocess.run([*zig, "ld.lld", loader, *inputs, "-o", folder / "runner"], check=True)
    return folder / "runner"


class EmulatedArm:
    """Makes the engine take this machine for an Arm CPU. Portable kernels still run natively."""

    def __init__(self, monkeypatch, folder):
        self._folder, self._runner = folder, build_runner(folder)
        self._files, self._processes = {}, []
        find_devices, native_launcher = _loading.find_devices, CpuShard.new_launcher

        def arm_devices(*arguments):
            return [replace(device, instruction_sets=ARM) for device in find_devices(*arguments)]

        def new_launcher(shard, variant):
            is_arm = variant.instruction_set in ARM
            return (self._new_launcher if is_arm else native_launcher)(shard, variant)

        monkeypatch.setattr(_loading, "find_devices", arm_devices)
        monkeypatch.setattr(MainMemory, "allocate", lambda _, size: self._allocate(size))
        monkeypatch.setattr(CpuShard, "new_launcher", new_launcher)

    def close(self):
        for process in self._processes:
            process.communicate()

    def _allocate(self, size):
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.truncate(max(size, 64))
            buffer = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)
        self._files[buffer.ctypes.data] = file.name
        return buffer

    def _new_launcher(self, shard, variant):
        cache = shard._setup.cache_folder / "cpu"
        types = sorted({matrix.type for matrix in shard.plan.matrices})
        library = launcher.build_kernels(variant, types, shard.layout.cache_type, cache, 2, TARGET)
        steps = shard.context.upload(np.int32([bound.op_index for bound in shard._steps]).tobytes())
        *others, batch, operations = shard._steps[0].buffers
        files = [
            self._files[each.ctypes.data] for each in (*others, batch, batch, operations, steps)
        ]
        # A Neoverse N1 has `sdot` and nothing newer, so a stray instruction would end the run.
        cpu = "neoverse-n1" if variant.name == "neon" else "max"
        qemu = ["qemu-aarch64", "-cpu", cpu, "-L", SYSTEM]
        command = [*qemu, self._runner, library, threads.build_pool(cache, TARGET), *files]
        self._processes.append(subprocess.Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0))
        return _Launcher(library, self._processes[-1])


class _Launcher:
    def __init__(self, library, process):
        self.library, self._process = library, process

    def run(self, start, stop):
        self._process.stdin.write(struct.pack("<2i", start, stop))
        assert self._process.stdout.read(1), "the emulated kernels crashed"
