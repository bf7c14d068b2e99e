"""The options of logit processors that pass even where no processor for them is installed.

llama-server's clients send all of its sampling fields with every request, mostly turned off.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

# These only tune what one of the switches turns on.
_TUNING = (
    *("dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"),
    "xtc_threshold",
)
_SWITCHES = ("dry_multiplier", "xtc_probability", "top_n_sigma")


def idle_options(options: Mapping[str, Any]) -> set[str]:
    """The names of those options that ask for nothing."""
    return {name for name, value in options.items() if name in _TUNING or _is_off(name, value)}


def _is_off(name: str, value: Any) -> bool:
    if name in _SWITCHES:
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)  # a settings form may send it in quotes
            return number <= 0 if name == "top_n_sigma" else number == 0
    return False
