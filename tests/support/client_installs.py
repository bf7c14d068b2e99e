"""Real clients for the long tests. Each is installed apart, as their requirements conflict."""

import shutil
import subprocess
import sys
import zlib
from contextlib import contextmanager

from filelock import FileLock

from support.assets import CACHE


def python_with(name, *requirements):
    """The interpreter of a cached virtual environment that has these requirements."""
    with _cached(name, requirements) as (folder, is_ready):
        python = folder / "bin" / "python"
        if not is_ready:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return python


def node_modules_with(name, *packages):
    """A cached folder whose `node_modules` has these packages."""
    with _cached(name, packages) as (folder, is_ready):
        if not is_ready:
            install = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder]
            subprocess.run([*install, *packages], check=True)
    return folder


@contextmanager
def _cached(name, packages):
    """The folder is named after its packages, so that a new pin does not find an older install."""
    folder = CACHE / "clients" / f"{name}-{zlib.crc32(repr(packages).encode()):08x}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        marker = folder / "installed"
        if not marker.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield folder, marker.exists()
        marker.touch()
