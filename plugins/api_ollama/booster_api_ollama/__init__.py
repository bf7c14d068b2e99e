"""This plugin stands in for Ollama: its API, its model folder, its registry and its Modelfiles."""

from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import OllamaFrontend

    register("ollama", OllamaFrontend)


@hookimpl
def register_catalogs(register: Register[Any]) -> None:
    register("ollama", _catalog)


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("create", _create)


def _catalog() -> object:
    from ._models.catalog import OllamaCatalog

    return OllamaCatalog()


def _create() -> object:
    from ._models.command import create

    return create
