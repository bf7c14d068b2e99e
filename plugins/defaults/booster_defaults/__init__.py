"""The samplers and the drafters that every install has."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_samplers(register: Register[Any]) -> None:
    from .chain import StandardOptions
    from .mirostat import Mirostat1, Mirostat2, MirostatOptions
    from .standard_sampler import StandardSampler

    register("standard", StandardSampler, options=StandardOptions)
    register("mirostat1", Mirostat1, options=MirostatOptions)
    register("mirostat2", Mirostat2, options=MirostatOptions)


@hookimpl
def register_components(register: Register[Any]) -> None:
    from .idle_options import idle_options

    register("idle_options", idle_options)


@hookimpl
def register_drafters(register: Register[Any]) -> None:
    from .model_drafter import ModelDrafter, ModelOptions
    from .mtp_drafter import MtpDrafter
    from .suffix_drafter import SuffixDrafter, SuffixOptions

    register("suffix", SuffixDrafter, options=SuffixOptions)
    register("mtp", MtpDrafter)
    register("model", ModelDrafter, options=ModelOptions)
