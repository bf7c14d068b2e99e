"""One device's part of the paged cache, laid out as in `kernels/cache.cl`."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .._graph.steps import PAGE, token_bytes
from .session import Session

Page = NDArray[np.uint16]
"""The bits of [layer][KV head][keys, values][PAGE * HEAD] halves, for the whole model."""


@dataclass(frozen=True)
class Bank:
    """A buffer, each page of which holds some layers."""

    buffer: cl.Buffer
    layers: range
    heads: range
    page_bytes: int


class Cache:
    def __init__(self, session: Session, cached: dict[int, range], head: int, pages: int) -> None:
        self._session = session
        self.banks: list[Bank] = []
        if cached:
            layers, heads = range(min(cached), max(cached) + 1), cached[min(cached)]
            layer_bytes = len(heads) * PAGE * token_bytes(head)
            most = session.device.buffer_bytes // (layer_bytes * pages)
            for first in range(0, len(layers), most):
                own = layers[first : first + most]
                page_bytes = len(own) * layer_bytes
                self.banks.append(
                    Bank(session.allocate(page_bytes * pages), own, heads, page_bytes)
                )

    def bank_of(self, layer: int) -> Bank:
        return next(bank for bank in self.banks if layer in bank.layers)

    def copy(self, source: int, target: int) -> None:
        for bank in self.banks:
            size = bank.page_bytes
            self._session.copy(bank.buffer, source * size, target * size, size)

    def read(self, page: int, into: Page) -> None:
        for bank in self.banks:
            own = _own(bank, into)
            whole = own if own.flags.c_contiguous else np.empty(own.shape, own.dtype)
            self._session.read(bank.buffer, page * bank.page_bytes, whole)
            own[:] = whole

    def write(self, page: int, values: Page) -> None:
        for bank in self.banks:
            own = np.ascontiguousarray(_own(bank, values))
            self._session.write(bank.buffer, page * bank.page_bytes, own)


def _own(bank: Bank, page: Page) -> Page:
    return page[bank.layers.start : bank.layers.stop, bank.heads.start : bank.heads.stop]
