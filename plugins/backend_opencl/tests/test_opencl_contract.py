import pytest

from booster_backend_opencl._plan import pools
from booster_core.testing import BackendSuite
from support.random_transformers import write_transformer


class TestOpenCl(BackendSuite):
    name = "opencl"
    tolerance = 0.001


class TestQ8Cache(TestOpenCl):
    options = {"cache_type": "q8_0"}


@pytest.mark.long
class TestGpuKernels(TestOpenCl):
    options = {"kernels": "gpu"}
    tolerance = 0.01


class TestArchitectures(TestOpenCl):
    @pytest.fixture(
        scope="class",
        params=[
            "qwen35moe",
            "gemma4",
            *(
                pytest.param(arch, marks=pytest.mark.long)
                for arch in ("granitemoe", "qwen3moe", "gpt-oss", "qwen35", "lfm2", "lfm2moe")
            ),
            *(
                pytest.param(arch, marks=pytest.mark.long)
                for arch in ("granite", "phi3", "smollm3")
            ),
        ],
    )
    @classmethod
    def model(cls, request, tmp_path_factory):
        head = {"mtp": True} if request.param == "qwen35moe" else {}
        return write_transformer(tmp_path_factory.mktemp("model") / "m.gguf", request.param, **head)

    @pytest.fixture(autouse=True)
    def _short_rewind(self, monkeypatch):
        """Sliding windows evict tokens only past a length that this suite does not reach."""
        monkeypatch.setattr(pools, "REWIND_TOKENS", 32)
