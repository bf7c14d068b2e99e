"""The sum: what each device holds, given where the layers are and how large the cache is."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from .._contracts.settings import ModelSettings
from .costs import Costs
from .footprint import Footprint, Layer

PYTHON_BYTES = 70_000_000
"""A worker before it has a backend."""
_GPU_DRIVER_BYTES = 400_000_000  # a context and its kernels, with a margin
_LOGIT_ROWS = 32
_DRAFT_ROWS = 128

Owners = Sequence[int | None]
"""Each layer's GPU, or None for main memory."""


@dataclass(kw_only=True)
class Share:
    """One device's."""

    layers: int = 0
    weight_bytes: int = 0
    cache_bytes: int = 0
    working_bytes: int = 0

    @property
    def total_bytes(self) -> int:
        return self.weight_bytes + self.cache_bytes + self.working_bytes


@dataclass(frozen=True)
class Tally:
    model: Footprint
    costs: Costs
    settings: ModelSettings

    def shares(self, owners: Owners, tokens: int) -> dict[int | None, Share]:
        """The GPUs that have a layer, in their order, and then main memory."""
        model, costs, settings = self.model, self.costs, self.settings
        gpus = sorted({owner for owner in owners if owner is not None})
        shares: dict[int | None, Share] = {device: Share() for device in (*gpus, None)}
        main, first = shares[None], next(iter(shares.values()))
        lent = 0
        for n, (layer, owner) in enumerate(zip(model.layers, owners, strict=True)):
            weight_bytes, cache_bytes = self.layer_bytes(n, tokens)
            shares[owner].layers += 1
            shares[owner].weight_bytes += weight_bytes
            shares[owner].cache_bytes += cache_bytes
            main.weight_bytes += layer.weight_bytes - weight_bytes
            lent = max(lent, layer.weight_bytes - (0 if owner is None else weight_bytes))
        tables = {owners[-1]} if model.is_tied else set()
        if costs.looks_up_on_cpu or not tables:
            tables.add(None if costs.looks_up_on_cpu else owners[0])
        for device in tables:
            shares[device].weight_bytes += model.input_bytes
        for device, share in shares.items():
            share.working_bytes = self._pass_bytes(tokens, device, owners)
            share.working_bytes += 0 if device is None else _GPU_DRIVER_BYTES
        if gpus:
            first.working_bytes += lent // 2  # a prompt borrows the CPU's matrices one by one
        else:
            main.weight_bytes += costs.copied_bytes
        main.working_bytes += PYTHON_BYTES + costs.process_bytes
        main.working_bytes += costs.tokenizer_bytes * model.vocabulary
        if model.generates:
            main.working_bytes += 4 * model.vocabulary * settings.sequences
            main.cache_bytes += settings.prefix_memory_mb << 20
        first.weight_bytes += model.projector_bytes
        first.working_bytes += model.projector_bytes // 2
        if draft := model.draft:
            kept = min(tokens, 2 * min(settings.context or tokens, draft.trained_context))
            first.weight_bytes += draft.input_bytes + sum(n.weight_bytes for n in draft.layers)
            first.cache_bytes += kept * sum(2 * (n.keys + n.values) for n in draft.layers)
            first.working_bytes += 4 * _DRAFT_ROWS * draft.row_floats
            main.working_bytes += costs.tokenizer_bytes * draft.vocabulary
        return shares

    def layer_bytes(self, n: int, tokens: int) -> tuple[int, int]:
        """The weights and the cache that go wherever a layer goes."""
        layer, costs = self.model.layers[n], self.costs
        stays = layer.expert_bytes if n < costs.cpu_expert_layers else 0
        cached = self._cached_bytes(n, tokens + costs.padding_tokens)
        return layer.weight_bytes - stays, cached + self.settings.sequences * layer.state_bytes

    def cached_bytes(self, tokens: int) -> int:
        """The keys and values of so many tokens. Sliding windows make it less than linear."""
        return sum(self._cached_bytes(n, tokens) for n in range(len(self.model.layers)))

    @property
    def token_bytes(self) -> int:
        return round(sum(map(self._token_bytes, self.model.layers)))

    def wanted_spare_bytes(self, context: int, *, on_gpu: bool) -> int:
        """What the backend would put to use beyond the sum."""
        model, costs = self.model, self.costs
        state = sum(layer.state_bytes for layer in model.layers)
        # A checkpoint holds what a sequence forgets. Unless told where, assume it of every layer.
        windows = (each for n, each in enumerate(model.layers) if n in costs.window_layers)
        token_bytes = round(sum(map(self._token_bytes, windows))) or self.token_bytes
        if state := state + min(model.window, context) * token_bytes:
            return costs.checkpoints * self.settings.sequences * state
        return self.cached_bytes(context) if costs.copies_a_sequence and not on_gpu else 0

    def _cached_bytes(self, n: int, tokens: int) -> int:
        if n in self.costs.window_layers:
            tokens = min(tokens, self.costs.window_tokens)
        return ceil(tokens * self._token_bytes(self.model.layers[n]))

    def _token_bytes(self, layer: Layer) -> float:
        costs = self.costs
        if costs.token_bytes is not None:
            return costs.token_bytes / len(self.model.layers)
        return layer.keys * costs.key_bytes + layer.values * costs.value_bytes

    def _pass_bytes(self, tokens: int, device: int | None, owners: Owners) -> int:
        model, costs = self.model, self.costs
        if costs.pass_bytes is not None:
            return costs.pass_bytes if device in owners else 0
        rows = tokens if model.reads_whole else min(self.settings.batch_tokens, tokens)
        mask = 4 * rows * tokens if model.heads else 0
        if device not in owners:
            return mask
        inner = 4 * rows * model.row_floats + mask * (1 + model.heads * costs.keeps_scores)
        if device != owners[-1] or not model.generates:
            return inner
        # Room for every row's logits is set aside. Main memory pays only for what is written.
        return max(
            inner, 4 * model.vocabulary * (min(rows, _LOGIT_ROWS) if device is None else rows)
        )
