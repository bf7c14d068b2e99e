import pytest

from support.plugins import install_plugin
from support.tiny_models import write_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """Installs the backend `slow` and the sampler `broken`."""
    install_plugin(tmp_path, monkeypatch, "faults", module="support.fault_plugin")
