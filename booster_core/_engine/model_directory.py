"""Finds the model that a name means, and describes it without loading it.

That is a model that the Engine was given, or else a stored one.
"""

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

from .._contracts.components import TemplateInspector
from .._contracts.engine import Loaded, ModelDetails, ModelInfo
from .._contracts.errors import BoosterError, InvalidRequest, InvalidSettings, ModelNotFound
from .._contracts.model_file import ModelFile
from .._contracts.request import Sampling
from .._contracts.settings import ModelSettings
from .._contracts.validation import brief
from .._hooks.registry import Plugins
from .._models.files import read_model_file
from .._models.locate import locate, names_path, with_stored
from .._models.manifest import StoredModel
from .._models.names import fold_name, match_name, nearest_names, prefer_default_type
from .._models.request_defaults import merge_sampling, suggested_sampling
from .._models.store import Store
from .._system.resources import usable_cores
from .._text.infill import find_infill_tokens
from .file_watch import FileWatch

_LISTING_MAX_AGE_S = 1.0  # other processes change the store too
_CATCH_ALL = "*"


@dataclass(frozen=True)
class ServedModel:
    """A model as requests see it, with the settings of each of its pods."""

    name: str
    title: str
    stored: StoredModel
    pods: tuple[ModelSettings, ...]
    is_given: bool
    """The Engine was started with it, so it does not unload when it is idle."""
    is_file: bool = False
    """It was given as a path, so its file may be replaced at any time."""

    @cached_property
    def pod_keys(self) -> list[str]:
        """A key for each pod. Pods with equal keys, of any models, are one worker."""
        return [repr(pod.model_dump(exclude={"name", "title", "aliases"})) for pod in self.pods]


@dataclass(frozen=True)
class _GivenModel:
    """A model that the Engine was started with: a `file`, or else the store's `stored_name`."""

    name: str
    pods: tuple[ModelSettings, ...]
    stored_name: str
    file: StoredModel | None


