"""Where Booster keeps its state, and paths that start at a user's home."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """`BOOSTER_HOME`, else the platform's user data folder. It may not exist yet."""
    if chosen := os.environ.get("BOOSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("booster", appauthor=False)


def expand(path: str | Path) -> Path:
    """The path with a leading `~` replaced by that user's home, if there is such a user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for ~nobody)
