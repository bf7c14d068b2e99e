"""One device's part of a pool of pages, in as few buffers as its limits allow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .._graph.values import KvCache, State
from .session import Session


@dataclass(frozen=True)
class Place:
    """Where a layer's cache or state is: at that offset in each page of the buffer."""

    buffer: cl.Buffer
    at_bytes: int
    page_bytes: int


class Banks:
    def __init__(
        self, session: Session, parts: Mapping[KvCache | State, range], pages: int
    ) -> None:
        """`parts` are the bytes that the device holds of the host's page."""
        self._session = session
        self.places: dict[KvCache | State, Place] = {}
        self._stretches: list[tuple[Place, range]] = []  # each is one piece on both sides
        for group in _group(parts, session.device.buffer_bytes // max(pages, 1)):
            page_bytes = sum(map(len, group.values()))
            buffer, at = session.allocate(page_bytes * pages), 0
            for kept, part in group.items():
                self.places[kept] = Place(buffer, at, page_bytes)
                if at and self._stretches[-1][1].stop == part.start:
                    place, earlier = self._stretches.pop()
                    self._stretches.append((place, range(earlier.start, part.stop)))
                else:
                    self._stretches.append((self.places[kept], part))
                at += len(part)

    def copy(self, source: int, target: int) -> None:
        for place, _ in self._stretches:
            if not place.at_bytes:
                size = place.page_bytes
                self._session.copy(place.buffer, source * size, target * size, size)

    def read(self, page: int, into: NDArray[np.uint8]) -> None:
        for place, part in self._stretches:
            at = page * place.page_bytes + place.at_bytes
            self._session.read(place.buffer, at, into[part.start : part.stop])

    def write(self, page: int, values: NDArray[np.uint8]) -> None:
        for place, part in self._stretches:
            at = page * place.page_bytes + place.at_bytes
            self._session.write(place.buffer, at, values[part.start : part.stop])


def _group(
    parts: Mapping[KvCache | State, range], most_bytes: int
) -> Iterator[dict[KvCache | State, range]]:
    group: dict[KvCache | State, range] = {}
    for kept, part in parts.items():
        if group and sum(map(len, group.values())) + len(part) > most_bytes:
            yield group
            group = {}
        group[kept] = part
    if group:
        yield group