class ModelDirectory:
    """All the names that requests may use.

    Listing the store can take long, so it is done on a thread and remembered for a second.
    """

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
        self._given = _group_by_name(given, store)
        # A given model also goes by its pods' names and its aliases. Its own name comes first.
        self._given_names: dict[str, _GivenModel] = {}
        for model in self._given.values():
            self._given_names |= {p.pod: replace(model, pods=(p,)) for p in model.pods if p.pod}
        for model in reversed(self._given.values()):
            self._given_names |= {alias: model for pod in model.pods for alias in pod.aliases}
        self._given_names |= self._given

    def invalidate(self) -> None:
        """Note that the store has changed."""
        self._changed_at = time.perf_counter()

    async def refresh(self, max_age_s: float = _LISTING_MAX_AGE_S) -> None:
        """List the store, unless the listing is fresh. Callers that wait share one listing."""
        oldest = max(time.perf_counter() - max_age_s, self._changed_at)
        if self._listed_at >= oldest:
            return
        async with self._listing_lock:
            if self._listed_at < oldest:
                began = time.perf_counter()
                with suppress(BoosterError):  # an unreadable store must not stop what runs
                    models = await asyncio.to_thread(self._store.list)
                    self._listing = {model.name: model for model in models}
                self._listed_at = began

    async def given(self) -> list[ServedModel]:
        if not all(model.file for model in self._given.values()):
            await self.refresh()
        return self._all_given()

    def listed(self) -> list[ServedModel]:
        """All models as of the last `refresh`, the default one first."""
        stored = [self._listing[name] for name in self._reachable_stored_names()]
        # The default model stays so, so that no pull changes the model of clients that name none.
        stored.sort(key=lambda model: (model.name != self._default, -model.created))
        self._default = stored[0].name if stored else None
        return [*self._all_given(), *map(self._serve_stored, stored)]

    async def find(self, name: str | None) -> ServedModel:
        wanted = next(iter(self._given), "") if name in (None, "", "default") else name
        given = self._given.get(wanted or "")
        if not (given and given.file):
            await self.refresh()
        if len(self._match(name)) != 1:
            await self.refresh(0)
        return self.find_listed(name)

    def find_listed(self, name: str | None, *, catch_all: bool = True) -> ServedModel:
        """As `find`, in the store as it was last listed."""
        matches = self._match(name)
        if not matches and catch_all and _CATCH_ALL in self._given_names:
            matches = [_CATCH_ALL]
        if len(matches) == 1:
            if matches[0] not in self._given_names:
                return self._serve_stored(self._listing[matches[0]])
            if model := self._serve_given(self._given_names[matches[0]]):
                return model

        if len(matches) > 1:
            problem, names = "fits several models", matches
        else:
            problem, names = "was not found", [model.name for model in self.listed()]
        advice = "none is stored yet, so get one with `booster pull`"
        if names:
            advice = f"name one of these: {nearest_names(name or '', names)}"
        cause = f"the model {brief(name or 'default')} {problem}"
        raise ModelNotFound(cause, fix=advice, is_ambiguous=len(matches) > 1)

    def stored_names(self) -> Set[str]:
        return self._listing.keys()

    def check_free(self, name: str) -> None:
        """Refuse to store a model under a given model's name, where no request could reach it."""
        for taken, model in self._given_names.items():
            is_that_model = not model.file and fold_name(model.stored_name) == fold_name(name)
            if fold_name(taken) == fold_name(name) and not is_that_model:
                raise InvalidRequest(
                    f"{brief(name)} is a model that the server was started with; choose another"
                )

    def _match(self, name: str | None) -> list[str]:
        """The full names that fit a request's name best. More than one means it is ambiguous."""
        if name and name in self._given_names:
            return [name]
        if not name or name == "default":
            given = self._all_given()
            if not given and self._default in self._listing:
                return [self._default]
            return [model.name for model in (given or self.listed())[:1]]
        matches = match_name(name, [*self._given_names, *self._reachable_stored_names()])
        own_names = [match for match in matches if match in self._given]
        other_names = [match for match in matches if match in self._given_names]
        return prefer_default_type(name, own_names or other_names or matches)

    def _reachable_stored_names(self) -> list[str]:
        hidden = set(map(fold_name, self._given_names))
        return [name for name in self._listing if fold_name(name) not in hidden]

    def _all_given(self) -> list[ServedModel]:
        """The given models, without any that have been removed from the store."""
        return list(filter(None, map(self._serve_given, self._given.values())))

    def _serve_stored(self, stored: StoredModel) -> ServedModel:
        pods = (with_stored(self.defaults, stored),)
        return ServedModel(stored.name, stored.name, stored, pods, is_given=False)

    def _serve_given(self, model: _GivenModel) -> ServedModel | None:
        stored = model.file or self._listing.get(model.stored_name)
        if not stored:
            return None
        pods = tuple(with_stored(pod, stored) for pod in model.pods)
        title = pods[0].title or model.name
        return ServedModel(model.name, title, stored, pods, is_given=True, is_file=bool(model.file))


