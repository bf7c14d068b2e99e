"""This plugin serves the OpenAI API, with what llama-server and vLLM add, and runs batch files."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    import click

    from booster_core import Frontend, FrontendSetup

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    from ._frontend import OpenAIFrontend
    from ._responses.store import StoreOptions

    register("openai", OpenAIFrontend, options=StoreOptions)


@hookimpl
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    from ._batch.command import batch

    register("batch", lambda: batch)
