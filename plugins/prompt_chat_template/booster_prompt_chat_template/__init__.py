"""The default prompt format: a model's own chat template, and the output format learned from it."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_prompt_formats(register: Register[Any]) -> None:
    from .chat_template import ChatTemplate, ChatTemplateOptions

    register("chat_template", ChatTemplate, options=ChatTemplateOptions)


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("template_inspector", _template_inspector)


def _template_inspector() -> object:
    from .learned import Inspector

    return Inspector()
