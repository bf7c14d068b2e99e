"""What comes with the core. It registers through the same hooks as any plugin."""

from typing import Any

from .._plugins.hookspecs import Register, hookimpl


@hookimpl
def register_samplers(register: Register[Any]) -> None:
    from .mirostat import Mirostat1, Mirostat2, MirostatOptions
    from .standard_sampler import StandardSampler

    register("standard", StandardSampler)
    register("mirostat1", Mirostat1, options=MirostatOptions)
    register("mirostat2", Mirostat2, options=MirostatOptions)


@hookimpl
def register_drafters(register: Register[Any]) -> None:
    from .model_drafter import ModelDrafter, ModelOptions
    from .suffix_drafter import SuffixDrafter, SuffixOptions

    register("suffix", SuffixDrafter, options=SuffixOptions)
    register("model", ModelDrafter, options=ModelOptions)


@hookimpl
def register_prompt_formats(register: Register[Any]) -> None:
    from .chat_template import ChatTemplate, ChatTemplateOptions

    register("chat_template", ChatTemplate, options=ChatTemplateOptions)


@hookimpl
def register_commands(register: Register[Any]) -> None:
    from .._cli import cache, config, doctor, fit, install, loaded, models, plugins, run, service
    from .._cli.new_plugin import new_plugin

    register("serve", lambda: run.serve)
    register("service", lambda: service.service)
    register("chat", lambda: run.chat)
    register("config", lambda: config.config)
    register("fit", lambda: fit.fit)
    register("plugins", lambda: plugins.plugins)
    register("new-plugin", lambda: new_plugin)
    register("install", lambda: install.install)
    register("doctor", lambda: doctor.doctor)
    register("pull", lambda: models.pull)
    register("list", lambda: models.list_models)
    register("show", lambda: models.show)
    register("ps", lambda: loaded.ps)
    register("stop", lambda: loaded.stop)
    register("rm", lambda: models.remove)
    register("cache", lambda: cache.cache)
