"""Getting from another weight format to GGUF, through the installed importers and quantizers."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from booster_core._contracts.errors import InvalidModel, InvalidRequest
from booster_core._contracts.importer import Conversion, Importer, Quantizer
from booster_core._contracts.model_file import ModelFile
from booster_core._hooks.registry import Plugins
from booster_format_gguf.drafts import DRAFT_PROBLEM

from .disk import check_space, folder_bytes
from .source import Made, Parts, Report, Source, SourceFile, hash_file

_SMALL_BYTES = 1 << 20  # what `Importer.check` is promised


@dataclass(frozen=True)
class Recipe:
    source: Source
    files: list[SourceFile]
    quant: str
    importer: Importer
    quantizer: Quantizer | None = None

    def run(self, workspace: Path, progress: Report) -> Made:
        # Importers may name the model after its folder.
        inputs = self.source.folder or workspace / "source" / self.source.name.rpartition("/")[2]
        target, wide = workspace / "model.gguf", workspace / "f16.gguf"
        projector = workspace / "projector.gguf"
        downloads = [] if self.source.folder else self.files
        for file in downloads:
            if file.size <= _SMALL_BYTES:
                self.source.fetch(file, inputs / file.path, progress)
        self.importer.check(inputs)
        for stale in (target, wide, projector):
            stale.unlink(missing_ok=True)
        missing_bytes = sum(file.size for file in downloads) - folder_bytes(workspace)
        check_space(workspace, missing_bytes + self._output_bytes())
        for file in downloads:
            if file.size > _SMALL_BYTES:
                self.source.fetch(file, inputs / file.path, progress)

        step = partial(Conversion, progress=progress)
        if self.quantizer:
            self.importer.convert(
                step(source=inputs, target=wide, quant="F16", projector=projector)
            )
            self.quantizer.quantize(step(source=wide, target=target, quant=self.quant))
        else:
            self.importer.convert(
                step(source=inputs, target=target, quant=self.quant, projector=projector)
            )
        parts = _hashed(target, progress)
        if not projector.exists():
            return Made(parts)
        return Made(parts, projector, _hashed(projector, progress)[projector])

    def _output_bytes(self) -> int:
        """An estimate that takes the source for 16-bit."""
        bits = _bits(self.quant) + (16 if self.quantizer else 0)
        return int(sum(file.size for file in self.files) * bits / 16)


def find_recipe(
    source: Source,
    wanted: str | None,
    plugins: Plugins,
    ready: list[str],
    usual: str | None = None,
    drafts: Sequence[str] = (),
) -> Recipe:
    """How to make type `wanted`.

    `ready` are the source's own GGUF types and `drafts` its draft files, both for the refusal.
    """
    has = f"{source.name} has no {wanted}; its GGUF files are {', '.join(ready)}"
    for offer in () if source.chosen else plugins.offers("importer").values():
        importer: Importer = offer.factory()
        if not (files := [source.files[path] for path in importer.select(list(source.files))]):
            continue
        default = usual or importer.usual_quant(list(source.files))
        default = default if default in importer.quants else importer.quants[0]
        quant, possible = (wanted or default).upper(), list(importer.quants)
        if quant in possible:
            return Recipe(source, files, quant, importer)
        quantizers = plugins.offers("quantizer") if "F16" in possible else {}
        for quantizer in (offer.factory() for offer in quantizers.values()):
            if quant in quantizer.quants:
                return Recipe(source, files, quant, importer, quantizer)
            possible += quantizer.quants
        raise InvalidRequest(
            (f"{has}, and it" if ready else f"{source.name} cannot become {quant}; it")
            + f" can be converted to {', '.join(dict.fromkeys(possible))}"
            + ("" if quantizers else "; K-quants need the llama.cpp plugin")
        )
    if ready:
        raise InvalidRequest(has)
    if drafts:
        raise InvalidModel(f"{drafts[0]} cannot run: {DRAFT_PROBLEM}")
    installed = ", ".join(plugins.offers("importer")) or "none; safetensors need their plugin"
    message = f"{source.name} has no GGUF model, nor files for an importer (installed: {installed})"
    raise InvalidModel("; ".join([message, *plugins.gaps()]))


def find_quantizer(file: ModelFile, name: str, quant: str, plugins: Plugins) -> Quantizer:
    if file.format != "gguf":
        raise InvalidRequest(f"{name} is a legacy GGML file; only GGUF can become {quant}")
    if file.quant not in ("F16", "BF16", "F32"):
        raise InvalidRequest(
            f"{name} cannot become {quant}: its weights are {file.quant} already; "
            "start from F16, BF16 or F32 ones"
        )
    possible: list[str] = []
    for offer in plugins.offers("quantizer").values():
        quantizer: Quantizer = offer.factory()
        if quant in quantizer.quants:
            return quantizer
        possible += quantizer.quants
    advice = f"choose from {', '.join(possible)}" if possible else "install the llama.cpp plugin"
    raise InvalidRequest(f"{name} cannot be quantized to {quant}; {advice}")


def quantize(
    quantizer: Quantizer, file: ModelFile, quant: str, folder: Path, progress: Report
) -> Parts:
    folder.mkdir()
    check_space(folder, int(file.parameters * _bits(quant) / 8))
    target = folder / "model.gguf"
    quantizer.quantize(Conversion(source=file.path, target=target, quant=quant, progress=progress))
    return _hashed(target, progress)


def _bits(quant: str) -> float:
    """About how many a weight takes, going by the type's number."""
    number = re.search(r"\d+", quant)
    return int(number[0]) + 0.5 if number else 16


def _hashed(path: Path, progress: Report) -> Parts:
    digest = hashlib.sha256()
    hash_file(path, "storing", progress, digest)
    return {path: digest.hexdigest()}
