"""Runs a conversion: it reads and checks all the small files first, then streams the weights."""

import re
from collections.abc import Sequence
from pathlib import Path

from booster_core import Conversion, Importer, InvalidModel, Progress

from ._bert import POOLING_FILE, bert_tensors, read_bert
from ._checkpoint import INDEX, read_checkpoint, read_index, weight_files
from ._config import Config, read_config, read_generation
from ._decoder import decoder_tensors, hyperparameters
from ._files import read_optional_json
from ._projector import read_projector
from ._rope import read_rope
from ._tokenizer import bert_tokenizer_metadata, tokenizer_metadata
from ._tokenizer.tokenizer_config import TEMPLATE_FOLDER
from ._writer import QUANTS, Metadata, OutputFile, write_gguf

_TEMPLATE_FILE = re.compile(rf"{TEMPLATE_FOLDER}/[^/]+\.jinja")
_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "vocab.txt")
_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    "processor_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)


class SafetensorsImporter(Importer):
    """Converts a Hugging Face repository of a decoder or a BERT to GGUF."""

    quants = QUANTS

    def select(self, files: Sequence[str]) -> Sequence[str]:
        weights = weight_files(files)
        if not weights:
            # This one file lets `check` refuse a LoRA adapter by name, before any large download.
            return ["adapter_config.json"] if "adapter_model.safetensors" in files else []
        settings = [name for name in _SETTINGS if name in files]
        tokenizer = [name for name in _TOKENIZERS if name in files][:1]
        pooling = [name for name in files if POOLING_FILE.fullmatch(name)]
        templates = [name for name in files if _TEMPLATE_FILE.fullmatch(name)]
        return settings + tokenizer + pooling + templates + weights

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
        if (folder / INDEX).exists():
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
    """The model is named after its folder."""
    folder = folder.resolve()
    name = folder.name
    if folder.parent.name == "snapshots":  # the hub's cache: models--OWNER--NAME/snapshots/COMMIT
        name = folder.parent.parent.name.rpartition("--")[2]
    # llama.cpp takes any model with "phi3" in its name for Phi-3, and tokenizes it differently.
    name = re.sub(r"(?i)(phi)-?3", r"\1 3", name)
    return {"general.type": "model", "general.name": name.encode(errors="replace").decode()}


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
    metadata = _general_metadata(folder) | generation.metadata()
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
