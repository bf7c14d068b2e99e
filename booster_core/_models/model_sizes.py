"""A model's sizes, from its header alone. A damaged header gives odd sizes, never an error."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

from .._contracts.model_file import ModelFile, TensorInfo
from .._contracts.settings import ModelSettings
from .locate import ModelFiles

_MAX_LAYERS = 1024
_LAST_TOKEN_POOLING = 3
_RECURRENT_TENSORS = ("ssm_", "time_mix", "shortconv")
_INPUT_TENSORS = ("token_embd.", "per_layer_token_embd.", "position_embd.", "token_types.")


@dataclass(frozen=True)
class Layer:
    """The sizes of one layer."""

    weight_bytes: int
    expert_bytes: int = 0
    """The part of the weights that belongs to experts."""
    keys: int = 0
    """The elements of one token's key in the KV cache."""
    values: int = 0
    state_bytes: int = 0
    """A recurrent layer's state, for each sequence."""


@dataclass(frozen=True, kw_only=True)
class ModelSizes:
    """All that the memory estimate needs to know of a model."""

    layers: tuple[Layer, ...]
    """The output layer is the last."""
    input_bytes: int
    """The embedding tables."""
    is_tied: bool
    """Whether the output layer uses the embedding table as its weights."""
    activation_floats: int
    """The activations of one token that are alive at once."""
    heads: int
    vocabulary: int
    sliding_window: int
    trained_context: int
    generates: bool
    needs_one_pass: bool
    """Whether an input must be computed in one forward pass, however long, as an encoder's is."""
    projector_bytes: int = 0
    draft: "ModelSizes | None" = None


def read_sizes(files: ModelFiles, settings: ModelSettings) -> ModelSizes:
    """The sizes of a model together with its adapters, its projector and its draft model."""
    sizes = _file_sizes(files.model)
    if settings.context and not files.model.trained_context:  # some file formats do not say
        sizes = replace(sizes, trained_context=settings.context)
    adapter_bytes = sum(adapter.size_bytes for adapter in files.adapters) // len(sizes.layers)
    layers = [replace(n, weight_bytes=n.weight_bytes + adapter_bytes) for n in sizes.layers]
    return replace(
        sizes,
        layers=tuple(layers),
        projector_bytes=files.projector.size_bytes if files.projector else 0,
        draft=_file_sizes(files.draft) if files.draft else None,
    )


def _file_sizes(file: ModelFile) -> ModelSizes:
    # Only GGUF's names for tensors tell which layer each belongs to.
    return sizes_of(file, file.read_tensors() if file.format == "gguf" else {})


def sizes_of(file: ModelFile, tensors: Mapping[str, TensorInfo]) -> ModelSizes:
    """Without `tensors`, the file's size is shared out evenly among the layers."""
    header = _Hyperparameters(file)
    layer_count = min(max(header.get("block_count"), 1), _MAX_LAYERS)
    blocks: dict[str, dict[str, int]] = defaultdict(dict)
    input_bytes = 0
    for name, tensor in tensors.items():
        if name.startswith("blk."):
            number, _, rest = name.removeprefix("blk.").partition(".")
            blocks[number][rest] = tensor.size_bytes
        elif name.startswith(_INPUT_TENSORS):
            input_bytes += tensor.size_bytes
    even_share = {} if tensors else {"all": file.size_bytes // layer_count}
    layers = [
        _layer(header, n, layer_count, blocks.get(str(n), even_share)) for n in range(layer_count)
    ]
    counted_bytes = input_bytes + sum(layer.weight_bytes for layer in layers)
    output = Layer(max(sum(tensor.size_bytes for tensor in tensors.values()) - counted_bytes, 0))

    experts = header.get("expert_used_count")
    hidden = max(header.get("feed_forward_length"), 2 * header.get("ssm.inner_size"))
    hidden = max(hidden, experts * (header.get("expert_feed_forward_length") or hidden))
    embeddings = tensors.get("token_embd.weight")
    generates = file.task == "generate"
    pools_last_token = file.task == "rerank" or header.get("pooling_type") == _LAST_TOKEN_POOLING
    return ModelSizes(
        layers=(*layers, output),
        input_bytes=input_bytes,
        is_tied=generates and "output.weight" not in tensors,
        activation_floats=3 * hidden + (6 + 2 * experts) * header.get("embedding_length"),
        heads=header.get("attention.head_count"),
        vocabulary=prod(embeddings.shape[:-1]) if embeddings else header.get("vocab_size"),
        sliding_window=header.get("attention.sliding_window"),
        trained_context=file.trained_context or 2048,
        generates=generates,
        needs_one_pass=not generates and not (header.is_causal and pools_last_token),
    )


class _Hyperparameters:
    """The counts in a header, by their key without the architecture's name."""

    def __init__(self, file: ModelFile) -> None:
        self._metadata = file.metadata
        self._prefix = f"{file.architecture}."
        self.is_causal = file.metadata.get(f"{self._prefix}attention.causal") is not False

    def get(self, key: str, layer: int | None = None, default: int = 0) -> int:
        """Of a count that differs by layer, that layer's value, or else the largest."""
        value = self._metadata.get(self._prefix + key, default)
        if isinstance(value, list):
            values = value if layer is None else value[layer : layer + 1]
            value = max((each for each in values if isinstance(each, int)), default=default)
        return min(max(value, 0), 1 << 31) if isinstance(value, int) else default


def _layer(header: _Hyperparameters, n: int, layer_count: int, tensors: Mapping[str, int]) -> Layer:
    is_recurrent = any(name.startswith(_RECURRENT_TENSORS) for name in tensors)
    layer = Layer(
        weight_bytes=sum(tensors.values()),
        expert_bytes=sum(size for name, size in tensors.items() if "exps." in name),
        state_bytes=4 * _state_floats(header) if is_recurrent else 0,
    )
    heads = header.get("attention.head_count", n)
    has_attention = heads and (not is_recurrent or "attn_output.weight" in tensors)
    has_own_cache = header.is_causal and n < layer_count - header.get("attention.shared_kv_layers")
    if not (has_attention and has_own_cache):
        return layer

    head_size = header.get("embedding_length") // heads
    key_size = header.get("attention.key_length") or head_size
    value_size = header.get("attention.value_length") or head_size
    if header.get("attention.sliding_window_pattern", n):
        key_size = header.get("attention.key_length_swa") or key_size
        value_size = header.get("attention.value_length_swa") or value_size
    if header.get("attention.key_length_mla"):  # latent attention derives values from the keys
        value_size = 0
    kv_heads = header.get("attention.head_count_kv", n, heads)
    return replace(layer, keys=kv_heads * key_size, values=kv_heads * value_size)


def _state_floats(header: _Hyperparameters) -> int:
    """One sequence's state in a layer of RWKV, a short convolution, delta attention or Mamba."""
    width = header.get("embedding_length")
    history = max(header.get("ssm.conv_kernel") - 1, 0)
    if head_size := header.get("wkv.head_size"):
        return width * (head_size + header.get("token_shift_count", default=2))
    if kernel := header.get("shortconv.l_cache"):
        return width * (kernel - 1)
    if head_size := header.get("kda.head_dim"):
        return header.get("attention.head_count") * head_size * (head_size + 3 * (history or 3))
    inner, state = header.get("ssm.inner_size"), header.get("ssm.state_size")
    return inner * state + history * (inner + 2 * header.get("ssm.group_count") * state)
