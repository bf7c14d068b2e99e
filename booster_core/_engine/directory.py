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
from .._errors import BoosterError, InvalidSettings, ModelNotFound
from .._machine import usable_cores
from .._models.locate import locate
from .._models.model_file import ModelFile
from .._models.names import match_name
from .._models.store import Store, StoredModel
from .._validation import brief
from .presets import is_file, with_stored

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
        stored = sorted(self._stored().values(), key=lambda model: -model.created)
        hidden = {*self._given, *self._others}
        return [*self.given(), *(self._serve(m) for m in stored if m.name not in hidden)]

    def find(self, name: str | None) -> Served:
        with suppress(ModelNotFound):
            return self._find(name, catch_all=False)
        self.forget()
        return self._find(name, catch_all=True)

    def _find(self, name: str | None, *, catch_all: bool) -> Served:
        given, matches = self._others | self._given, []
        if name and name in given:
            matches = [name]
        elif name and name != "default":
            known = match_name(name, [*given, *self._stored()])
            matches = match_name(name, self._given.keys() & known)
            matches = matches or [match for match in known if match in given] or known
        elif models := self.given() or self.all():
            return models[0]
        if not matches and catch_all and "*" in given:
            matches = ["*"]
        if len(matches) == 1:
            if matches[0] not in given:
                return self._serve(self._stored()[matches[0]])
            if served := self._serve_given(given[matches[0]]):
                return served
        problem = "fits several models" if matches[1:] else "was not found"
        names = matches if matches[1:] else [served.name for served in self.all()]
        advice = "none is stored yet, so get one with `booster pull`"
        if names:
            more = ", ..." * (len(names) > _NAMES_SHOWN)
            advice = f"name one of these: {', '.join(names[:_NAMES_SHOWN])}{more}"
        raise ModelNotFound(f"the model {brief(name or 'default')} {problem}; {advice}")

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
        in_place = _in_place(name, file) if is_file(settings.model) else None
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
