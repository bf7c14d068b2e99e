"""Finds what a name means: a model that the Engine was given, or else a stored one."""

import asyncio
import hashlib
import math
import os
import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._contracts.settings import ModelSettings
from .._errors import BoosterError, InvalidRequest, InvalidSettings, ModelNotFound
from .._machine import usable_cores
from .._models.locate import locate, names_file
from .._models.model_file import ModelFile
from .._models.names import fold_name, match_name, prefer_default_type
from .._models.store import Store, StoredModel
from .._validation import brief
from .presets import with_stored

_FRESH_S = 1.0  # other processes change the store too
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Served:
    """A model as requests see it."""

    name: str
    title: str
    stored: StoredModel
    pods: tuple[ModelSettings, ...]
    is_given: bool
    is_file: bool = False
    """It was given as a path, so its file may be replaced at any time."""

    @cached_property
    def keys(self) -> list[str]:
        """One for each pod. Pods with the same key are one process."""
        return [repr(pod.model_dump(exclude={"name", "title", "aliases"})) for pod in self.pods]


@dataclass(frozen=True)
class _Given:
    """`file` stands for a GGUF file. Without it, the store is asked for `stored_name` each time."""

    name: str
    pods: tuple[ModelSettings, ...]
    stored_name: str
    file: StoredModel | None


class Directory:
    """Listing the store can take long, so it is done on a thread, and remembered for a second."""

    def __init__(
        self, given: Sequence[ModelSettings], defaults: Mapping[str, Any], store: Store
    ) -> None:
        self.defaults = ModelSettings(**{**defaults, "model": "*"})
        if not self.defaults.threads:
            self.defaults = self.defaults.model_copy(update={"threads": usable_cores()})
        self._store = store
        self._listing: dict[str, StoredModel] = {}
        self._listed_at = self._changed_at = -math.inf
        self._listing_lock = asyncio.Lock()
        self._default: str | None = None
        self._given = _gather(given, store)
        self._others = {
            pod.pod: replace(entry, pods=(pod,))
            for entry in self._given.values()
            for pod in entry.pods
            if pod.pod
        }
        for entry in reversed(self._given.values()):
            self._others |= {alias: entry for pod in entry.pods for alias in pod.aliases}

    def forget(self) -> None:
        """The store has changed."""
        self._changed_at = time.perf_counter()

    async def refresh(self, max_age_s: float = _FRESH_S) -> None:
        """List the store, unless that was done so lately. Callers that wait share one listing."""
        oldest = max(time.perf_counter() - max_age_s, self._changed_at)
        if self._listed_at < oldest:
            async with self._listing_lock:
                if self._listed_at < oldest:
                    began = time.perf_counter()
                    with suppress(BoosterError):  # an unreadable store must not stop what runs
                        models = await asyncio.to_thread(self._store.list)
                        self._listing = {model.name: model for model in models}
                    self._listed_at = began

    async def given(self) -> list[Served]:
        if not all(entry.file for entry in self._given.values()):
            await self.refresh()
        return self._serve_all_given()

    def listed(self) -> list[Served]:
        """All models as of the last `refresh`, the default one first."""
        hidden = set(map(fold_name, self._others | self._given))
        stored = [model for model in self._listing.values() if fold_name(model.name) not in hidden]
        # It stays the default, so that no pull changes the model of clients that name none.
        stored.sort(key=lambda model: (model.name != self._default, -model.created))
        self._default = stored[0].name if stored else None
        return [*self._serve_all_given(), *map(self._serve, stored)]

    async def find(self, name: str | None, *, catch_all: bool = True) -> Served:
        wanted = next(iter(self._given), "") if name in (None, "", "default") else name
        entry = self._given.get(wanted or "")
        if not (entry and entry.file):
            await self.refresh()
        if len(self._match(name)) != 1:
            await self.refresh(0)
        return self.find_listed(name, catch_all=catch_all)

    def find_listed(self, name: str | None, *, catch_all: bool = True) -> Served:
        """As `find`, in the store as it was last listed."""
        matches = self._match(name) or ["*"] * (catch_all and "*" in self._others)
        if len(matches) == 1:
            if (entry := self._given.get(matches[0]) or self._others.get(matches[0])) is None:
                return self._serve(self._listing[matches[0]])
            if served := self._serve_given(entry):
                return served
        problem = "fits several models" if matches[1:] else "was not found"
        names = matches if matches[1:] else [served.name for served in self.listed()]
        advice = "none is stored yet, so get one with `booster pull`"
        if names:
            more = ", ..." * (len(names) > _NAMES_SHOWN)
            advice = f"name one of these: {', '.join(names[:_NAMES_SHOWN])}{more}"
        raise ModelNotFound(f"the model {brief(name or 'default')} {problem}; {advice}")

    def stored_names(self) -> Set[str]:
        return self._listing.keys()

    def check_free(self, name: str) -> None:
        """A model stored under a name that is taken could never be reached."""
        for taken, entry in (self._others | self._given).items():
            is_that_model = not entry.file and fold_name(entry.stored_name) == fold_name(name)
            if fold_name(taken) == fold_name(name) and not is_that_model:
                raise InvalidRequest(
                    f"{brief(name)} is a model that the server was started with; choose another"
                )

    def _match(self, name: str | None) -> list[str]:
        given = self._others | self._given
        if name and name in given:
            return [name]
        if not name or name == "default":
            if not self._serve_all_given() and self._default in self._listing:
                return [self._default]
            return [served.name for served in (self._serve_all_given() or self.listed())[:1]]
        hidden = set(map(fold_name, given))
        stored = (other for other in self._listing if fold_name(other) not in hidden)
        known = match_name(name, [*given, *stored])
        served = [m for m in known if m in self._given] or [m for m in known if m in given]
        return prefer_default_type(name, served or known)

    def _serve_all_given(self) -> list[Served]:
        return [served for entry in self._given.values() if (served := self._serve_given(entry))]

    def _serve(self, stored: StoredModel) -> Served:
        pod = with_stored(self.defaults, stored)
        return Served(stored.name, stored.name, stored, (pod,), is_given=False)

    def _serve_given(self, entry: _Given) -> Served | None:
        if not (stored := entry.file or self._listing.get(entry.stored_name)):
            return None
        pods = tuple(with_stored(pod, stored) for pod in entry.pods)
        title = pods[0].title or entry.name
        return Served(entry.name, title, stored, pods, is_given=True, is_file=bool(entry.file))


