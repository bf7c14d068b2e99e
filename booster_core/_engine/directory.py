"""Finds what a name means: a model that the Engine was given, or else a stored one."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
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
    def __init__(
        self, given: Sequence[ModelSettings], defaults: Mapping[str, Any], store: Store
    ) -> None:
        self._defaults = ModelSettings(**{**defaults, "model": "*"})
        if not self._defaults.threads:
            self._defaults = self._defaults.model_copy(update={"threads": usable_cores()})
        self._store = store
        self._listing: dict[str, StoredModel] = {}
        self._listed_at = -_FRESH_S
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
        self._listed_at = -_FRESH_S

    def given(self) -> list[Served]:
        return [served for entry in self._given.values() if (served := self._serve_given(entry))]

    def all(self) -> list[Served]:
        """The default one first."""
        self.forget()
        hidden = set(map(fold_name, self._others | self._given))
        stored = [model for model in self._stored().values() if fold_name(model.name) not in hidden]
        # It stays the default, so that no pull changes the model of clients that name none.
        stored.sort(key=lambda model: (model.name != self._default, -model.created))
        self._default = stored[0].name if stored else None
        return [*self.given(), *map(self._serve, stored)]

    def find(self, name: str | None, *, catch_all: bool = True) -> Served:
        matches = self._match(name)
        if len(matches) != 1:
            self.forget()
            matches = self._match(name) or ["*"] * (catch_all and "*" in self._others)
        if len(matches) == 1:
            if (entry := self._given.get(matches[0]) or self._others.get(matches[0])) is None:
                return self._serve(self._listing[matches[0]])
            if served := self._serve_given(entry):
                return served
        problem = "fits several models" if matches[1:] else "was not found"
        names = matches if matches[1:] else [served.name for served in self.all()]
        advice = "none is stored yet, so get one with `booster pull`"
        if names:
            more = ", ..." * (len(names) > _NAMES_SHOWN)
            advice = f"name one of these: {', '.join(names[:_NAMES_SHOWN])}{more}"
        raise ModelNotFound(f"the model {brief(name or 'default')} {problem}; {advice}")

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
            if not self.given() and self._default in self._stored():
                return [self._default]
            return [served.name for served in (self.given() or self.all())[:1]]
        hidden = set(map(fold_name, given))
        stored = (other for other in self._stored() if fold_name(other) not in hidden)
        known = match_name(name, [*given, *stored])
        served = [m for m in known if m in self._given] or [m for m in known if m in given]
        return prefer_default_type(name, served or known)

    def _stored(self) -> dict[str, StoredModel]:
        if time.monotonic() - self._listed_at >= _FRESH_S:
            with suppress(BoosterError):  # an unreadable store must not stop what is running
                self._listing = {model.name: model for model in self._store.list()}
            self._listed_at = time.monotonic()
        return self._listing

    def _serve(self, stored: StoredModel) -> Served:
        pod = with_stored(self._defaults, stored)
        return Served(stored.name, stored.name, stored, (pod,), is_given=False)

    def _serve_given(self, entry: _Given) -> Served | None:
        if not (stored := entry.file or self._stored().get(entry.stored_name)):
            return None
        pods = tuple(with_stored(pod, stored) for pod in entry.pods)
        return Served(entry.name, pods[0].title or entry.name, stored, pods, is_given=True)


def _gather(given: Sequence[ModelSettings], store: Store) -> dict[str, _Given]:
    entries: dict[str, _Given] = {}
    paths: dict[str, Path] = {}
    for settings in given:
        found, file = locate(settings.model, store)
        name = settings.name or found
        if paths.setdefault(name, file.path) != file.path:
            raise InvalidSettings(f"two models are named {name!r}; rename one")
        in_place = _in_place(name, file) if names_file(settings.model) else None
        entry = entries.setdefault(name, _Given(name, (), found, in_place))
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


def _in_place(name: str, file: ModelFile) -> StoredModel:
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
