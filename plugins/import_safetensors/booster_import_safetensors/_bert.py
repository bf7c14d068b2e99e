"""Converts a BERT that embeds or reranks: checks its config files, and maps its tensors.

The files of sentence-transformers, if it has any, say how its outputs become one vector.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gguf import PoolingType
from pydantic import Field

from booster_core import InvalidModel

from ._checkpoint import StoredTensor
from ._config import Count, LayerCount, Positive, refuse_quantized, unsupported
from ._files import Schema, parse, parse_optional, read_any_json, read_json
from ._mapping import TensorMapping, map_tensors, weight_and_bias
from ._tokenizer.tokenizer_config import read_tokenizer_config
from ._writer import EMBEDDING, Metadata, Tensor

_POSITIONS = "embeddings.position_embeddings.weight"
_HEADS = ("pooler.", "classifier.", "cls.")  # an embedding model may carry them unused
_CLASSIFIER = "BertForSequenceClassification"
# llama.cpp has the tanh form of GELU only, which is within 0.0005 of the exact one.
_ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_python", "gelu_fast")
POOLING_FILE = re.compile(r"\d+_Pooling/config\.json")
_SUPPORTED_MODULES = {1: "Transformer", 2: "Pooling", 3: "Normalize"}  # by place in the list
_POOLINGS = {"mean": PoolingType.MEAN, "cls": PoolingType.CLS, "lasttoken": PoolingType.LAST}
_OLD_MODES = {"mean_tokens": "mean", "cls_token": "cls"}


class _CrossEncoder(Schema):
    """The `sentence_transformers` section of a reranker's config.json."""

    activation_fn: str | None = None


class BertConfig(Schema):
    """A BERT's config.json. The defaults are those of transformers."""

    architectures: list[str] | None = None
    auto_map: dict[str, Any] | None = None

    vocab_size: Count = 30522
    hidden_size: Count = 768
    intermediate_size: Count = 3072
    num_hidden_layers: LayerCount = 12
    num_attention_heads: Count = 12
    max_position_embeddings: Count = 512
    type_vocab_size: Count = 2
    layer_norm_eps: Positive = 1e-12
    hidden_act: str = "gelu"
    position_embedding_type: str | None = None
    is_decoder: bool = False

    id2label: dict[str, Any] | None = None
    num_labels: Count = 2
    sbert_ce_default_activation_function: str | None = None
    sentence_transformers: _CrossEncoder = _CrossEncoder()


class _Module(Schema):
    """One entry of modules.json."""

    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        """The class name alone if it is the library's, whose releases move classes around."""
        is_builtin = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_builtin else self.type


class _Pooling(Schema):
    """The Pooling module's config. Newer files name a mode, and older ones set a flag for each."""

    mode: str | list[str] | None = None
    flags: dict[str, bool]


class _Input(Schema):
    """sentence_bert_config.json."""

    max_seq_length: Count | None = None
    do_lower_case: bool = False


class _Usage(Schema):
    """config_sentence_transformers.json."""

    prompts: dict[str, str | None] = Field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: Count | None = None


@dataclass(frozen=True)
class Bert:
    """A checked BERT, with what its sentence-transformers files add to config.json."""

    config: BertConfig
    pooling: PoolingType
    context: int
    """The longest input that the original reads, in tokens. It may have more positions."""
    lowercase: bool
    """Text is put in lower case even if the tokenizer would not do that."""

    def metadata(self) -> Metadata:
        keys: Metadata = {
            "context_length": self.context,
            "embedding_length": self.config.hidden_size,
            "feed_forward_length": self.config.intermediate_size,
            "block_count": self.config.num_hidden_layers,
            "attention.head_count": self.config.num_attention_heads,
            "attention.layer_norm_epsilon": self.config.layer_norm_eps,
            "attention.causal": False,
            "pooling_type": int(self.pooling),
        }
        return {f"bert.{key}": value for key, value in keys.items()}


