"""The suites fail for broken plugins, and say what to fix. All run in one inner pytest."""

import subprocess
import sys

import pytest

from booster_core import Backend, Drafter, Frontend, PromptFormat, Sampler
from support.broken_plugins import CASES
from support.plugins import install_plugin

HEAD = """
import httpx2
from booster_core.testing import *

class Asking(FrontendSuite):
    def ask(self, address, key, prompt):
        with httpx2.Client(headers={"x-api-key": key}, verify=False, trust_env=False) as http:
            return http.post(f"{address}/ask", json={"prompt": prompt}).raise_for_status().json()
"""
LATECOMER = """
from booster_core import hookimpl

@hookimpl
def register_samplers(register):
    register("standard", None)
"""
SUITES = {
    Backend: "BackendSuite",
    Sampler: "SamplerSuite",
    PromptFormat: "PromptFormatSuite",
    Drafter: "DrafterSuite",
    Frontend: "Asking",
}
SEED = "a_seed_repeats_an_answer"
# Each has a suite, the class's body, the test to run and what its failure must say.
MISTAKES = {
    "NotInstalled": ("SamplerSuite", "name = 'absent'", SEED, "Run `pip install -e .`"),
    "Nameless": ("SamplerSuite", "pass", SEED, 'name = "..."'),
    "BadOption": (
        "SamplerSuite",
        "name, options = 'mirostat2', {'entropi': 3}",
        SEED,
        "did you mean 'entropy'?",
    ),
    "TakenName": (
        "SamplerSuite",
        "name = 'standard'",
        "its_plugin_loads_without_problems",
        "name 'standard' is taken by defaults",
    ),
    "WrongModel": (
        "BackendSuite",
        "name = 'ctransformers'",
        "its_limits_hold_together",
        "give your test class a fixture `model`",
    ),
    "NoAsk": ("FrontendSuite", "name = 'ui'", "it_answers", "write: ask = None"),
} | {
    name: (suite, f"name = {name!r}", test, words)
    for name, (plugin, test, words) in CASES.items()
    for kind, suite in SUITES.items()
    if issubclass(plugin, kind)
}


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("broken"), {}

    class Recorder:
        def pytest_runtest_makereport(self, item, call):
            if call.excinfo:
                found[item.cls.__name__.removeprefix("Test")] = str(call.excinfo.value)

    classes = (f"class Test{name}({suite}): {body}" for name, (suite, body, *_) in MISTAKES.items())
    (file := folder / "test_broken.py").write_text("\n".join([HEAD, *classes]))
    tests = [f"{file}::Test{name}::test_{test}" for name, (*_, test, _) in MISTAKES.items()]
    flags = ["--disable-plugin-autoload", "--tb=no", "-q", f"--basetemp={folder / 'tmp'}"]
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "broken", module="support.broken_plugins")
        install_plugin(folder, patch, "latecomer", source=LATECOMER)
        pytest.main([*flags, f"--rootdir={folder}", *tests], [Recorder()])
    return found


@pytest.mark.parametrize("name", MISTAKES)
def test_a_fault_is_caught_with_its_fix(failures, name):
    assert MISTAKES[name][-1] in failures.get(name, "it passed")


def test_neither_the_core_nor_the_fake_backend_loads_pytest():
    code = """
import sys, booster_core
from booster_core._server.cli import booster
booster(["--help"], standalone_mode=False)
assert "booster_core.testing" not in sys.modules
from booster_core.testing import FakeBackend
assert not {"pytest", "gguf"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
