"""Builds all of Booster's wheels: python scripts/wheels.py [FOLDER]

The core's wheel holds the bundled plugins. Each plugin with a pyproject.toml gets its own.
"""

import re
import sys
import tomllib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
# A requirement of one of Booster's packages, with any extras and any path into the checkout.
_OURS = re.compile(r'"(booster-llm[\w-]*(?:\[[\w,-]+\])?)(?: @ \{root:uri\}[\w/]+)?"(?=\s*[,\]])')


def version() -> str:
    return str(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"])


def build_wheels(folder: Path) -> list[Path]:
    """Returns the core's wheel first. Versions replace the paths of this machine in all."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("booster_llm*.whl"):
        old.unlink()
    wheels: list[Path] = []
    for path in (ROOT / "pyproject.toml", *sorted(ROOT.glob("plugins/*/pyproject.toml"))):
        config = tomllib.loads(_OURS.sub(rf'"\1=={version()}"', path.read_text("utf-8")))
        if config["project"]["version"] != version():
            sys.exit(f"{path} must have the core's version, {version()}")
        # Without allow-direct-references, hatchling refuses any path that the pattern missed.
        config["tool"]["hatch"].pop("metadata", None)
        builder = WheelBuilder(str(path.parent), config=config)
        wheels += map(Path, builder.build(directory=str(folder), versions=["standard"]))
    return wheels


if __name__ == "__main__":
    print(*build_wheels(Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "dist"), sep="\n")
