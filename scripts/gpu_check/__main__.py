"""Starts the check as `python scripts/gpu_check`, or says what it lacks."""

import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    if not find_spec("booster_core"):
        sys.exit(f"{sys.executable} has no Booster. Install it with its backends: make install")
    if missing := [name for name in ("gguf", "pytest") if not find_spec(name)]:
        names = " ".join(missing)
        sys.exit(f"The check needs more packages. Run: {sys.executable} -m pip install {names}")

    from gpu_check import IMPORT_PATHS

    sys.path[:1] = IMPORT_PATHS

    from gpu_check.command import main

    sys.exit(main(sys.argv[1:]))
