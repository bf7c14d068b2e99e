"""`booster new-plugin`."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

from booster_core._hooks.registry import Plugins

_KINDS = ("backend", "sampler", "prompt-format", "frontend")


@click.command("new-plugin")
@click.argument("kind", type=click.Choice(_KINDS))
@click.argument("name")
@click.pass_obj
def new_plugin(plugins: Plugins, kind: str, name: str) -> None:
    """Write a package with a working plugin and its tests, in a new folder here."""
    from booster_cmd_setup.pip import find_pip

    from .package import NewPlugin

    plugin = NewPlugin(kind.replace("-", "_"), name)
    plugin.check(plugins)
    pip = [word for word in find_pip() if word != "-P"]
    folder = plugin.write(Path())
    click.echo(f"Wrote {folder}. Its code is in {plugin.module}.py, and README.md shows its use.")
    click.echo("To install and test it:\n")
    for step in (
        ["cd", str(folder)],
        [_python(), *pip[1:], "install", "-e", ".[test]"],
        [_python(), "-m", "pytest"],
    ):
        quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        click.echo(f"  {quote(step)}")


def _python() -> str:
    """As short a name as finds this environment, which may not be activated."""
    found, ours = Path(shutil.which("python") or ""), Path(sys.executable)
    return "python" if found.parent == ours.parent and found.samefile(ours) else sys.executable