def read_bert(folder: Path) -> Bert:
    content = read_json(folder / "config.json")
    refuse_quantized(content)
    config = parse(BertConfig, content, "config.json")
    _check_layers(config)
    _check_usage(folder)
    inputs = parse_optional(_Input, folder / "sentence_bert_config.json")
    limit = inputs.max_seq_length or read_tokenizer_config(folder).model_max_length
    positions = config.max_position_embeddings
    context = int(limit) if limit and 1 < limit < positions else positions
    pooling = _read_pooling(folder) or _pooling_without_modules(config)
    return Bert(config, pooling, context, inputs.do_lower_case)


def _check_layers(config: BertConfig) -> None:
    if any(key.startswith("AutoModel") for key in config.auto_map or {}):
        raise InvalidModel(
            "config.json names the repository's own model code in auto_map, which may compute "
            "anything; pull a GGUF release, or remove auto_map if it is a plain bert model"
        )
    if config.hidden_act not in _ACTIVATIONS:
        raise unsupported(f"the activation {config.hidden_act!r} in place of 'gelu'", "bert")
    if config.position_embedding_type not in (None, "absolute"):
        raise unsupported(f"{config.position_embedding_type!r} position embeddings", "bert")
    if config.is_decoder:
        raise unsupported("attention to earlier tokens only (is_decoder)", "bert")
    if config.hidden_size % config.num_attention_heads:
        raise InvalidModel(
            f"config.json: hidden_size ({config.hidden_size}) is not a multiple of "
            f"num_attention_heads ({config.num_attention_heads}); correct one of them"
        )


def _pooling_without_modules(config: BertConfig) -> PoolingType:
    kind = config.architectures[0] if config.architectures else "BertModel"
    if kind == "BertModel":
        return PoolingType.MEAN  # as sentence-transformers would
    if kind != _CLASSIFIER:
        raise InvalidModel(
            f"config.json describes a {kind}, which neither embeds nor reranks; "
            f"pull a sentence-transformers model, a BertModel or a {_CLASSIFIER}"
        )
    labels = len(config.id2label) if config.id2label else config.num_labels
    if labels != 1:
        raise InvalidModel(
            f"config.json describes a classifier with {labels} labels, and a reranker has one "
            "score; pull a cross-encoder with one label"
        )
    final = config.sentence_transformers.activation_fn
    final = final or config.sbert_ce_default_activation_function
    if final and not final.endswith((".Identity", ".Sigmoid")):
        raise unsupported(f"scores passed through {final}", "bert")
    return PoolingType.RANK


def bert_tensors(bert: Bert, checkpoint: dict[str, StoredTensor]) -> list[Tensor]:
    stored = {_plain_name(name): tensor for name, tensor in checkpoint.items()}
    config, width = bert.config, bert.config.hidden_size
    # llama.cpp takes the length of the position embeddings for the longest input.
    table = stored.get(_POSITIONS)
    if table and table.shape == (config.max_position_embeddings, width):
        stored[_POSITIONS] = replace(table, shape=(bert.context, width))
    words, types = "embeddings.word_embeddings.weight", "embeddings.token_type_embeddings.weight"
    mappings = [
        # Rows are only looked up, so rounding them further would cost accuracy and gain no speed.
        TensorMapping(words, EMBEDDING, (config.vocab_size, width), fixed_type="F16"),
        TensorMapping(_POSITIONS, "position_embd.weight", (bert.context, width), fixed_type="F32"),
        TensorMapping(
            types, "token_types.weight", (config.type_vocab_size, width), fixed_type="F32"
        ),
        *weight_and_bias("embeddings.LayerNorm", "token_embd_norm", width),
    ]
    for layer in range(config.num_hidden_layers):
        mappings += _layer_mappings(config, f"encoder.layer.{layer}", f"blk.{layer}")
    if bert.pooling == PoolingType.RANK:
        mappings += weight_and_bias("pooler.dense", "cls", width, width, fixed_type="F32")
        mappings += weight_and_bias("classifier", "cls.output", 1, width, fixed_type="F32")
    else:
        stored = {name: tensor for name, tensor in stored.items() if not name.startswith(_HEADS)}
    return map_tensors(mappings, stored)


