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
    """Saved tokens are the same bytes on any device and under any split: whole pages as they are,
    and of any other page only these tokens' numbers, as the rest may be another user's."""

    def __init__(self, model: Model, pool: Pool, sequences: int) -> None:
        super().__init__(model.pages[pool], sequences, partial(model.copy_page, pool))
        self._model, self._pool = model, pool
        self._holds_keys = model.layout.key_squares(pool)
        self.token_bytes = model.layout.page_bytes[pool] // PAGE

    def save(self, seq: int, start: int, end: int) -> Bytes:
        saved = np.empty((end - start) * self.token_bytes, np.uint8)
        for number, tokens, own in self._stretches(seq, start, end, saved):
            page = self._model.read_page(self._pool, number)
            if len(own) == len(page):
                own[:] = page
            else:
                parts = (array[index].tobytes() for array, index in self._places(page, tokens))
                own[:] = np.frombuffer(b"".join(parts), np.uint8)
        return saved

    def load(self, seq: int, count: int, saved: Bytes) -> None:
        """Append that many tokens, or raise CacheFull."""
        start = self.lengths[seq]
        self.grow([(seq, count)])
        for number, tokens, own in self._stretches(seq, start, start + count, saved):
            if len(own) == PAGE * self.token_bytes:
                page = own
            else:
                page = self._model.read_page(self._pool, number)
                for array, index in self._places(page, tokens):
                    old = array[index]
                    part, own = np.split(own, [old.nbytes])
                    array[index] = part.view(old.dtype).reshape(old.shape)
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

    def _places(self, page: Bytes, tokens: slice) -> Iterator[tuple[NDArray[Any], Any]]:
        """Views of a page, each with the index of those tokens' numbers in it."""
        squares = page.view(self._model.layout.square)
        yield squares["cells"], np.s_[self._holds_keys, :, tokens]
        yield squares["cells"], np.s_[~self._holds_keys, tokens]
        if self._model.layout.cache_type == "q8_0":
            yield squares["scales"], np.s_[:, tokens]
