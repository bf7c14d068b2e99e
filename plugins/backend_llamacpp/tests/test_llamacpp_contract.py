import pytest

from booster_core.testing import BackendSuite
from support.random_transformers import write_transformer
from support.tiny_models import write_tiny_model


class TestLlama(BackendSuite):
    arch, experts = "llama", 0
    name = "llamacpp"
    tolerance = 0.005

    @pytest.fixture
    def model(self, tmp_path_factory):
        path = tmp_path_factory.getbasetemp() / f"{type(self).__name__}.gguf"
        return path if path.exists() else write_tiny_model(path, self.arch, experts=self.experts)


class TestExperts(TestLlama):
    experts = 4


class TestSlidingWindow(TestLlama):
    arch = "gemma2"


class TestRecurrent(TestLlama):
    arch = "mamba"


class TestHybrid(TestLlama):
    arch = "jamba"


class TestHybridWithDrafts(TestLlama):
    @pytest.fixture
    def model(self, tmp_path_factory):
        path = tmp_path_factory.getbasetemp() / "hybrid-with-drafts.gguf"
        return path if path.exists() else write_transformer(path, "qwen35", hidden=256)
