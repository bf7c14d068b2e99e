"""Whose text a cached prefix is, so that it can be erased with that text.

A label stands for something that can be deleted: a stored model, or a caller's record. It is a
hash, since it becomes part of a file's name.
"""

import time
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Self
from weakref import WeakSet

from booster_cache_prefixes.part import digest

from .._contracts.request import GenerateRequest
from .._models.names import fold_name

EVERYTHING = "all"
"""The label that every origin has."""
RECORD_LABEL_START = "r"


def model_label(name: str) -> str:
    return digest("model", fold_name(name))[:16]


def record_label(record: str) -> str:
    return RECORD_LABEL_START + digest("record", record)[:16]


@dataclass(eq=False)
class Origin:
    """The request that computed some tokens."""

    labels: frozenset[str] = frozenset([EVERYTHING])
    store: bool = True
    """Whether its caller lets its tokens be written to disk."""
    arrived: float = field(default_factory=time.time)
    erased: frozenset[str] = frozenset()
    """Those of its labels that were erased after it arrived. If any, nothing of it is kept."""

    @classmethod
    def of(cls, request: GenerateRequest) -> Self:
        records = [record_label(request.record)] if request.record else []
        return cls(frozenset([EVERYTHING, *records]), request.store)


class Origins:
    """Those that a process still holds anywhere. One thread uses this, and others see the marks."""

    def __init__(self) -> None:
        self._held: WeakSet[Origin] = WeakSet()

    def add(self, origin: Origin) -> None:
        self._held.add(origin)

    def mark_erased(self, labels: Set[str]) -> None:
        for origin in self._held:
            origin.erased |= origin.labels & labels
