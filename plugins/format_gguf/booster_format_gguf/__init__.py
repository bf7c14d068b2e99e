"""Reads and checks the headers of GGUF files."""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_file_formats(register: Register[Any]) -> None:
    from .gguf_file import GgufFormat

    register("gguf", GgufFormat)
