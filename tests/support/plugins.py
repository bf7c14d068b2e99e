"""Installs a plugin for one test, by a real entry point."""

import os
from pathlib import Path


def install_plugin(folder, monkeypatch, name, *, module=None, source=None):
    module = module or name
    if source is not None:
        (folder / f"{module}.py").write_text(source)
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[booster]\n{name} = {module}\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(__file__).parents[1])]))
