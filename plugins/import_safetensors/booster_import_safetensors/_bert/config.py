"""A BERT's config.json: its shape, what it is for, and whether llama.cpp can run that."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from gguf import PoolingType
from pydantic import Field

from booster_core import InvalidModel

from .._config import Count, Positive, refuse_quantized, unsupported
from .._files import Document, parse, read_json
from .._metadata import Metadata
from .._tokenizer.settings import read_settings
from .modules import read_modules

_CLASSIFIER = "BertForSequenceClassification"
# llama.cpp has the tanh form of GELU only, which is within 0.0005 of the exact one.
_ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_python", "gelu_fast")


class _CrossEncoder(Document):
    activation_fn: str | None = None


class BertConfig(Document):
    """The defaults are those of transformers."""

    architectures: list[str] | None = None
    auto_map: dict[str, Any] | None = None

    vocab_size: Count = 30522
    hidden_size: Count = 768
    intermediate_size: Count = 3072
    num_hidden_layers: Annotated[int, Field(gt=0, le=512)] = 12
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


@dataclass(frozen=True)
class Bert:
    config: BertConfig
    pooling: PoolingType
    context: int
    """The longest input that the original reads, which may be less than its positions."""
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
    modules = read_modules(folder)
    limit = modules.max_tokens or read_settings(folder).model_max_length
    positions = config.max_position_embeddings
    context = int(limit) if limit and 1 < limit < positions else positions
    pooling = modules.pooling or _pooling_without_modules(config)
    return Bert(config, pooling, context, modules.lowercase)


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
    last = config.sentence_transformers.activation_fn or config.sbert_ce_default_activation_function
    if last and not last.endswith((".Identity", ".Sigmoid")):
        raise unsupported(f"scores passed through {last}", "bert")
    return PoolingType.RANK
