from pathlib import Path

import grpc
import pytest

from booster_api_grpc.client import Client
from support.plugins import install_plugin
from support.tiny_models import write_tiny_model


@pytest.fixture(scope="session")
def client(server):
    with Client(server.grpc_address) as connected:
        yield connected


@pytest.fixture
def fake_model(tmp_path, monkeypatch):
    """Installs `probe_plugin`, and gives the flags for a model that writes letters for ever."""
    source = Path(__file__).with_name("probe_plugin.py").read_text()
    install_plugin(tmp_path, monkeypatch, "probe", source=source)
    return "--model", write_tiny_model(tmp_path / "tiny.gguf"), "--backend", "slow"


@pytest.fixture
def failure():
    """Makes a call that must fail, and gives its status's name and its message."""

    def run(method, request, **options):
        try:
            result = method(request, **options)
            if hasattr(result, "__next__"):
                list(result)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        pytest.fail("the call succeeded")

    return run
