"""A web page for Booster: chat, models and live speed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from booster_core import hookimpl

if TYPE_CHECKING:
    from booster_core import Register


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import WebFrontend

    register("ui", WebFrontend)
