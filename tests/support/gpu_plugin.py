"""A fake backend on fake GPUs, and a larger one for the CPU to fall back to.

Each worker notes what it holds of the GPUs in a file, which counts for as long as the worker lives.
A file beside the model with the suffix `.fault` holds the way in which the driver goes wrong.
"""

import json
import os

import psutil

from booster_core import Costs, Gpu, InvalidModel, InvalidSettings, hookimpl
from support.fault_plugin import SlowBackend
from support.plugins import install_plugin

MOST_TOKENS = 8192
DRIVER_BYTES = 400_000_000


def install(folder, monkeypatch, *, gpus_mb, module=__name__):
    """Install only these backends. A cache of 1024 tokens takes 256 MB of a GPU."""
    install_plugin(folder, monkeypatch, "gpus", module=module)
    monkeypatch.setenv(
        "BOOSTER_DISABLE_PLUGINS", "backend_opencl,backend_llamacpp,backend_ctransformers"
    )
    monkeypatch.setenv("FAKE_GPUS_MB", json.dumps(gpus_mb))
    monkeypatch.setenv("FAKE_TOKEN_BYTES", "250000")


def fault(setup):
    path = setup.file.path.with_suffix(".fault")
    return path.read_text() if path.exists() else None


def holdings(setup):
    paths = setup.file.path.parent.glob("*.gpu")
    return [json.loads(path.read_text()) for path in paths if psutil.pid_exists(int(path.stem))]


def gpus(setup):
    held = holdings(setup)
    if held and fault(setup) == "abort when full":
        os.abort()
    return [
        Gpu(
            vendor="other",
            name=f"GPU {n}",
            memory_bytes=size_mb * 10**6,
            free_bytes=size_mb * 10**6 - sum(each[n] for each in held),
        )
        for n, size_mb in enumerate(json.loads(os.environ["FAKE_GPUS_MB"]))
    ]


def load(setup):
    if fault(setup) == "refuse":
        raise InvalidModel("its kernels are missing")
    if holdings(setup) and fault(setup) == "fail unless alone":
        raise InvalidSettings("the GPU is taken")
    backend = SlowBackend(setup.plan_cache(most_tokens=MOST_TOKENS))
    owners = setup.layout.owners
    layer_bytes = backend.limits.cache_tokens * setup.layout.token_bytes // len(owners)
    held = [
        DRIVER_BYTES + owners.count(n) * layer_bytes if n in owners else 0
        for n in range(len(setup.gpus))
    ]
    if any(size > gpu.free_bytes for size, gpu in zip(held, gpus(setup), strict=True)):
        raise InvalidSettings("a GPU is out of memory")
    backend.on_gpu = any(held)
    if backend.on_gpu:
        (setup.file.path.parent / f"{os.getpid()}.gpu").write_text(json.dumps(held))
    backend.device = f"{setup.layout.gpu_layers} of {len(owners)} layers"
    if setup.layout.cpu_expert_layers:
        backend.device += ", without experts"
    return backend


@hookimpl
def register_backends(register):
    token_bytes = int(os.environ["FAKE_TOKEN_BYTES"])
    costs = Costs(token_bytes=token_bytes, splits_experts=True)
    register("gpu", load, gpus=gpus, costs=lambda setup: costs)
    register(
        "cpu",
        lambda setup: SlowBackend(setup.plan_cache()),
        costs=lambda setup: Costs(token_bytes=1, copied_bytes=300 << 20),
        rank=lambda setup: -1,
    )
