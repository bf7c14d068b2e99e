"""Makes GGUF files from other weight formats, with the installed importers and quantizers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from booster_core import Conversion, Importer, InvalidModel, InvalidRequest, ModelFile, Quantizer
from booster_core._hooks.registry import Plugins
from booster_core._models.files import find_folder_format
from booster_core._models.names import nominal_bits
from booster_format_gguf.problems import DRAFT_PROBLEM

from .disk import Report, check_space, folder_bytes, hash_file
from .source import LocalSource, Source, SourceFile
from .staging import HashedFile, Staged

_SMALL_FILE_BYTES = 1 << 20  # `Importer.check` may rely on files up to this size


@dataclass(frozen=True)
class Converter:
    """Makes type `quant` of a source's `files`. With a quantizer, it goes through an F16 file."""

    source: Source
    files: list[SourceFile]
    quant: str
    importer: Importer
    quantizer: Quantizer | None

    def run(self, workspace: Path, progress: Report) -> Staged:
        inputs, downloads = input_folder(workspace, self.source.name), self.files
        if isinstance(self.source, LocalSource):
            inputs, downloads = self.source.folder, []
        target = workspace / "model.gguf"
        fp16 = workspace / "f16.gguf"
        projector = workspace / "projector.gguf"

        # The small files come first, so that an unsupported model costs no long download.
        for file in downloads:
            if file.size_bytes <= _SMALL_FILE_BYTES:
                self.source.fetch(file, inputs / file.path, progress)
        self.importer.check(inputs)
        for stale in (target, fp16, projector):
            stale.unlink(missing_ok=True)
        missing_bytes = sum(file.size_bytes for file in downloads) - folder_bytes(workspace)
        weight_count = sum(file.size_bytes for file in self.files) // 2  # taking them for 16-bit
        fp16_bytes = 2 * weight_count if self.quantizer else 0
        check_space(workspace, missing_bytes + fp16_bytes + size_bytes(weight_count, self.quant))
        for file in downloads:
            if file.size_bytes > _SMALL_FILE_BYTES:
                self.source.fetch(file, inputs / file.path, progress)

        output, quant = (fp16, "F16") if self.quantizer else (target, self.quant)
        self.importer.convert(
            Conversion(
                source=inputs, target=output, quant=quant, progress=progress, projector=projector
            )
        )
        if self.quantizer:
            self.quantizer.quantize(
                Conversion(source=fp16, target=target, quant=self.quant, progress=progress)
            )
        weights = [_hashed(target, progress)]
        return Staged(weights, _hashed(projector, progress) if projector.exists() else None)


def input_folder(workspace: Path, name: str) -> Path:
    """Where an importer's input is gathered. Importers may name the model after this folder."""
    return workspace / "source" / name.rpartition("/")[2]


def find_converter(
    source: Source,
    wanted: str | None,
    plugins: Plugins,
    *,
    default: str | None = None,
    gguf_types: Sequence[str] = (),
    drafts: Sequence[str] = (),
) -> Converter:
    """A way to make the type `wanted`. The source's `gguf_types` and `drafts` explain a refusal."""
    lacks_type = f"{source.name} has no {wanted}; its GGUF files are {', '.join(gguf_types)}"
    importers = {} if source.chosen else plugins.offers("importer")
    for offer in importers.values():
        importer: Importer = offer.factory()
        files = [source.files[path] for path in importer.select(list(source.files))]
        if not files:
            continue
        usual = default or importer.usual_quant(list(source.files))
        if usual not in importer.quants:
            usual = importer.quants[0]
        quant = (wanted or usual).upper()
        if quant in importer.quants:
            return Converter(source, files, quant, importer, None)
        quantizers = _quantizers(plugins) if "F16" in importer.quants else {}
        if quant in quantizers:
            return Converter(source, files, quant, importer, quantizers[quant])
        start = f"{lacks_type}, and" if gguf_types else f"{source.name} cannot become {quant};"
        possible = ", ".join(dict.fromkeys([*importer.quants, *quantizers]))
        advice = "" if quantizers else "; K-quants need the llama.cpp plugin"
        raise InvalidRequest(f"{start} it can be converted to {possible}{advice}")
    if gguf_types:
        raise InvalidRequest(lacks_type)
    if drafts:
        raise InvalidModel(f"{drafts[0]} cannot run: {DRAFT_PROBLEM}")
    if isinstance(source, LocalSource) and find_folder_format(source.folder, plugins):
        problem = f"{source.name} cannot be converted to GGUF, but a plugin runs it as it is"
        raise InvalidModel(problem, fix="to give it a name, pull it with --in-place")
    installed = ", ".join(plugins.offers("importer")) or "none; safetensors need their plugin"
    message = f"{source.name} has no GGUF model, nor files for an importer (installed: {installed})"
    raise InvalidModel("; ".join([message, *plugins.gaps()]))


def quantize(
    file: ModelFile, name: str, quant: str, target: Path, plugins: Plugins, progress: Report
) -> HashedFile:
    """Write an unquantized GGUF model's weights to `target` in the type `quant`."""
    quantizer = find_quantizer(file, name, quant, plugins)
    check_space(target.parent, size_bytes(file.parameters, quant))
    quantizer.quantize(Conversion(source=file.path, target=target, quant=quant, progress=progress))
    return _hashed(target, progress)


def find_quantizer(file: ModelFile, name: str, quant: str, plugins: Plugins) -> Quantizer:
    """The quantizer that makes type `quant` of this model, or InvalidRequest with the reason."""
    if file.format != "gguf":
        raise InvalidRequest(
            f"{name} is a {file.format.upper()} file; only GGUF can become {quant}"
        )
    if file.quant not in ("F16", "BF16", "F32"):
        raise InvalidRequest(
            f"{name} cannot become {quant}: its weights are {file.quant} already; "
            "start from F16, BF16 or F32 ones"
        )
    quantizers = _quantizers(plugins)
    if not quantizers:
        problem = f"{name} cannot be quantized, as no quantizer is installed"
        advice = "install the llama.cpp plugin with: booster install llamacpp"
        raise InvalidRequest("; ".join([problem, *plugins.gaps(), advice]))
    if quant not in quantizers:
        possible = ", ".join(quantizers)
        raise InvalidRequest(f"{name} cannot be quantized to {quant}; choose from {possible}")
    return quantizers[quant]


def _quantizers(plugins: Plugins) -> dict[str, Quantizer]:
    """For each type, the first installed quantizer that writes it."""
    found: dict[str, Quantizer] = {}
    for offer in plugins.offers("quantizer").values():
        quantizer = offer.factory()
        for quant in quantizer.quants:
            found.setdefault(quant, quantizer)
    return found


def size_bytes(weight_count: int, quant: str) -> int:
    """About how large a model of this type is. Scales add half a bit to each weight."""
    return int(weight_count * ((nominal_bits(quant) or 16) + 0.5) / 8)


def _hashed(path: Path, progress: Report) -> HashedFile:
    return HashedFile(path, hash_file(path, "storing", progress))
