"""Where a pass keeps its activations. All devices use the same places."""

from typing import NamedTuple

from .._model.model import Model

OUTPUT_ROWS = 32
"""Logits are computed for this many rows at a time."""


class Region(NamedTuple):
    """Counted in floats."""

    at: int
    stride: int


class Scratch:
    def __init__(self, model: Model, rows: int) -> None:
        self._end = 16  # 0 means no region
        self.rows = rows
        self.partial_rows = max(rows, 256)
        widest = max(model.width, model.hidden, model.heads * model.head_values)
        self.residual = self._add(model.width, rows)
        self.addend = self._add(model.width, rows)
        self.angles = {window: self._add(model.head, rows) for window in model.ropes}
        self.heads = self._add((model.heads + 2 * model.kv_heads) * model.head, rows)
        self.partials = self._add(model.heads * (model.head + 16), self.partial_rows)
        self.mixed = self._add(model.heads * model.head_values, rows)
        self.gates = self._add(2 * model.hidden, rows)
        self.hidden = self._add(model.hidden, rows)
        self.operand = self._add(widest, rows)
        self.bytes = self._add(widest // 32 * 12, rows)
        self.shorts = self._add(widest // 32 * 17, rows)
        self.logits_at = self._end

    def size_bytes(self, logits: int) -> int:
        return 4 * (self.logits_at + min(self.rows, OUTPUT_ROWS) * logits)

    def _add(self, stride: int, rows: int) -> Region:
        region = Region(self._end, stride)
        self._end += -(-stride * rows // 16) * 16
        return region
