"""Where Booster keeps its state."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """`BOOSTER_HOME`, else the platform's user data folder. It may not exist yet."""
    if chosen := os.environ.get("BOOSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("booster", appauthor=False)
