"""`booster new-plugin`, and what it writes."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from booster_core import InvalidSettings
from booster_core._server.cli import booster
from booster_core.testing import write_tiny_model
from support import server

ROOT = Path(__file__).parents[2]
KINDS = ["backend", "sampler", "prompt-format", "frontend"]


@pytest.fixture
def new_plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(
        booster, ["new-plugin", *words], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("sampler", "Top-Sigma", "a letter first, as in top_sigma"),
        ("sampler", "../up", "as in up"),
        ("sampler", "", "as in my_idea"),
        ("sampler", "x" * 33, "up to 32"),
        (
            "sampler",
            "standard",
            "taken by the plugin defaults; choose another, such as my_standard",
        ),
        ("prompt-format", "templates", "taken by the plugin prompt_templates"),
    ],
)
def test_a_name_that_would_not_work_is_refused(new_plugin, tmp_path, kind, name, message):
    with pytest.raises(InvalidSettings, match=message):
        new_plugin(kind, name)
    assert list(tmp_path.iterdir()) == []


def test_the_name_of_an_own_plugin_is_taken_while_that_is_not_loaded(new_plugin, monkeypatch):
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "api_grpc")
    with pytest.raises(InvalidSettings, match="taken by Booster's own plugin api_grpc"):
        new_plugin("frontend", "grpc")


def test_an_existing_folder_is_left_alone(new_plugin, tmp_path):
    (folder := tmp_path / "booster-sampler-mine").mkdir()
    with pytest.raises(InvalidSettings, match="exists already; move it away"):
        new_plugin("sampler", "mine")
    assert list(folder.iterdir()) == []


def test_a_package_needs_what_the_kit_does_and_never_booster_itself(new_plugin, tmp_path):
    new_plugin("backend", "mine")
    own, core = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (tmp_path / "booster-backend-mine", ROOT)
    )
    assert own["dependencies"] == []
    assert own["optional-dependencies"] == {"test": core["optional-dependencies"]["testing"]}


def test_the_backend_is_under_a_hundred_lines(new_plugin, tmp_path):
    new_plugin("backend", "mine")
    (module,) = tmp_path.glob("*/*.py")
    assert len(module.read_text().splitlines()) < 100


@pytest.mark.long
def test_all_four_install_pass_their_suites_and_serve_together(tmp_path, monkeypatch):
    def run(*command, cwd=tmp_path, fails=False):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=200)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    # An empty environment, which borrows all but Booster's packages from this one.
    venv.create(home := tmp_path / "venv", symlinks=True)
    (borrowed := tmp_path / "borrowed").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "booster" not in entry.name:
            (borrowed / entry.name).symlink_to(entry)
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    python, command = home / "bin" / "python", home / "bin" / "booster"
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", os.defpath)  # so the printed steps must find it unactivated
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    offline = ["--no-index", "--no-build-isolation", "--no-compile"]

    run(sys.executable, ROOT / "scripts" / "wheels.py", dist := tmp_path / "dist")
    run(python, "-m", "pip", "install", *offline, next(dist.glob("booster_llm-*.whl")))
    (work := tmp_path / "work").mkdir()
    printed = [run(command, "new-plugin", kind, "mine", cwd=work) for kind in KINDS]
    (_, first), install, test = map(shlex.split, printed[0].splitlines()[-3:])
    others = [folder for folder in work.iterdir() if folder.name != first]
    run(*install, *offline, *others, cwd=work / first)  # the rest as wheels, in the same run
    report = run(*test, "-W", "error", "-v", ".", *(f / "tests" for f in others), cwd=work / first)
    for suite in ("Backend", "Sampler", "PromptFormat", "Frontend"):
        assert f"::Test{suite}::test_its_plugin_loads_without_problems PASSED" in report
    assert "skipped" not in report

    model = write_tiny_model(tmp_path / "tiny.gguf")
    assert "--backend mine" in run(command, "--model", model, "--prompt", "Hi", fails=True)
    monkeypatch.setattr(server, "BOOSTER", [command])
    flags = ("--backend", "mine", "--prompt-format", "mine", "--prompt-option", "assistant=User")
    sampling = {"sampler": "mine", "options": {"sigmas": 0}}
    with server.Server("--model", model, *flags, cwd=tmp_path) as served:
        answer = served.call("POST", "/mine/ask", {"prompt": "Polly!", "sampling": sampling})
    # The parrot repeats what followed the same label, which only this prompt format gives it.
    assert answer == (200, {"text": "Polly!", "tokens": 8})