def _plain_name(name: str) -> str:
    """The first checkpoints kept TensorFlow's names for a norm's weight and bias."""
    name = re.sub(r"\.gamma$", ".weight", name.removeprefix("bert."))
    return re.sub(r"\.beta$", ".bias", name)


def _layer_mappings(config: BertConfig, old: str, new: str) -> Iterator[TensorMapping]:
    width, inner = config.hidden_size, config.intermediate_size
    for source, name, shape in (
        ("attention.self.query", "attn_q", (width, width)),
        ("attention.self.key", "attn_k", (width, width)),
        ("attention.self.value", "attn_v", (width, width)),
        ("attention.output.dense", "attn_output", (width, width)),
        ("attention.output.LayerNorm", "attn_output_norm", (width,)),
        ("intermediate.dense", "ffn_up", (inner, width)),
        ("output.dense", "ffn_down", (width, inner)),
        ("output.LayerNorm", "layer_output_norm", (width,)),
    ):
        yield from weight_and_bias(f"{old}.{source}", f"{new}.{name}", *shape)


def _unusable(name: str, feature: str) -> InvalidModel:
    return InvalidModel(
        f"{name} asks for {feature}, so the converted model would give other vectors; "
        "use a release of the model without it"
    )


def _read_pooling(folder: Path) -> PoolingType | None:
    """The pooling that modules.json asks for, or None if no module pools."""
    path = folder / "modules.json"
    if not path.exists():
        return None
    modules = parse(list[_Module], read_any_json(path), path.name)
    for place, module in enumerate(modules, start=1):
        if module.kind != _SUPPORTED_MODULES.get(place):
            raise _unusable(path.name, f"a {module.kind} module in place {place}")
    if modules and modules[0].path not in ("", "."):
        raise _unusable(path.name, f"the weights in {modules[0].path!r}")
    if len(modules) < 2:
        return None
    name = f"{modules[1].path}/config.json"
    if not POOLING_FILE.fullmatch(name) or not (folder / name).is_file():
        raise InvalidModel(
            f"{name} is missing, and modules.json names it; "
            "add the folder 1_Pooling of the original repository"
        )
    content = read_json(folder / name)
    prefix = "pooling_mode_"
    flags = {key.removeprefix(prefix): on for key, on in content.items() if key.startswith(prefix)}
    # sentence-transformers takes the mean unless that flag is turned off.
    stated = {"mode": content.get("pooling_mode"), "flags": {"mean_tokens": True} | flags}
    pooling = parse(_Pooling, stated, name)
    modes = [pooling.mode] if isinstance(pooling.mode, str) else pooling.mode
    modes = modes or [_OLD_MODES.get(flag, flag) for flag, on in pooling.flags.items() if on]
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise _unusable(name, f"pooling by {' and '.join(modes) or 'nothing'}")
    return _POOLINGS[modes[0]]


def _check_usage(folder: Path) -> None:
    name = "config_sentence_transformers.json"
    usage = parse_optional(_Usage, folder / name)
    if prompt := usage.prompts.get(usage.default_prompt_name or ""):
        raise InvalidModel(
            f"{name} puts {prompt!r} before every text, which a GGUF file cannot; remove "
            "default_prompt_name from a local copy, and send that prompt with each text"
        )
    if usage.truncate_dim:
        raise InvalidModel(
            f"{name} cuts vectors to {usage.truncate_dim} values, which a GGUF file cannot; "
            "remove truncate_dim from a local copy, and ask for those dimensions in each request"
        )
