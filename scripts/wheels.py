"""Builds the wheels of the core and of every plugin: python scripts/wheels.py [FOLDER]"""

import re
import sys
import tomllib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
# One of ours, with any extras, and with the path that lets a folder or a git URL be installed.
_OURS = re.compile(r'"(booster-llm[\w-]*(?:\[[\w,-]+\])?)(?: @ \{root:uri\}[\w/]+)?"(?=\s*[,\]])')


def version() -> str:
    return str(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"])


def build_wheels(folder: Path) -> list[Path]:
    """The core's comes first. Each pins the others, so that no path of this machine is in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("booster_llm*.whl"):
        old.unlink()
    wheels: list[Path] = []
    for path in (ROOT / "pyproject.toml", *sorted(ROOT.glob("plugins/*/pyproject.toml"))):
        config = tomllib.loads(_OURS.sub(rf'"\1=={version()}"', path.read_text("utf-8")))
        if config["project"]["version"] != version():
            sys.exit(f"{path} must have the core's version, {version()}")
        # Without this leave, hatchling refuses any path that was missed.
        config["tool"]["hatch"].pop("metadata", None)
        builder = WheelBuilder(str(path.parent), config=config)
        wheels += map(Path, builder.build(directory=str(folder), versions=["standard"]))
    return wheels


if __name__ == "__main__":
    print(*build_wheels(Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "dist"), sep="\n")
