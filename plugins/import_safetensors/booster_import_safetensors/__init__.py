"""Converts safetensors repositories to GGUF, without torch."""

from collections.abc import Callable

from booster_core import Importer, Register, hookimpl


@hookimpl
def register_importers(register: Register[Callable[[], Importer]]) -> None:
    register("safetensors", _make_importer)


def _make_importer() -> Importer:
    from ._importer import SafetensorsImporter

    return SafetensorsImporter()
