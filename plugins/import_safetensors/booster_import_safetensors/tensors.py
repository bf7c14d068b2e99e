"""Matches a checkpoint's tensors to the ones that llama.cpp loads."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from booster_core import InvalidModel

from .checkpoint import Rows, StoredTensor
from .config import Config
from .hyperparameters import query_gain
from .rope import Rope

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"
_STORED_EMBEDDING = "model.embed_tokens.weight"
_STORED_OUTPUT = "lm_head.weight"
# Frequencies that old checkpoints cached, and the image half of Gemma 3.
_UNUSED = re.compile(r".*\.rotary_emb\.inv_freq|(model\.)?(vision_tower|multi_modal_projector)\..*")


@dataclass(frozen=True)
class Tensor:
    """One tensor of the GGUF file. Nothing is read until `chunks` is called."""

    name: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterable[Rows]]


@dataclass(frozen=True)
class _Recipe:
    source: str
    name: str
    shape: tuple[int, ...]
    offset: float = 0.0
    gain: float = 1.0
    head_size: int | None = None
    """Set to interleave the two halves of each head."""


def plan_tensors(config: Config, rope: Rope, checkpoint: dict[str, StoredTensor]) -> list[Tensor]:
    stored = {
        _text_name(name): tensor
        for name, tensor in checkpoint.items()
        if not _UNUSED.fullmatch(name)
    }
    if config.tie_word_embeddings:
        _drop_tied_output(config, stored)
    recipes = list(_recipes(config, not config.tie_word_embeddings or _STORED_OUTPUT in stored))
    _check(recipes, stored)
    tensors = [
        Tensor(recipe.name, recipe.shape, partial(_apply, recipe, stored[recipe.source]))
        for recipe in recipes
    ]
    if (divisors := rope.divisors) is not None:
        tensors.append(Tensor("rope_freqs.weight", divisors.shape, lambda: [divisors]))
    return tensors


def _text_name(name: str) -> str:
    """A multimodal checkpoint nests the text model, in one of two ways."""
    return name.removeprefix("language_model.").replace("model.language_model.", "model.")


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


def _recipes(config: Config, own_output: bool) -> Iterator[_Recipe]:
    table = (config.vocab_size, config.hidden_size)
    yield _Recipe(_STORED_EMBEDDING, EMBEDDING, table)
    for layer in range(config.num_hidden_layers):
        yield from _layer_recipes(config, f"model.layers.{layer}", f"blk.{layer}")
    offset = config.architecture.norm_offset
    yield _Recipe("model.norm.weight", "output_norm.weight", (config.hidden_size,), offset)
    if own_output:
        yield _Recipe(_STORED_OUTPUT, OUTPUT, table)


def _layer_recipes(config: Config, old: str, new: str) -> Iterator[_Recipe]:
    architecture = config.architecture
    width, inner, head = config.hidden_size, config.intermediate_size, config.head_size
    queries, keys = config.num_attention_heads * head, config.kv_heads * head

    def norm(source: str, name: str, size: int, gain: float = 1.0) -> _Recipe:
        offset = architecture.norm_offset
        return _Recipe(f"{old}.{source}.weight", f"{new}.{name}.weight", (size,), offset, gain)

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
        ("mlp.gate_proj", "ffn_gate", (inner, width), config.mlp_bias, 1.0, None),
        ("mlp.up_proj", "ffn_up", (inner, width), config.mlp_bias, 1.0, None),
        ("mlp.down_proj", "ffn_down", (width, inner), config.mlp_bias, 1.0, None),
    ):
        recipe = partial(_Recipe, gain=scale, head_size=head_size)
        yield recipe(f"{old}.{source}.weight", f"{new}.{name}.weight", shape)
        if has_bias:
            yield recipe(f"{old}.{source}.bias", f"{new}.{name}.bias", shape[:1])


def _check(recipes: list[_Recipe], stored: dict[str, StoredTensor]) -> None:
    fix = "check that config.json and the weights come from the same model"
    if missing := [recipe.source for recipe in recipes if recipe.source not in stored]:
        raise InvalidModel(f"the weights lack {_some(missing)}; {fix}, and that no shard is absent")
    if unknown := sorted(stored.keys() - {recipe.source for recipe in recipes}):
        raise InvalidModel(
            f"the weights hold {_some(unknown)}, for which config.json has no place; {fix}"
        )
    for recipe in recipes:
        if (shape := stored[recipe.source].shape) != recipe.shape:
            raise InvalidModel(
                f"{recipe.source} has shape {list(shape)}, but config.json implies "
                f"{list(recipe.shape)}; {fix}"
            )


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _apply(recipe: _Recipe, stored: StoredTensor) -> Iterator[Rows]:
    for rows in stored.chunks(recipe.head_size or 1):
        if recipe.offset:
            rows += recipe.offset
        if recipe.gain != 1:
            rows *= recipe.gain
        if recipe.head_size:
            halves = rows.reshape(-1, 2, recipe.head_size // 2, *rows.shape[1:])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        yield rows
