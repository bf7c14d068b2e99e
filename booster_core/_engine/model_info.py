"""Describes models without loading them. A file's header is read once, until the file changes."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from .._contracts.components import TemplateInspector
from .._contracts.engine import Loaded, ModelDetails, ModelInfo
from .._contracts.model_file import ModelFile
from .._contracts.request import Sampling
from .._hooks.registry import Plugins
from .._models.files import read_model_file
from .._models.sampling import suggested_sampling
from .._text.infill import find_infill_tokens
from .file_watch import FileWatch
from .model_directory import ServedModel, as_stored_model


class CachedHeader:
    """What one reading of a model's file gave."""

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self.watch = FileWatch([path])
        self.file = read_model_file(path, plugins)
        self.watch.add(self.file.parts)
        self.as_stored = as_stored_model(path.name, self.file)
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
        context = loaded.context if loaded else settings.context or file.trained_context or 0
        if stored.preset.context and not settings.context:
            context = stored.preset.context
        # Only a backend that has loaded with an explicit context can have stretched the model.
        if not (loaded and settings.context):
            context = min(context, file.trained_context or context)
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
            loaded=replace(loaded, context=context) if loaded else None,
        )

    async def details(self, model: ServedModel, info: ModelInfo) -> ModelDetails:
        header = await self.header(model)
        return await asyncio.to_thread(self._read_details, header.file, model, info)

    def _read_details(self, file: ModelFile, model: ServedModel, info: ModelInfo) -> ModelDetails:
        takes_suffix = False
        with suppress(TypeError, AttributeError):  # a damaged vocabulary is reported at load
            takes_suffix = bool(
                find_infill_tokens(file.read_tokenizer().get("tokenizer.ggml.tokens", ()))
            )
        inspector: TemplateInspector = self._plugins.component("template_inspector")
        template = inspector.abilities(file.metadata, model.pods[0].prompt_options.get("template"))
        return ModelDetails(
            info=info,
            metadata=file.metadata,
            tensors={name: (each.type, each.shape) for name, each in file.read_tensors().items()},
            adapters=len(model.pods[0].adapters),
            takes_suffix=takes_suffix,
            reasons=template.reasoning_tags is not None,
        )
