"""The routes that describe the server: its models, its hardware and its OpenAPI."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("status_api", _status_api)


def _status_api(*arguments: Any) -> object:
    from .routes import StatusRoutes

    return StatusRoutes(*arguments)
