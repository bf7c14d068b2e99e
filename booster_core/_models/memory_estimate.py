"""The memory estimate: what each device holds, given the layers' places and the KV cache's size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil

from .._contracts.backend_setup import Costs
from .._contracts.settings import ModelSettings
from .model_sizes import Layer, ModelSizes

PYTHON_BYTES = 70_000_000
"""A worker process before it has a backend."""
_GPU_DRIVER_BYTES = 400_000_000  # a context and its kernels, with a margin
_LOGIT_ROWS = 32
_DRAFT_BATCH_TOKENS = 128

Device = int | None
"""The index of a GPU, or None for main memory."""


@dataclass(kw_only=True)
class DeviceMemory:
    """What a model takes on one device."""

    layers: int = 0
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

    def by_device(self, devices: Sequence[Device], tokens: int) -> dict[Device, DeviceMemory]:
        """Given each layer's device: the GPUs that have a layer, in order, and then main memory."""
        model, costs = self.model, self.costs
        gpus = sorted({device for device in devices if device is not None})
        memory: dict[Device, DeviceMemory] = {device: DeviceMemory() for device in (*gpus, None)}
        main = memory[None]
        first = memory[gpus[0]] if gpus else main

        largest_cpu_layer = 0
        for n, (layer, device) in enumerate(zip(model.layers, devices, strict=True)):
            weight_bytes, cache_bytes = self.layer_bytes(n, tokens)
            memory[device].layers += 1
            memory[device].weight_bytes += weight_bytes
            memory[device].cache_bytes += cache_bytes
            main.weight_bytes += layer.weight_bytes - weight_bytes
            gpu_bytes = 0 if device is None else weight_bytes
            largest_cpu_layer = max(largest_cpu_layer, layer.weight_bytes - gpu_bytes)
        for device in self._embedding_devices(devices):
            memory[device].weight_bytes += model.input_bytes
        for device in memory:
            memory[device].working_bytes = self._activation_bytes(tokens, device, devices)
        for device in gpus:
            memory[device].working_bytes += _GPU_DRIVER_BYTES
        if gpus:
            # Prefill copies the matrices that stay in main memory to the first GPU, one by one.
            first.working_bytes += largest_cpu_layer // 2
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

    def layer_bytes(self, n: int, tokens: int) -> tuple[int, int]:
        """The weights and the cache that go to the device of layer `n`."""
        layer = self.model.layers[n]
        weight_bytes = layer.weight_bytes
        if n < self.costs.cpu_expert_layers:
            weight_bytes -= layer.expert_bytes
        cache_bytes = self._layer_cache_bytes(n, tokens + self.costs.padding_tokens)
        return weight_bytes, cache_bytes + self.settings.sequences * layer.state_bytes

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
