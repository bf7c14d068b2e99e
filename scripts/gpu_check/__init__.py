"""Checks Booster's backends on this machine's GPU. docs/gpu-check.md describes it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMPORT_PATHS = [str(ROOT / name) for name in ("scripts", "tests", "benchmarks")]
"""The folders of this package, and of the writers of random models that it uses."""
