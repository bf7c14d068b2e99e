import ast
import subprocess
import sys
from pathlib import Path

import pytest

import booster_core
from booster_core._plugins.registry import KINDS
from support.plugins import install_plugin
from support.server import booster

ROOT = Path(__file__).parents[1]
HOOK = "from booster_core import hookimpl\n@hookimpl\n"


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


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


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        (HOOK + "def register_samplers(wrong): pass", "wrong"),
        (HOOK + "def register_sampler(register): pass", "unknown hook 'register_sampler'"),
        (HOOK + "def register_samplers(register): 1 / 0", "ZeroDivisionError"),
        (HOOK + "def register_samplers(register): register('standard', None)", "taken by core"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_go_on(tmp_path, monkeypatch, source, problem):
    install_plugin(tmp_path, monkeypatch, "a_broken", source=source)
    result = booster("plugins")
    assert result.returncode == 0
    assert problem in result.stdout.partition("a_broken 1.0")[2]
    assert "backend: llamacpp" in result.stdout


def test_a_plugin_can_add_a_command(tmp_path, monkeypatch):
    hook = (
        "def register_commands(register):\n"
        "    register('hi', lambda: click.Command('hi', callback=lambda: print('hello')))"
    )
    install_plugin(tmp_path, monkeypatch, "greeter", source=f"import click\n{HOOK}{hook}")
    assert booster("hi").stdout == "hello\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "booster_core", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "serve" in result.stdout
    assert "click" in loaded
    assert not loaded & {"numpy", "pydantic", "starlette", "jinja2", "llama_cpp", "rich", "asyncio"}


def test_every_public_name_loads():
    listed = [name for names in booster_core._MODULES.values() for name in names.split()]
    assert sorted(listed) == sorted(booster_core.__all__)
    assert all(getattr(booster_core, name) is not None for name in listed)


def test_the_core_imports_no_plugin():
    assert not [name for name in imports(ROOT / "booster_core") if name.startswith("booster_")]


@pytest.mark.parametrize("package", sorted(ROOT.glob("plugins/*/booster_*")), ids=lambda p: p.name)
def test_a_plugin_imports_only_the_cores_public_names(package):
    ours = {name for name in imports(package) if name.startswith("booster_")}
    assert ours
    assert ours <= {f"booster_core.{name}" for name in booster_core.__all__}


@pytest.mark.parametrize("kind", KINDS)
def test_each_hook_is_documented(kind):
    assert f"`register_{kind}s`" in (ROOT / "docs/plugins.md").read_text()
