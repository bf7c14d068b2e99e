"""This plugin stands in for Ollama: its API, its model folder, its registry and its Modelfiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    import click

    from booster_core import Catalog, Frontend, FrontendSetup

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    from ._frontend import OllamaFrontend

    register("ollama", OllamaFrontend)


@hookimpl
def register_catalogs(register: Register[Callable[[], Catalog]]) -> None:
    from ._models.catalog import OllamaCatalog

    register("ollama", OllamaCatalog)


@hookimpl
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    from ._models.command import create

    register("create", lambda: create)
