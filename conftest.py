"""Fixtures for the core's tests and the plugins'."""

import os
import signal

import pytest

from support.assets import (
    CACHE,
    GRANITE,
    GRANITE_MOE,
    MINILM,
    RERANKER,
    SMOLVLM,
    original_folder,
    pull,
    pull_smollm2,
)
from support.prepare import add_programs_to_path
from support.server import Served, Server

add_programs_to_path()
# Each test has a home of its own, and would otherwise compile the kernels again.
os.environ.setdefault("BOOSTER_KERNEL_CACHE", str(CACHE / "kernels"))
os.environ.setdefault("POCL_CACHE_DIR", str(CACHE / "pocl"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # tests start many processes
os.environ["OLLAMA_MODELS"] = os.devnull  # and not the developer's own
os.environ["BOOSTER_GRPC_PORT"] = "0"  # several servers run at once
os.environ["POCL_DEVICES"] = "pthread pthread"  # two, to split models over
os.environ["POCL_MAX_PTHREAD_COUNT"] = "2"
# A CI job may ignore Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run all tests, at their full size")
    parser.addoption(
        "--served",
        metavar="LOG",
        help="run just the tests that need nothing but `server`, on the one that writes this log",
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [i for i in items if not i.get_closest_marker("long")]
    if config.getoption("served"):
        others = {"smollm2", "specialists", "tmp_path"}
        items[:] = [
            i for i in items if "server" in i.fixturenames and not others & {*i.fixturenames}
        ]


@pytest.fixture(scope="session")
def long(request):
    """Whether a test that has a short form runs at its full size."""
    return request.config.getoption("long")


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module", autouse=True)
def _free_models(request):
    from support.freeing import freeing_models  # it imports llama.cpp

    with freeing_models(request.module):
        yield


@pytest.fixture
def freed_at_once(request):
    """For a test that loads large models: they are freed after it, and not after its file."""
    from support.freeing import freeing_models

    with freeing_models(request.module):
        yield


@pytest.fixture(scope="session")
def smollm2_home(tmp_path_factory):
    return tmp_path_factory.mktemp("smollm2-home")


@pytest.fixture(scope="session")
def smollm2(smollm2_home):
    """The GGUF file of SmolLM2-135M-Instruct at Q8_0."""
    return pull_smollm2(smollm2_home)


@pytest.fixture(scope="session")
def server(request, smollm2_home):
    """`booster serve` with that model, under the name `smollm2`."""
    if log_file := request.config.getoption("served"):
        yield Served(log_file)
        return
    request.getfixturevalue("smollm2")
    with Server("--model", "smollm2", "--context", "2048", home=smollm2_home) as running:
        yield running


@pytest.fixture(scope="session")
def specialists_home(tmp_path_factory):
    """A home whose store has the models below, once their fixtures are used."""
    return tmp_path_factory.mktemp("specialists-home")


@pytest.fixture(scope="session")
def minilm(specialists_home):
    return pull(specialists_home, original_folder(MINILM), "minilm")


@pytest.fixture(scope="session")
def reranker(specialists_home):
    return pull(specialists_home, original_folder(RERANKER), "reranker")


@pytest.fixture(scope="session")
def smolvlm(specialists_home):
    return pull(specialists_home, original_folder(SMOLVLM), "smolvlm")


@pytest.fixture(scope="session")
def granite(specialists_home):
    """Granite 4.0 350M at Q8_0: a dense model that was trained to call tools."""
    return pull(specialists_home, original_folder(GRANITE), "granite")


@pytest.fixture(scope="session")
def granite_moe(specialists_home):
    """Granite 3.1 1B-A400M at Q8_0: a mixture of experts."""
    return pull(specialists_home, original_folder(GRANITE_MOE), "granite-moe")


@pytest.fixture(scope="module")
def specialists(specialists_home):
    """`booster serve` on that home. A test also names the fixtures of the models that it needs."""
    with Server("--context", "2048", home=specialists_home) as running:
        yield running
