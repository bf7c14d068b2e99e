"""Janus sampling: nearly greedy inside words, numbers and brackets, and freer between words."""

from collections.abc import Callable

from booster_core import Register, hookimpl


@hookimpl
def register_samplers(register: Register[Callable[..., object]]) -> None:
    from ._sampler import JanusSampler, Options

    register("janus", JanusSampler, options=Options)
