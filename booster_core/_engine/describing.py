"""Says what a model is, reading each file's header once."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._contracts.engine import Loaded, ModelDetails, ModelInfo
from .._models.model_file import ModelFile, read_model_file
from .._prompting.infill import find_markers
from .directory import Served


class Describer:
    def __init__(self) -> None:
        self._files: dict[Path, tuple[str, ModelFile]] = {}

    async def file(self, served: Served) -> ModelFile:
        path, digest = served.stored.path, served.stored.digest
        if self._files.get(path, ("",))[0] != digest:
            self._files[path] = digest, await asyncio.to_thread(read_model_file, path)
        return self._files[path][1]

    async def info(self, served: Served, loaded: Loaded | None) -> ModelInfo:
        file, stored, settings = await self.file(served), served.stored, served.pods[0]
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
