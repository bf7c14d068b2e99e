"""The memory estimate: what each device holds, given the layers' places and the KV cache's size.

A model's sizes come from its header alone. A damaged header gives odd sizes, never an error.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod

from .._contracts.backend_setup import Costs
from .._contracts.model_file import ModelFile, TensorInfo
from .._contracts.settings import ModelSettings
from .locate import ModelFiles

_MAX_LAYERS = 1024
_LAST_TOKEN_POOLING = 3
_RECURRENT_TENSORS = ("ssm_", "time_mix", "shortconv")
_INPUT_TENSORS = ("token_embd.", "per_layer_token_embd.", "position_embd.", "token_types.")
_EXPERT_TENSOR = re.compile(r"ffn_(gate|up|gate_up|down)_(ch)?exps\.")
PYTHON_BYTES = 70_000_000
"""A worker process before it has a backend."""
_GPU_DRIVER_BYTES = 400_000_000  # a context and its kernels, with a margin
_LOGIT_ROWS = 32
_DRAFT_BATCH_TOKENS = 128

Device = int | None
"""The index of a GPU, or None for main memory."""


@dataclass(frozen=True)
class Layer:
    """The sizes of one layer."""

    weight_bytes: int
    expert_bytes: int = 0
    """The part of the weights that belongs to routed experts, with their biases and scales."""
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


def read_sizes(
    files: ModelFiles, settings: ModelSettings, weight_bytes: int | None = None
) -> ModelSizes:
    """The sizes of a model together with its adapters, its projector and its draft model.

    `weight_bytes` is a backend's own figure for the weights, which then replaces the header's.
    """
    if weight_bytes is None:
        sizes = _file_sizes(files.model)
    else:
        sizes = sizes_of(files.model, {}, weight_bytes)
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


def sizes_of(
    file: ModelFile, tensors: Mapping[str, TensorInfo], weight_bytes: int | None = None
) -> ModelSizes:
    """Without `tensors`, `weight_bytes` or else the file's size is shared evenly by the layers."""
    if weight_bytes is None:
        weight_bytes = file.size_bytes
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
    even_share = {} if tensors else {"all": weight_bytes // layer_count}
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
        expert_bytes=sum(size for name, size in tensors.items() if _EXPERT_TENSOR.match(name)),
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


@dataclass(kw_only=True)
class DeviceMemory:
    """What a model takes on one device."""

    layers: int = 0
    expert_layers: int = 0
    """The layers whose routed experts are here."""
    weight_bytes: int = 0
    cache_bytes: int = 0
    working_bytes: int = 0
    """Activations, libraries and drivers."""

    @property
    def total_bytes(self) -> int:
        return self.weight_bytes + self.cache_bytes + self.working_bytes


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory of one model on one backend. Methods take the KV cache's size as `tokens`."""

    model: ModelSizes
    costs: Costs
    settings: ModelSettings

    @property
    def longest_context(self) -> int:
        return self.costs.longest_context or self.model.trained_context

    @property
    def token_bytes(self) -> int:
        """The KV cache of one token in all layers."""
        return self._token_bytes_in(self.model.layers)

    def without_head(self) -> "MemoryEstimate":
        costs = replace(self.costs, head_bytes=0, head_token_bytes=0)
        settings = self.settings.model_copy(update={"mtp_head": None})
        return replace(self, costs=costs, settings=settings)

    def by_device(
        self, devices: Sequence[Device], tokens: int, cpu_expert_layers: int = 0
    ) -> dict[Device, DeviceMemory]:
        """Given each layer's device: the GPUs that have a layer, in order, and then main memory.

        The experts of the first `cpu_expert_layers` layers are in main memory.
        """
        model, costs = self.model, self.costs
        gpus = sorted({device for device in devices if device is not None})
        memory: dict[Device, DeviceMemory] = {device: DeviceMemory() for device in (*gpus, None)}
        main = memory[None]
        first = memory[gpus[0]] if gpus else main

        # Prefill copies the matrices that stay in main memory to the first GPU, one by one. Of the
        # experts, one matrix can be two thirds, and the next may not fit the gap that it leaves.
        staging_bytes = 0
        for n, (layer, device) in enumerate(zip(model.layers, devices, strict=True)):
            weight_bytes, cache_bytes = self.layer_bytes(n, tokens, cpu_expert_layers)
            memory[device].layers += 1
            memory[device].weight_bytes += weight_bytes
            memory[device].cache_bytes += cache_bytes
            if device is None:
                staging_bytes = max(staging_bytes, layer.weight_bytes // 2)
            if layer.expert_bytes and n < cpu_expert_layers:
                main.expert_layers += 1
                main.weight_bytes += layer.expert_bytes
                staging_bytes = max(staging_bytes, layer.expert_bytes)
            elif layer.expert_bytes:
                memory[device].expert_layers += 1
        memory[devices[-1]].weight_bytes += costs.head_bytes
        memory[devices[-1]].cache_bytes += costs.head_token_bytes * (tokens + costs.padding_tokens)
        for device in self._embedding_devices(devices):
            memory[device].weight_bytes += model.input_bytes
        for device in memory:
            memory[device].working_bytes = self._activation_bytes(tokens, device, devices)
        for device in gpus:
            memory[device].working_bytes += _GPU_DRIVER_BYTES
        if gpus:
            first.working_bytes += staging_bytes
        else:
            main.weight_bytes += costs.copied_bytes

        main.working_bytes += PYTHON_BYTES + costs.process_bytes
        main.working_bytes += costs.tokenizer_bytes * model.vocabulary
        if model.generates:
            main.working_bytes += 4 * model.vocabulary * self.settings.sequences  # the logits
            main.cache_bytes += self.settings.prefix_memory_mb << 20
        first.weight_bytes += model.projector_bytes
        first.working_bytes += model.projector_bytes // 2
        if draft := model.draft:
            cached = min(tokens, 2 * min(self.settings.context or tokens, draft.trained_context))
            first.weight_bytes += draft.input_bytes + sum(n.weight_bytes for n in draft.layers)
            first.cache_bytes += cached * sum(2 * (n.keys + n.values) for n in draft.layers)
            first.working_bytes += 4 * _DRAFT_BATCH_TOKENS * draft.activation_floats
            main.working_bytes += costs.tokenizer_bytes * draft.vocabulary
        return memory

    def layer_bytes(self, n: int, tokens: int, cpu_expert_layers: int) -> tuple[int, int]:
        """The weights and the cache that go to the device of layer `n`."""
        layer = self.model.layers[n]
        weight_bytes = layer.weight_bytes
        if n < cpu_expert_layers:
            weight_bytes -= layer.expert_bytes
        cache_bytes = self._layer_cache_bytes(n, tokens + self.costs.padding_tokens)
        state_bytes = ceil(layer.state_bytes * self.costs.state_scale)
        return weight_bytes, cache_bytes + self.settings.sequences * state_bytes

    def kv_cache_bytes(self, tokens: int) -> int:
        """The keys and values of so many tokens. Sliding windows make it less than linear."""
        return sum(self._layer_cache_bytes(n, tokens) for n in range(len(self.model.layers)))

    def wanted_spare_bytes(self, context: int, *, on_gpu: bool) -> int:
        """The spare memory that the backend would put to use, beyond what it needs."""
        model, costs = self.model, self.costs
        # A checkpoint holds what a sequence forgets: its recurrent state and its sliding windows.
        # If the backend does not say which layers have a window, assume that all do.
        windowed = (layer for n, layer in enumerate(model.layers) if n in costs.window_layers)
        token_bytes = self._token_bytes_in(windowed) or self.token_bytes
        checkpoint_bytes = sum(layer.state_bytes for layer in model.layers)
        checkpoint_bytes += min(model.sliding_window, context) * token_bytes
        if checkpoint_bytes:
            return costs.checkpoints * self.settings.sequences * checkpoint_bytes
        return self.kv_cache_bytes(context) if costs.copies_a_sequence and not on_gpu else 0

    def _embedding_devices(self, devices: Sequence[Device]) -> set[Device]:
        """The devices that hold the embedding table. A tied output layer needs it too."""
        if self.costs.looks_up_on_cpu:
            return {None, devices[-1]} if self.model.is_tied else {None}
        return {devices[-1] if self.model.is_tied else devices[0]}

    def _layer_cache_bytes(self, n: int, tokens: int) -> int:
        if n in self.costs.window_layers:
            tokens = min(tokens, self.costs.window_tokens)
        return ceil(tokens * self._layer_token_bytes(self.model.layers[n]))

    def _token_bytes_in(self, layers: Iterable[Layer]) -> int:
        return round(sum(map(self._layer_token_bytes, layers)))

    def _layer_token_bytes(self, layer: Layer) -> float:
        if self.costs.token_bytes is not None:
            return self.costs.token_bytes / len(self.model.layers)
        return layer.keys * self.costs.key_bytes + layer.values * self.costs.value_bytes

    def _activation_bytes(self, tokens: int, device: Device, devices: Sequence[Device]) -> int:
        model, costs = self.model, self.costs
        if costs.pass_bytes is not None:
            return costs.pass_bytes if device in devices else 0
        rows = tokens if model.needs_one_pass else min(self.settings.batch_tokens, tokens)
        mask_bytes = 4 * rows * tokens if model.heads else 0
        if device not in devices:
            return mask_bytes
        layer_bytes = 4 * rows * model.activation_floats + mask_bytes
        if costs.keeps_scores:
            layer_bytes += model.heads * mask_bytes
        if device != devices[-1] or not model.generates:
            return layer_bytes
        # Room for every row's logits is set aside, but main memory pays only for rows written.
        logit_rows = min(rows, _LOGIT_ROWS) if device is None else rows
        return max(layer_bytes, 4 * model.vocabulary * logit_rows)
