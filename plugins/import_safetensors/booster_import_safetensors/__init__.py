"""Converts safetensors repositories to GGUF, without torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from collections.abc import Callable

    from booster_core import Importer


@hookimpl
def register_importers(register: Register[Callable[[], Importer]]) -> None:
    register("safetensors", _make_importer)


def _make_importer() -> Importer:
    from ._importer import SafetensorsImporter

    return SafetensorsImporter()
