"""Says what a model is, reading each file's header once for as long as it stays the same."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .._contracts.engine import Loaded, ModelDetails, ModelInfo
from .._models.model_file import ModelFile, read_model_file
from .._models.store import StoredModel
from .._prompting.infill import find_markers
from .directory import Served, in_place
from .file_watch import FileWatch


@dataclass(frozen=True)
class _Reading:
    file: ModelFile
    watch: FileWatch
    as_stored: StoredModel
    """How it is listed if the server was given the file itself."""

    @classmethod
    def of(cls, path: Path) -> Self:
        watch = FileWatch([path])
        file = read_model_file(path)
        watch.add(file.parts)
        return cls(file, watch, in_place(path.name, file))


class Describer:
    def __init__(self) -> None:
        self._files: dict[Path, _Reading] = {}

    async def file(self, served: Served) -> ModelFile:
        return (await self._read(served)).file

    async def info(self, served: Served, loaded: Loaded | None) -> ModelInfo:
        reading = await self._read(served)
        file, settings = reading.file, served.pods[0]
        stored = reading.as_stored if served.is_file else served.stored
        context = loaded.context if loaded else settings.context or file.trained_context or 0
        if stored.preset.context and not settings.context:
            context = stored.preset.context
        if not (loaded and settings.context):  # which may have stretched the model
            context = min(context, file.trained_context or context)
        return ModelInfo(
            name=served.name,
            title=served.title,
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
            loaded=loaded and replace(loaded, context=context),
        )

    async def details(self, served: Served, info: ModelInfo) -> ModelDetails:
        return await asyncio.to_thread(_details, await self.file(served), served, info)

    async def _read(self, served: Served) -> _Reading:
        path = served.stored.path
        reading = self._files.get(path)
        if reading is None or reading.watch.has_changed():
            reading = self._files[path] = await asyncio.to_thread(_Reading.of, path)
        return reading


def _details(file: ModelFile, served: Served, info: ModelInfo) -> ModelDetails:
    from .._templates.learned import abilities  # Jinja and llguidance are slow to import

    takes_suffix = False
    with suppress(TypeError, AttributeError):  # a damaged vocabulary is reported at load
        tokens = file.read_tokenizer().get("tokenizer.ggml.tokens", ())
        takes_suffix = bool(find_markers(tokens))
    template = abilities(file.metadata, served.pods[0].prompt_options.get("template"))
    return ModelDetails(
        info=info,
        metadata=file.metadata,
        tensors={name: (tensor.type, tensor.shape) for name, tensor in file.read_tensors().items()},
        adapters=len(served.pods[0].adapters),
        takes_suffix=takes_suffix,
        reasons=template.reasoning_tags is not None,
    )
