import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from booster_core import run_flags
from support.plugins import install_plugin
from support.server import Server, booster
from support.tiny_models import write_tiny_model

HOOK = "from booster_core import hookimpl\n@hookimpl\n"


def test_plugins_lists_what_each_offers():
    listing = booster("plugins").stdout
    for line in (
        "sampler: standard",
        "backend: llamacpp",
        "frontend: openai",
        "importer: safetensors",
    ):
        assert line in listing
    assert "problem" not in listing


BROKEN = {
    "import no_such_library": "No module named 'no_such_library'",
    "raise SystemExit('no licence')": "SystemExit: no licence",
    "BOOSTER_API = 3": "needs plugin API 3, and this Booster has 2; upgrade Booster",
    "from booster_core import Newer\nBOOSTER_API: int = 4": "needs plugin API 4",
    "BOOSTER_API = '1'": "must make that a number",
    HOOK + "def register_samplers(wrong): pass": "wrong",
    HOOK + "def register_sampler(register): pass": "unknown hook 'register_sampler'",
    HOOK + "def register_samplers(register): 1 / 0": "ZeroDivisionError",
    HOOK + "def register_samplers(register): register('standard', None)": "taken by defaults",
    HOOK + "def register_backends(register): register('opencl', None)": "taken by backend_opencl",
    HOOK + "def register_commands(register): register('odd', lambda: 1 / 0)": "'odd' failed: Zero",
}


def test_broken_plugins_are_named_and_the_rest_go_on(tmp_path, monkeypatch):
    for number, source in enumerate(BROKEN):
        install_plugin(tmp_path, monkeypatch, f"a_{number}", source=source)
    listing = booster("plugins", check=True).stdout
    for number, problem in enumerate(BROKEN.values()):
        assert problem in re.search(rf"(?m)^a_{number} 1.0\n(?:  .*\n)*", listing)[0]
    assert "serve" in booster("--help", check=True).stdout
    assert "'odd' failed" in booster("odd").stderr
    with Server("--model", write_tiny_model(tmp_path / "tiny.gguf")) as server:
        assert server.call("POST", "/completions", {"prompt": "Hi", "max_tokens": 1})[0] == 200
        assert "needs plugin API 3" in server.log


def test_a_config_disables_plugins_in_the_server_and_its_workers(tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "fatal", source="import os; os.abort()")
    (tmp_path / "config.yaml").write_text("disable_plugins: [fatal, API-Ollama]")
    assert "api_ollama: disabled\nfatal: disabled" in booster("plugins", cwd=tmp_path).stdout
    flags = [
        "--model",
        write_tiny_model(tmp_path / "tiny.gguf"),
        "--disable-plugin",
        "sampler_janus",
    ]
    with Server(*flags, cwd=tmp_path) as server:
        assert server.call("GET", "/api/tags")[0] == 404
        status, refusal = server.call("POST", "/completions", {"prompt": "Hi", "sampler": "janus"})
    assert (status, "sampler_janus is disabled" in refusal["error"]["message"]) == (400, True)


def test_the_environment_disables_plugins_for_every_command(monkeypatch):
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "cmd_bench, absent")
    assert "plugin cmd_bench is disabled" in booster("bench").stderr
    assert "names absent, which is not installed" in booster("plugins").stdout


@pytest.mark.parametrize("name", ["ollama", "core", "cmd_chat"])
def test_a_name_that_would_disable_nothing_is_refused(tmp_path, name):
    (tmp_path / "config.yaml").write_text(f"port: 1\ndisable_plugins: {name}")
    refusal = booster("config", "check", cwd=tmp_path).stderr
    assert re.search(f"line 2.*'{name}' is not an installed plugin.*api_ollama", refusal)


def test_a_plugin_can_add_a_command(tmp_path, monkeypatch):
    hook = (
        "def register_commands(register):\n"
        "    register('hi', lambda: click.Command('hi', callback=lambda: print('hello')))"
    )
    install_plugin(tmp_path, monkeypatch, "greeter", source=f"import click\n{HOOK}{hook}")
    assert booster("hi").stdout == "hello\n"


def test_a_plugins_command_gets_the_flags_of_serve_with_their_defaults():
    def command(**how):
        return click.command("hi", **how)(run_flags(lambda **flags: click.echo(flags["limits"])))

    assert CliRunner().invoke(command(), "--limit a=1 --limit b=2").stdout == (
        "{'a': '1', 'b': '2'}\n"
    )
    shown = CliRunner().invoke(command(no_args_is_help=True)).output
    assert re.search(r"--sequences N .*\[default: 16\]", shown)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "booster_core", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "serve" in result.stdout
    assert "click" in loaded
    assert not loaded & {"numpy", "pydantic", "starlette", "jinja2", "llama_cpp", "rich", "asyncio"}
