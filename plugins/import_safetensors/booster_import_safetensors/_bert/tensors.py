"""Matches a BERT's tensors to the ones that llama.cpp loads."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gguf import PoolingType

from .._checkpoint import StoredTensor
from .._recipes import EMBEDDING, Recipe, Tensor, follow, with_bias
from .config import Bert, BertConfig

_POSITIONS = "embeddings.position_embeddings.weight"
_HEADS = ("pooler.", "classifier.", "cls.")  # an embedding model may carry them unused


def bert_tensors(bert: Bert, checkpoint: dict[str, StoredTensor]) -> list[Tensor]:
    stored = {_plain_name(name): tensor for name, tensor in checkpoint.items()}
    config, width = bert.config, bert.config.hidden_size
    # llama.cpp takes the length of this table for the longest input.
    if (table := stored.get(_POSITIONS)) and table.shape == (config.max_position_embeddings, width):
        stored[_POSITIONS] = replace(table, shape=(bert.context, width))
    recipes = [
        # Rows are only looked up, so rounding them further would cost accuracy and gain no speed.
        Recipe(
            "embeddings.word_embeddings.weight",
            EMBEDDING,
            (config.vocab_size, width),
            fixed_type="F16",
        ),
        Recipe(_POSITIONS, "position_embd.weight", (bert.context, width), fixed_type="F32"),
        Recipe(
            "embeddings.token_type_embeddings.weight",
            "token_types.weight",
            (config.type_vocab_size, width),
            fixed_type="F32",
        ),
        *with_bias("embeddings.LayerNorm", "token_embd_norm", width),
    ]
    for layer in range(config.num_hidden_layers):
        recipes += _layer_recipes(config, f"encoder.layer.{layer}", f"blk.{layer}")
    if bert.pooling == PoolingType.RANK:
        recipes += with_bias("pooler.dense", "cls", width, width, fixed_type="F32")
        recipes += with_bias("classifier", "cls.output", 1, width, fixed_type="F32")
    else:
        stored = {name: tensor for name, tensor in stored.items() if not name.startswith(_HEADS)}
    return follow(recipes, stored)


def _plain_name(name: str) -> str:
    """The first checkpoints kept TensorFlow's names for a norm's weight and bias."""
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name.removeprefix("bert.")))


def _layer_recipes(config: BertConfig, old: str, new: str) -> Iterator[Recipe]:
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
        yield from with_bias(f"{old}.{source}", f"{new}.{name}", *shape)
