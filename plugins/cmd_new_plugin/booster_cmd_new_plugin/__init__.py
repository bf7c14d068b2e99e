"""`booster new-plugin`, which writes a working plugin to start from, out of `examples/`."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

import click

from booster_core import InvalidSettings, Register, hookimpl
from booster_core._hooks.registry import Plugins, fold_plugin

_NAME = re.compile(r"(?=.{1,32}\Z)[a-z][a-z0-9]*(_[a-z0-9]+)*")
_EXAMPLES = Path(__file__).with_name("examples")
# How the entry points of Booster's own plugins begin, where that is not their kind.
_OWN_PREFIXES = {"prompt_format": ("prompt_",), "frontend": ("api_", "ui_")}


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("new-plugin", lambda: new_plugin)


@click.command("new-plugin")
@click.argument("kind", type=click.Choice(["backend", "sampler", "prompt-format", "frontend"]))
@click.argument("name")
@click.pass_obj
def new_plugin(plugins: Plugins, kind: str, name: str) -> None:
    """Write a package with a working plugin and its tests, in a new folder here."""
    from booster_cmd_setup.pip import find_pip

    kind = kind.replace("-", "_")
    _check_name(plugins, kind, name)
    pip = [word for word in find_pip()[1:] if word != "-P"]
    module = f"booster_{kind}_{name}"
    folder = Path(module.replace("_", "-"))
    _write(folder, _files(kind, name, module, folder.name))
    click.echo(f"Wrote {folder}. Its code is in {module}.py, and README.md shows its use.")
    click.echo("To install and test it:\n")
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    click.echo(f"  {quote(['cd', folder.name])}")
    click.echo(f"  {quote([_python(), *pip, 'install', '-e', '.[test]'])}")
    click.echo(f"  {quote([_python(), '-m', 'pytest'])}")


def _check_name(plugins: Plugins, kind: str, name: str) -> None:
    """Refuse a name that is malformed, is taken now, or would be after a `booster install`."""
    from booster_cmd_setup.packages import own_plugins
    from booster_core._contracts.validation import brief

    if not _NAME.fullmatch(name):
        near = "_".join(re.findall("[a-z0-9]+", name.lower()))
        example = near if _NAME.fullmatch(near) else "my_idea"
        raise InvalidSettings(
            f"{brief(name)} cannot name a plugin; use up to 32 lower-case letters, digits and "
            f"single underscores, a letter first, as in {example}"
        )
    own = own_plugins().get(name)
    entry_points = map(fold_plugin, [*plugins.states, *plugins.disabled])
    if name in plugins.offers(kind):
        owner = f"the plugin {plugins.offers(kind)[name].plugin}"
    elif own and own.name.startswith(_OWN_PREFIXES.get(kind, f"{kind}_")):
        owner = f"Booster's own plugin {own.name}"
    elif f"{kind}_{name}" in entry_points or find_spec(f"booster_{kind}_{name}"):
        owner = f"an installed package, booster_{kind}_{name}"
    else:
        return
    raise InvalidSettings(
        f"the {kind.replace('_', ' ')} name {name!r} is taken by {owner}; "
        f"choose another, such as my_{name[:29].rstrip('_')}"
    )


def _files(kind: str, name: str, module: str, package: str) -> dict[str, str]:
    """The text of each file of the new package, by its path."""
    words = {"name": name, "module": module, "package": package}
    words |= {"kind": kind.replace("_", " "), "entry_point": f"{kind}_{name}"}

    def filled(example: str, **more: str) -> str:
        text = (_EXAMPLES / example).read_text("utf-8").replace("my_plugin", name)
        return Template(text).substitute(words, **more)

    return {
        "pyproject.toml": filled("pyproject.toml.in"),
        "README.md": filled("README.md.in", use=filled(f"{kind}_use.md.in").rstrip()),
        f"{module}.py": filled(f"{kind}.py"),
        f"tests/test_{kind}_{name}.py": filled(f"{kind}_tests.py"),
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write the whole folder, or raise InvalidSettings and leave nothing behind."""
    is_created = False
    try:
        folder.mkdir()
        is_created = True
        (folder / "tests").mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", newline="\n")
    except FileExistsError:
        advice = "move it away, or choose another name"
        raise InvalidSettings(f"{folder} exists already; {advice}") from None
    except OSError as error:
        if is_created:
            shutil.rmtree(folder, ignore_errors=True)
        advice = "run this in another folder"
        raise InvalidSettings(f"cannot write {folder} ({error.strerror}); {advice}") from None


def _python() -> str:
    """The shortest command that runs this environment's Python, which may not be activated."""
    found, ours = Path(shutil.which("python") or ""), Path(sys.executable)
    return "python" if found.parent == ours.parent and found.samefile(ours) else sys.executable