def _gather(given: Sequence[ModelSettings], store: Store) -> dict[str, _Given]:
    entries: dict[str, _Given] = {}
    paths: dict[str, Path] = {}
    for settings in given:
        found, file = locate(settings.model, store)
        name = settings.name or found
        if paths.setdefault(name, file.path) != file.path:
            raise InvalidSettings(f"two models are named {name!r}; rename one")
        as_file = in_place(name, file) if names_file(settings.model) else None
        entry = entries.setdefault(name, _Given(name, (), found, as_file))
        entries[name] = replace(entry, pods=(*entry.pods, settings))
    cores = usable_cores()
    for name, entry in entries.items():
        # The pods of one model run at the same time, so by default they divide the cores.
        share = max(cores // len(entry.pods), 1)
        pods = [pod.model_copy(update={"threads": pod.threads or share}) for pod in entry.pods]
        if len(pods) > 1:
            pods = [
                pod.model_copy(update={"pod": pod.pod or f"{name}-{number}"})
                for number, pod in enumerate(pods, 1)
            ]
        entries[name] = replace(entry, pods=tuple(pods))
    return entries


def in_place(name: str, file: ModelFile) -> StoredModel:
    stat = file.path.stat()
    identity = os.fsencode(f"{file.path} {stat.st_size} {stat.st_mtime_ns}")
    return StoredModel(
        name=name,
        digest=hashlib.sha256(identity).hexdigest(),
        parts=len(file.parts),
        size_bytes=file.size_bytes,
        quant=file.quant,
        created=int(stat.st_mtime),
        source=str(file.path),
        fingerprint="",
        path=file.path,
        read_only=True,
    )
