"""A pool of the KV cache, whose tokens can be saved and loaded."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._device.model import Model
from ._graph.sizes import PAGE
from ._pages import Pages
from ._plan.pools import Pool

Bytes = NDArray[np.uint8]


class TokenPool(Pages):
    """Saved tokens are the same bytes on any device and under any split. For each page that they
    touch, those are its keys and values for these tokens alone."""

    def __init__(self, model: Model, pool: Pool, sequences: int) -> None:
        super().__init__(model.pages[pool], sequences, partial(model.copy_page, pool))
        self._model, self._pool = model, pool
        self.token_bytes = model.layout.page_bytes[pool] // PAGE

    def save(self, seq: int, start: int, end: int) -> Bytes:
        saved = np.empty((end - start) * self.token_bytes, np.uint8)
        for number, tokens, own in self._stretches(seq, start, end, saved):
            for outside, inside in self._pair(
                own, self._model.read_page(self._pool, number), tokens
            ):
                outside[:] = inside
        return saved

    def load(self, seq: int, count: int, saved: Bytes) -> None:
        """Append that many tokens, or raise CacheFull."""
        start = self.lengths[seq]
        self.grow([(seq, count)])
        for number, tokens, own in self._stretches(seq, start, start + count, saved):
            if tokens.start:
                page = self._model.read_page(self._pool, number)
            else:
                page = np.zeros(PAGE * self.token_bytes, np.uint8)
            for outside, inside in self._pair(own, page, tokens):
                inside[:] = outside
            self._model.write_page(self._pool, number, page)

    def _stretches(
        self, seq: int, start: int, end: int, saved: Bytes
    ) -> Iterator[tuple[int, slice, Bytes]]:
        """Each page's number, the range's tokens in it, and their part of `saved`."""
        while start < end:
            first = start % PAGE
            count = min(PAGE - first, end - start)
            own, saved = np.split(saved, [count * self.token_bytes])
            yield self.of[seq][start // PAGE], slice(first, first + count), own
            start += count

    def _pair(
        self, saved: Bytes, page: Bytes, tokens: slice
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Views of the same numbers, in saved bytes and in their page."""
        squares = page.view(self._model.layout.pair)
        for name in squares.dtype.names or ():
            inside = squares[name][..., tokens] if name == "keys" else squares[name][:, tokens]
            own, saved = np.split(saved, [inside.nbytes])
            yield own.view(inside.dtype).reshape(inside.shape), inside
