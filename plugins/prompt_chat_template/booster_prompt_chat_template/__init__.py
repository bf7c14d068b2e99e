"""The default prompt format: a model's own Jinja chat template.

Templates differ in what they take and in the markup that they write, and declare neither. So both
are learned when a model loads, by rendering small probe conversations and comparing the results.
"""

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
    from .chat_template import Inspector

    return Inspector()
