"""The GPU kernels under Oclgrind, which simulates a device and reports races and stray accesses."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from booster_backend_opencl._model.types import TYPES
from support.random_transformers import write_transformer

ROUNDED = 0.05  # the error from quantizing each matmul's input to int8
SCRIPT = """
import sys
from pathlib import Path
from booster_backend_opencl import _loading
from booster_backend_opencl._check import passes
from booster_backend_opencl._device import gpu_kernels
from support.logits import TOKENS, error, feed, opencl

path, removed, *sizes = sys.argv[1:]
names = [device.name for device in _loading.find_devices(2, Path(path).parent, "gpu")]
real = opencl(path, {"kernels": "portable"})
feed(real, 0, 0, TOKENS[:250])

gpu_source = gpu_kernels.gpu_source
gpu_kernels.gpu_source = lambda *arguments: gpu_source(*arguments).replace(removed, "")
passes.check_model = lambda *_: None  # its long passes would take hours here
options = {"kernels": "gpu", "devices": names.index("Oclgrind Simulator")}
# Oclgrind crashes if two threads compile at once.
simulated = opencl(path, options, cache_tokens=320, sequences=1, batch_tokens=40, threads=1)
simulated.load(0, 0, real.save(0, 0, at := 250))
for size in map(int, sizes):
    ours, truth = (feed(b, 0, at, TOKENS[at : at + size], min(size, 2)) for b in (simulated, real))
    print(error(ours, truth))
    at += size
"""


def simulate(path, *sizes, removed=""):
    """What Oclgrind reports, and how far its logits are from a real device's."""
    library = next(Path("/usr").glob("lib*/**/liboclgrind-rt-icd.so"), None)
    assert library, "these tests need Oclgrind: apt-get install oclgrind"
    (path.parent / "oclgrind.icd").write_text(str(library))
    environment = {
        **os.environ,
        "OCL_ICD_VENDORS": str(path.parent),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_MAX_ERRORS": "3",
        "PYOPENCL_NO_CACHE": "1",
        "PYTHONPATH": str(Path(__file__).parents[3] / "tests"),
    }
    command = [sys.executable, "-c", SCRIPT, path, removed, *map(str, sizes)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    report = re.sub(r"\d+ warnings? generated\.\n", "", result.stderr)  # of loops left rolled
    return report, [float(line) for line in result.stdout.split()]


@pytest.fixture
def gemma(tmp_path):
    keys = {"attention.sliding_window": 20}
    shape = {"width": 32, "hidden": 64, "heads": 2, "kv_heads": 1, "head": 32}
    return write_transformer(tmp_path / "m.gguf", "gemma2", kind="Q8_0", keys=keys, **shape)


@pytest.mark.long
def test_one_row_a_few_and_many_are_clean(gemma):
    report, errors = simulate(gemma, 1, 3, 35, 1)
    assert report == ""
    assert len(errors) == 4
    assert max(errors) < ROUNDED


@pytest.mark.parametrize("arch", ["qwen35moe", "gpt-oss"])
@pytest.mark.long
def test_experts_and_states_are_clean(tmp_path, arch):
    shape = {"width": 32, "hidden": 32, "heads": 2, "kv_heads": 1, "experts": 4, "used": 2}
    if arch == "qwen35moe":
        shape |= {"expert_hidden": 32, "delta_head": 32, "key_heads": 1, "value_heads": 2}
    sizes = (2,) if arch == "qwen35moe" else (1, 3, 35)
    report, errors = simulate(write_transformer(tmp_path / "m.gguf", arch, **shape), *sizes)
    assert report == ""
    assert max(errors) < 0.002


@pytest.mark.long
def test_every_type_is_clean(tmp_path):
    kinds = itertools.cycle(TYPES)
    shape = {"layers": 4, "hidden": 256}
    path = write_transformer(tmp_path / "m.gguf", "qwen3", kind=lambda _: next(kinds), **shape)
    report, errors = simulate(path, 1)
    assert report == ""
    assert errors[0] < ROUNDED


@pytest.mark.long
def test_a_missing_barrier_would_be_reported(gemma):
    barrier = "barrier(CLK_GLOBAL_MEM_FENCE);"  # between storing a key and attending to it
    assert "data race" in simulate(gemma, 1, removed=barrier)[0]
