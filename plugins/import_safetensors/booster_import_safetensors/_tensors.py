"""Matches a text generator's tensors to the ones that llama.cpp loads."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from booster_core import InvalidModel

from ._checkpoint import StoredTensor
from ._config import Config
from ._feed_forward import feed_forward_recipes
from ._hyperparameters import query_gain
from ._recipes import EMBEDDING, OUTPUT, Recipe, Tensor, follow
from ._rope import Rope

_STORED_EMBEDDING = "model.embed_tokens.weight"
_STORED_OUTPUT = "lm_head.weight"
# Frequencies that old checkpoints cached, and the image halves of Gemma 3 and Idefics3.
_UNUSED = re.compile(
    r".*\.rotary_emb\.inv_freq"
    r"|(model\.)?(vision_tower|multi_modal_projector|vision_model|connector)\..*"
)
# transformers 5 holds Granite's experts under new names, and can save them so.
_RELEASED_NAMES = {
    "block_sparse_moe.experts.gate_up_proj": "block_sparse_moe.input_linear.weight",
    "block_sparse_moe.experts.down_proj": "block_sparse_moe.output_linear.weight",
    "block_sparse_moe.router.weight": "block_sparse_moe.router.layer.weight",
}


def plan_tensors(config: Config, rope: Rope, checkpoint: dict[str, StoredTensor]) -> list[Tensor]:
    stored = {
        _released_name(_text_name(name)): tensor
        for name, tensor in checkpoint.items()
        if not _UNUSED.fullmatch(name)
    }
    if config.tie_word_embeddings:
        _drop_tied_output(config, stored)
    recipes = list(_recipes(config, not config.tie_word_embeddings or _STORED_OUTPUT in stored))
    tensors = follow(recipes, stored)
    if (divisors := rope.divisors) is not None:
        tensors.append(Tensor("rope_freqs.weight", divisors.shape, lambda: [divisors]))
    return tensors


def _text_name(name: str) -> str:
    """A multimodal checkpoint nests the text model, in one of three ways."""
    return re.sub(
        r"^model\.(language|text)_model\.", "model.", name.removeprefix("language_model.")
    )


def _released_name(name: str) -> str:
    for newer, released in _RELEASED_NAMES.items():
        if name.endswith(newer):
            return name.removesuffix(newer) + released
    return name


def _drop_tied_output(config: Config, stored: dict[str, StoredTensor]) -> None:
    """Keep one copy of a shared matrix. Like transformers, believe the weights if they differ."""
    output = stored.get(_STORED_OUTPUT)
    if output is None:
        return
    embedding = stored.setdefault(_STORED_EMBEDDING, output)
    if embedding.shape == output.shape == (config.vocab_size, config.hidden_size):
        if all(map(np.array_equal, embedding.chunks(), output.chunks())):
            del stored[_STORED_OUTPUT]
        elif not config.architecture.untied_output:
            raise InvalidModel(
                f"{_STORED_OUTPUT} differs from the embeddings, and llama.cpp cannot run that "
                f"in a {config.model_type} model; use a release with tied embeddings"
            )


def _recipes(config: Config, own_output: bool) -> Iterator[Recipe]:
    table = (config.vocab_size, config.hidden_size)
    yield Recipe(_STORED_EMBEDDING, EMBEDDING, table)
    for layer in range(config.num_hidden_layers):
        yield from _layer_recipes(config, f"model.layers.{layer}", f"blk.{layer}")
    offset = config.architecture.norm_offset
    yield Recipe("model.norm.weight", "output_norm.weight", (config.hidden_size,), offset)
    if own_output:
        yield Recipe(_STORED_OUTPUT, OUTPUT, table)


def _layer_recipes(config: Config, old: str, new: str) -> Iterator[Recipe]:
    architecture = config.architecture
    width, head = config.hidden_size, config.head_size
    queries, keys = config.num_attention_heads * head, config.kv_heads * head

    def norm(source: str, name: str, size: int, gain: float = 1.0) -> Recipe:
        offset = architecture.norm_offset
        return Recipe(f"{old}.{source}.weight", f"{new}.{name}.weight", (size,), offset, gain)

    for source, name in architecture.norms.items():
        yield norm(source, name, width)
    gain = query_gain(config)
    if architecture.head_norms:
        yield norm("self_attn.q_norm", "attn_q_norm", head, gain)
        yield norm("self_attn.k_norm", "attn_k_norm", head)
        gain = 1.0  # the norm would undo a gain that came before it

    qkv_bias = architecture.qkv_bias or config.attention_bias
    output_bias = architecture.optional_biases and config.attention_bias
    rotated = head if architecture.interleaved_rope else None
    for source, name, shape, has_bias, scale, head_size in (
        ("self_attn.q_proj", "attn_q", (queries, width), qkv_bias, gain, rotated),
        ("self_attn.k_proj", "attn_k", (keys, width), qkv_bias, 1.0, rotated),
        ("self_attn.v_proj", "attn_v", (keys, width), qkv_bias, 1.0, None),
        ("self_attn.o_proj", "attn_output", (width, queries), output_bias, 1.0, None),
    ):
        recipe = partial(Recipe, gain=scale, head_size=head_size)
        yield recipe(f"{old}.{source}.weight", f"{new}.{name}.weight", shape)
        if has_bias:
            yield recipe(f"{old}.{source}.bias", f"{new}.{name}.bias", shape[:1])
    yield from feed_forward_recipes(config, old, new)