def _group_by_name(given: Sequence[ModelSettings], store: Store) -> dict[str, _GivenModel]:
    models: dict[str, _GivenModel] = {}
    paths: dict[str, Path] = {}
    for settings in given:
        stored_name, file = locate(settings.model, store)
        name = settings.name or stored_name
        if paths.setdefault(name, file.path) != file.path:
            raise InvalidSettings(f"two models are named {name!r}; rename one")
        as_file = _as_stored_model(name, file) if names_path(settings.model, store) else None
        model = models.setdefault(name, _GivenModel(name, (), stored_name, as_file))
        models[name] = replace(model, pods=(*model.pods, settings))

    for name, model in models.items():
        # The pods of one model run at the same time, so by default they divide the cores.
        threads = max(usable_cores() // len(model.pods), 1)
        pods = []
        for number, pod in enumerate(model.pods, 1):
            usual_name = f"{name}-{number}" if len(model.pods) > 1 else None
            update = {"threads": pod.threads or threads, "pod": pod.pod or usual_name}
            pods.append(pod.model_copy(update=update))
        models[name] = replace(model, pods=tuple(pods))
    return models


def _as_stored_model(name: str, file: ModelFile) -> StoredModel:
    """The record of a model that is served in place. Its digest follows its sizes and times."""
    paths = file.parts if file.path.is_dir() else [file.path]
    stats = {path: path.stat() for path in paths}
    lines = [f"{path} {stat.st_size} {stat.st_mtime_ns}" for path, stat in stats.items()]
    identity = os.fsencode("\n".join(lines))
    return StoredModel(
        name=name,
        digest=hashlib.sha256(identity).hexdigest(),
        parts=len(file.parts),
        size_bytes=file.size_bytes,
        quant=file.quant,
        created=int(max(stat.st_mtime for stat in stats.values())),
        source=str(file.path),
        fingerprint="",
        path=file.path,
        read_only=True,
    )


class CachedHeader:
    """What one reading of a model's file gave. It is kept until the file changes."""

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self.watch = FileWatch([path])
        self.file = read_model_file(path, plugins)
        self.watch.add(self.file.parts)
        self.as_stored = _as_stored_model(path.name, self.file)
        """How the model is listed if the server was given the file itself."""

    @cached_property
    def suggested_sampling(self) -> Sampling:
        return suggested_sampling(self.file.metadata)


class ModelDescriber:
    """Makes the ModelInfo and the ModelDetails of an Engine's models."""

    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins
        self._headers: dict[Path, CachedHeader] = {}

    async def header(self, model: ServedModel) -> CachedHeader:
        path = model.stored.path
        if path not in self._headers or self._headers[path].watch.has_changed():
            self._headers[path] = await asyncio.to_thread(CachedHeader, path, self._plugins)
        return self._headers[path]

    async def info(self, model: ServedModel, loaded: Loaded | None) -> ModelInfo:
        header = await self.header(model)
        file, settings = header.file, model.pods[0]
        stored = header.as_stored if model.is_file else model.stored
        if stored.location:  # its files may have changed since it got its name
            stored = replace(stored, digest=header.as_stored.digest, size_bytes=file.size_bytes)
        context = loaded.context if loaded else settings.context or file.trained_context or 0
        if stored.preset.context and not settings.context:
            context = stored.preset.context
        # Only a backend that has loaded with an explicit context can have stretched the model.
        if not (loaded and settings.context):
            context = min(context, file.trained_context or context)
        has_manifest = bool(stored.location) or not stored.read_only
        return ModelInfo(
            name=model.name,
            title=model.title,
            context=context,
            overflow=settings.overflow,
            created=stored.created,
            digest=stored.digest,
            size_bytes=stored.size_bytes,
            architecture=file.architecture,
            parameters=file.parameters,
            quant=file.quant,
            preset=stored.preset,
            task=file.task,
            format=file.format,
            takes_images=settings.projector is not None,
            removable=has_manifest and fold_name(model.name) == fold_name(model.stored.name),
            loaded=replace(loaded, context=context) if loaded else None,
        )

    async def details(self, model: ServedModel, info: ModelInfo) -> ModelDetails:
        header = await self.header(model)
        return await asyncio.to_thread(self._read_details, header, model, info)

    def _read_details(
        self, header: CachedHeader, model: ServedModel, info: ModelInfo
    ) -> ModelDetails:
        file, settings = header.file, model.pods[0]
        takes_suffix = False
        with suppress(TypeError, AttributeError):  # a damaged vocabulary is reported at load
            tokens = file.read_tokenizer().get("tokenizer.ggml.tokens", ())
            takes_suffix = bool(find_infill_tokens(tokens))
        inspector: TemplateInspector = self._plugins.component("template_inspector")
        given_template = settings.prompt_options.get("template")
        template = inspector.abilities(file.metadata, given_template)
        preset = model.stored.preset
        return ModelDetails(
            info=info,
            metadata=file.metadata,
            tensors={name: (each.type, each.shape) for name, each in file.read_tensors().items()},
            adapters=len(settings.adapters),
            takes_suffix=takes_suffix,
            reasons=template.reasoning_tags is not None,
            chat_template=str(given_template or file.metadata.get("tokenizer.chat_template", "")),
            sampling=merge_sampling(
                Sampling(), settings, preset.sampling, header.suggested_sampling
            ),
        )
