"""Runs a conversion: it reads and checks all the small files first, then streams the weights."""

from collections.abc import Sequence
from pathlib import Path

from booster_core import Conversion, Importer, InvalidModel, Progress

from . import _repository as repository
from ._bert import bert_tensors, read_bert
from ._checkpoint import read_checkpoint, read_index
from ._config import Config, read_config
from ._files import read_optional_json
from ._generation import read_generation, sampling_metadata
from ._hyperparameters import hyperparameters
from ._projector import read_projector
from ._rope import read_rope
from ._tensors import decoder_tensors
from ._tokenizer.metadata import bert_tokenizer_metadata, tokenizer_metadata
from ._writer import QUANTS, Metadata, OutputFile, write_gguf


class SafetensorsImporter(Importer):
    """Converts a Hugging Face repository of a decoder or a BERT to GGUF."""

    quants = QUANTS

    def select(self, files: Sequence[str]) -> Sequence[str]:
        return repository.select(files)

    def usual_quant(self, files: Sequence[str]) -> str:
        # These files mark a BERT, which is small. Q8_0 would move its vectors and save no time.
        return "F16" if {"modules.json", "vocab.txt"} & set(files) else "Q8_0"

    def check(self, folder: Path) -> None:
        if _is_bert(folder):
            read_bert(folder)
        else:
            config = _read_decoder_config(folder)
            hyperparameters(config, read_rope(config))
            read_generation(folder)
            read_projector(folder, config.hidden_size)
        if (folder / repository.INDEX).exists():
            read_index(folder)

    def convert(self, conversion: Conversion) -> None:
        if conversion.quant not in self.quants:
            raise InvalidModel(
                f"cannot convert to {conversion.quant}; choose from {', '.join(self.quants)}"
            )
        conversion.progress(Progress(stage="reading the model"))
        describe = _bert_files if _is_bert(conversion.source) else _decoder_files
        files = describe(conversion)
        try:
            for file in files:
                write_gguf(file, conversion.progress)
        except BaseException:
            for file in files:
                file.target.unlink(missing_ok=True)
            raise


def _is_bert(folder: Path) -> bool:
    return read_optional_json(folder / "config.json").get("model_type") == "bert"


def _read_decoder_config(folder: Path) -> Config:
    config = read_config(folder)
    if (folder / "modules.json").exists():
        raise InvalidModel(
            f"modules.json makes this {config.model_type} model one that embeds or reranks, and "
            "only bert models convert for that; pull a GGUF release of the model"
        )
    return config


def _general_metadata(folder: Path) -> Metadata:
    return {"general.type": "model", "general.name": repository.model_name(folder)}


def _bert_files(conversion: Conversion) -> list[OutputFile]:
    folder = conversion.source
    bert = read_bert(folder)
    tensors = bert_tensors(bert, read_checkpoint(folder))
    metadata = _general_metadata(folder) | bert.metadata()
    metadata |= bert_tokenizer_metadata(folder, bert.config.vocab_size, bert.lowercase)
    metadata["tokenizer.ggml.token_type_count"] = bert.config.type_vocab_size
    return [OutputFile(conversion.target, "bert", metadata, tensors, conversion.quant)]


def _decoder_files(conversion: Conversion) -> list[OutputFile]:
    folder = conversion.source
    config = _read_decoder_config(folder)
    rope = read_rope(config)
    generation = read_generation(folder)
    metadata = _general_metadata(folder) | sampling_metadata(generation)
    metadata |= hyperparameters(config, rope)
    # The weights come first, as they confirm the vocab_size that the tokens are padded to.
    checkpoint = read_checkpoint(folder)
    tensors = decoder_tensors(config, rope, checkpoint)
    projector = read_projector(folder, config.hidden_size)
    metadata |= tokenizer_metadata(folder, config, generation, projector is not None)
    architecture = config.gguf_architecture
    files = [OutputFile(conversion.target, architecture, metadata, tensors, conversion.quant)]
    if conversion.projector and projector:
        metadata = _general_metadata(folder) | projector.metadata()
        tensors = projector.tensors(checkpoint)
        files.append(
            OutputFile(conversion.projector, "clip", metadata, tensors, "F16", is_projector=True)
        )
    return files
