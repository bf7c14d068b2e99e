"""`booster chat`, the conversation in the terminal."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .command import chat

    register("chat", lambda: chat)
