"""This plugin serves Anthropic's Messages API."""

from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import AnthropicFrontend

    register("anthropic", AnthropicFrontend)
