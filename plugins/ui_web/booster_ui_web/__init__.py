"""A web page for Booster: chat, models and live speed."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import WebFrontend

    register("ui", WebFrontend)
