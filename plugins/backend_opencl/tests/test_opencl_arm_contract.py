"""The Arm kernels and the thread pool, compiled for Arm Linux and run under QEMU."""

import numpy as np
import pytest

from booster_backend_opencl._model.types import TYPES
from booster_core.testing import BackendSuite
from support.emulated_arm import EmulatedArm
from support.logits import opencl, read_through
from support.random_transformers import write_transformer, write_types

SIZES = (29, 5, 2, 1)
# These have the three forms of input, and signed, flipped and plain codes.
FEW_TYPES = ["Q4_K", "Q6_K", "Q8_0", "IQ4_XS", "Q5_1", "F16"]


@pytest.fixture(scope="class")
def arm(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        emulated = EmulatedArm(monkeypatch, tmp_path_factory.mktemp("arm"))
        yield
        emulated.close()


@pytest.mark.usefixtures("arm")
class TestNeon(BackendSuite):
    name = "opencl"
    options = {"kernels": "neon"}
    tolerance = 0.001

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        shape = {"width": 64, "hidden": 64, "heads": 2, "kv_heads": 1, "head": 32}
        return write_transformer(tmp_path_factory.mktemp("model") / "m.gguf", kind="Q8_0", **shape)


@pytest.mark.long
class TestI8mm(TestNeon):
    options = {"kernels": "i8mm"}


@pytest.mark.parametrize(
    ("kernels", "arch", "types", "cache_type"),
    [
        ("i8mm", "llama", FEW_TYPES, "f16"),
        *(
            pytest.param(*case, marks=[pytest.mark.long, pytest.mark.timeout(900)])
            for case in [
                ("neon", "llama", TYPES, "q8_0"),
                ("i8mm", "llama", TYPES, "f16"),
                *(("i8mm", arch, FEW_TYPES, "f16") for arch in ("qwen35moe", "gemma4", "gpt-oss")),
            ]
        ),
    ],
)
def test_arm_gives_what_this_cpu_does(tmp_path, monkeypatch, kernels, arch, types, cache_type):
    path = write_types(tmp_path / "m.gguf", arch, types)
    expected = read_through(opencl(path, {"cache_type": cache_type}), SIZES)
    emulated = EmulatedArm(monkeypatch, tmp_path)
    backend = opencl(path, {"kernels": kernels, "cache_type": cache_type})
    logits = read_through(backend, SIZES)
    row_by_row = read_through(backend, (1, 1, 1))
    emulated.close()
    assert f"{kernels} kernels" in backend.device
    assert np.array_equal(logits, expected)
    assert np.array_equal(row_by_row, logits[:3])
