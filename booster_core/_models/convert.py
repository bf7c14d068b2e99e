"""Getting from another weight format to GGUF, through the installed importers and quantizers."""

import re
from dataclasses import dataclass
from pathlib import Path

from .._contracts.importer import Conversion, Importer, Quantizer
from .._errors import InvalidModel, InvalidRequest
from .._plugins.registry import Plugins
from .disk import check_space, folder_bytes
from .source import Report, Source, SourceFile

_DEFAULT_QUANT = "Q8_0"
_SMALL_BYTES = 1 << 20  # what `Importer.check` is promised


@dataclass(frozen=True)
class Recipe:
    source: Source
    files: list[SourceFile]
    quant: str
    importer: Importer
    quantizer: Quantizer | None = None

    def run(self, workspace: Path, progress: Report) -> Path:
        # Importers may name the model after its folder.
        inputs = self.source.folder or workspace / "source" / self.source.name.rpartition("/")[2]
        target, wide = workspace / "model.gguf", workspace / "f16.gguf"
        downloads = [] if self.source.folder else self.files
        for file in downloads:
            if file.size <= _SMALL_BYTES:
                self.source.fetch(file, inputs / file.path, progress)
        self.importer.check(inputs)
        for stale in (target, wide):
            stale.unlink(missing_ok=True)
        missing_bytes = sum(file.size for file in downloads) - folder_bytes(workspace)
        check_space(workspace, missing_bytes + self._output_bytes())
        for file in downloads:
            if file.size > _SMALL_BYTES:
                self.source.fetch(file, inputs / file.path, progress)

        def step(source: Path, target: Path, quant: str) -> Conversion:
            return Conversion(source=source, target=target, quant=quant, progress=progress)

        if self.quantizer:
            self.importer.convert(step(inputs, wide, "F16"))
            self.quantizer.quantize(step(wide, target, self.quant))
        else:
            self.importer.convert(step(inputs, target, self.quant))
        return target

    def _output_bytes(self) -> int:
        """An estimate that takes the source for 16-bit, and the type's number for its bits."""
        number = re.search(r"\d+", self.quant)
        bits = (int(number[0]) + 0.5 if number else 16) + (16 if self.quantizer else 0)
        return int(sum(file.size for file in self.files) * bits / 16)


def find_recipe(source: Source, wanted: str | None, plugins: Plugins, ready: list[str]) -> Recipe:
    """How to make type `wanted`. `ready` are the source's own GGUF types, for the refusal."""
    has = f"{source.name} has no {wanted}; its GGUF files are {', '.join(ready)}"
    for offer in () if source.chosen else plugins.offers("importer").values():
        importer: Importer = offer.factory()
        if not (files := [source.files[path] for path in importer.select(list(source.files))]):
            continue
        default = _DEFAULT_QUANT if _DEFAULT_QUANT in importer.quants else importer.quants[0]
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
    installed = ", ".join(plugins.offers("importer")) or "none; safetensors need their plugin"
    message = f"{source.name} has no GGUF model, nor files for an importer (installed: {installed})"
    raise InvalidModel("; ".join([message, *plugins.problems()]))
