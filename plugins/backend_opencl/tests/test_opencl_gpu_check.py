"""The check of a GPU's kernels against the CPU, when it first gets a model."""

import re

import pytest

from booster_backend_opencl._check import passes
from booster_backend_opencl._device import gpu_kernels
from booster_backend_opencl._device.gpu_launcher import GpuLauncher
from booster_core import InvalidSettings
from support.logits import EXACT, error, opencl, read_through
from support.random_transformers import write_transformer

GPU = {"kernels": "gpu"}
PLAIN = GPU | {"intrinsics": False}


@pytest.fixture
def miscompile(monkeypatch):
    """Make a driver get one line of a kernel wrong."""

    def alter(kernel, right, wrong, *, only_with_intrinsics=False):
        gpu_source = gpu_kernels.gpu_source

        def altered(variant, name, *others):
            source = gpu_source(variant, name, *others)
            if name != kernel or (only_with_intrinsics and not variant.uses_intrinsics):
                return source
            assert right in source
            return source.replace(right, wrong)

        monkeypatch.setattr(gpu_kernels, "gpu_source", altered)

    return alter


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long, id=f"{values[2]}-{values[4][:12]}")


@pytest.mark.parametrize(
    ("arch", "kind", "kernel", "right", "wrong"),
    [
        ("llama", "F32", "store_kv", "y.x * sine + y.y", "y.x * -sine + y.y"),
        slow("llama", "Q4_K", "matmul_few", "bits >> 2 & 48u", "bits >> 2 & 16u"),
        slow("llama", "Q4_K", "matmul_many", "- w.factors.s2 * x.factors.s3", ""),
        slow("llama", "Q4_K", "matmul_many", "sum16(a * a + b * b)", "sum16(a * a)"),
        slow("llama", "Q4_K", "run_rows", "first + second)}", "first)}"),
        slow("llama", "F32", "attend_row", "+ 16 + at) * rescale", "+ 16 + at)"),
        slow("llama", "F32", "attend_tile", "position < ends", "position <= ends"),
        slow("llama", "F32", "shortlist", "(four - best) * inverse", "four - best"),
        slow("llama", "F32", "embed", "index % TILE;", "index % 16;"),
        slow("qwen35moe", "F32", "run_rows", "key > own ||", "key < own ||"),
        slow("qwen35moe", "F32", "sort_by_expert", "(Panel){expert,", "(Panel){expert / 2,"),
        slow("qwen35moe", "F32", "convolve", "if (first == 0)", "if (first == 9999)"),
        slow("qwen35moe", "F32", "delta_rule", "span.start ? stored[16 * i]", "0 ? 0"),
        slow("qwen35moe", "F32", "delta_rule", "n < span.replayed", "n < 0"),
    ],
)
@pytest.mark.long
def test_a_wrong_kernel_refuses_the_model(tmp_path, miscompile, arch, kind, kernel, right, wrong):
    miscompile(kernel, right, wrong)
    width = 512 if kernel == "matmul_many" else 256  # a short matrix does not get that kernel
    with pytest.raises(InvalidSettings, match=r"on .*, the kernel \w+ .*; update its driver, or"):
        opencl(write_transformer(tmp_path / "m.gguf", arch, kind=kind, width=width), PLAIN)


@pytest.mark.long
@pytest.mark.parametrize(
    ("wrong", "warning"),
    [
        ("y.x * -sine", "the kernel store_kv and attend_row and attend_tile and run_rows is off"),
        ("oops", "cannot compile the kernels: .*gpu/heads.cl:.*oops"),
    ],
)
def test_a_driver_that_fails_with_intrinsics_gets_plain_kernels(
    tmp_path, miscompile, caplog, wrong, warning
):
    path = write_transformer(tmp_path / "m.gguf")
    miscompile("store_kv", "y.x * sine", wrong, only_with_intrinsics=True)
    backend = opencl(path, GPU)
    assert "without intrinsics" in backend.device
    assert re.search(f"{warning}.*trying the gpu kernels without intrinsics", caplog.text)
    assert error(read_through(backend), read_through(opencl(path))) < EXACT


def test_only_a_first_load_is_checked_and_it_runs_every_kernel(tmp_path, monkeypatch):
    path, launched = write_transformer(tmp_path / "m.gguf"), set()
    launch = GpuLauncher._launch
    monkeypatch.setattr(
        GpuLauncher, "_launch", lambda self, spec, *a: launched.add(spec) or launch(self, spec, *a)
    )
    assert launched == set(opencl(path, GPU)._model.shards[0].launcher.kernels.compiled)

    checked = []
    monkeypatch.setattr(passes, "check_model", lambda *arguments: checked.append(arguments))
    opencl(path, GPU)
    assert not checked
    opencl(write_transformer(tmp_path / "other.gguf", hidden=256), GPU)
    assert checked


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        {"cache_tokens": 16, "sequences": 1},
        {"cache_tokens": 300, "batch_tokens": 1},
        {"cache_tokens": 256, "context": 100, "batch_tokens": 70},
    ],
)
def test_the_check_keeps_within_small_limits(tmp_path, settings):
    path = write_transformer(tmp_path / "m.gguf", "lfm2")
    backend, sizes = opencl(path, GPU, **settings), (1, 1, 1)
    assert error(read_through(backend, sizes), read_through(opencl(path), sizes)) < EXACT
