"""Commands that measure: `booster bench`, `booster perplexity` and `booster profile`."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from ._commands import bench, perplexity, profile

    register("bench", lambda: bench)
    register("perplexity", lambda: perplexity)
    register("profile", lambda: profile)
