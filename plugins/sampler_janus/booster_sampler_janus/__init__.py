"""Janus sampling: nearly greedy inside words, numbers and brackets, and freer between words."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import Sampler, Vocabulary


@hookimpl
def register_samplers(register: Register[Callable[[Vocabulary], Sampler]]) -> None:
    from ._sampler import JanusSampler, Options

    register("janus", JanusSampler, options=Options)
