"""The prompt format of the config file's `prompts` entries."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import PromptFormat, PromptFormatSetup


@hookimpl
def register_prompt_formats(
    register: Register[Callable[[PromptFormatSetup], PromptFormat]],
) -> None:
    from ._format import Options, Templates

    register("templates", Templates, options=Options)
