"""Chooses which of a repository's files to download, and names the model after its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

INDEX = "model.safetensors.index.json"
TEMPLATE_FOLDER = "additional_chat_templates"
POOLING_FILE = re.compile(r"\d+_Pooling/config\.json")
_SINGLE = "model.safetensors"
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


def select(files: Sequence[str]) -> list[str]:
    weights = weight_files(files)
    if not weights:
        # This one file lets `check` refuse a LoRA adapter by name, before any large download.
        return ["adapter_config.json"] if "adapter_model.safetensors" in files else []
    tokenizer = [name for name in _TOKENIZERS if name in files][:1]
    pooling = [name for name in files if POOLING_FILE.fullmatch(name)]
    templates = [name for name in files if re.fullmatch(rf"{TEMPLATE_FOLDER}/[^/]+\.jinja", name)]
    return [name for name in _SETTINGS if name in files] + tokenizer + pooling + templates + weights


def weight_files(files: Sequence[str]) -> list[str]:
    """Choose one copy of the weights and its index, in transformers' order of preference."""
    if _SINGLE in files:
        return [_SINGLE]
    candidates = sorted(
        name
        for name in files
        if name.endswith(".safetensors")
        and "/" not in name
        and not name.startswith(("consolidated", "adapter_", "."))
    )
    shards = [name for name in candidates if re.fullmatch(r"model-\d+-of-\d+\.safetensors", name)]
    return ([INDEX] if INDEX in files else []) + (shards or candidates)


def model_name(folder: Path) -> str:
    folder = folder.resolve()
    name = folder.name
    if folder.parent.name == "snapshots":  # the hub's cache: models--OWNER--NAME/snapshots/COMMIT
        name = folder.parent.parent.name.rpartition("--")[2]
    # llama.cpp takes any model with "phi3" in its name for Phi-3, and tokenizes it differently.
    name = re.sub(r"(?i)(phi)-?3", r"\1 3", name)
    return name.encode(errors="replace").decode()
