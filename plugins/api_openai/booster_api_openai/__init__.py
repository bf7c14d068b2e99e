"""This plugin serves the OpenAI API, and the routes that llama-server and vLLM add to it."""

from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import OpenAIFrontend
    from ._responses.store import StoreOptions

    register("openai", OpenAIFrontend, options=StoreOptions)
