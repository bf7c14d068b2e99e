"""What comes with the core. It registers through the same hooks as any plugin."""

from typing import Any

from .._plugins.hookspecs import Register, hookimpl


@hookimpl
def register_samplers(register: Register[Any]) -> None:
    from .standard_sampler import StandardSampler

    register("standard", StandardSampler)


@hookimpl
def register_prompt_formats(register: Register[Any]) -> None:
    from .chat_template import ChatTemplate, ChatTemplateOptions

    register("chat_template", ChatTemplate, options=ChatTemplateOptions)


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .._cli import chat, models, plugins, serve

    register("serve", lambda: serve.serve)
    register("chat", lambda: chat.chat)
    register("plugins", lambda: plugins.plugins)
    register("pull", lambda: models.pull)
    register("list", lambda: models.list_models)
    register("show", lambda: models.show)
    register("rm", lambda: models.remove)
