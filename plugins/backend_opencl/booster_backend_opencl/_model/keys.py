"""Reads an architecture's keys from a file's metadata, trusting none."""

import math
from typing import Any

from booster_core import InvalidModel, ModelFile


def unsupported(what: str) -> InvalidModel:
    return InvalidModel(f"the OpenCL backend cannot run {what}; use --backend llamacpp")


def damaged(what: str) -> InvalidModel:
    return InvalidModel(f"this model's file is damaged: {what}; download or convert it again")


class Keys:
    def __init__(self, file: ModelFile) -> None:
        self._metadata, self._prefix = file.metadata, f"{file.architecture}."

    def get(self, key: str, default: object = None) -> Any:
        return self._metadata.get(self._prefix + key, default)

    def count(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.get(key, default)
        if isinstance(value, list) and value:
            if any(other != value[0] for other in value):
                raise unsupported(f"a model whose layers differ in {key}")
            value = value[0]
        if type(value) is not int or not least <= value < 2**31:
            raise self._wrong(key, value)
        return value

    def counts(
        self, key: str, layers: int, default: int | None = None, *, least: int = 1
    ) -> list[int]:
        """One for each layer. A file may give a list, or one value for all."""
        values = self.get(key, default)
        if not isinstance(values, list):
            values = [values] * layers
        if len(values) < layers:
            raise damaged(f"{self._prefix}{key} does not have one entry for each layer")
        for value in values:
            if not isinstance(value, int) or not least <= value < 2**31:
                raise self._wrong(key, value)
        return values[:layers]

    def number(self, key: str, default: float | None = None, *, above: float = -1) -> float:
        value = self.get(key, default)
        if not isinstance(value, int | float) or not (value >= 0 and above < value < math.inf):
            raise self._wrong(key, value)
        return float(value)

    def _wrong(self, key: str, value: object) -> InvalidModel:
        return damaged(f"{self._prefix}{key} is {'missing' if value is None else repr(value)[:40]}")
