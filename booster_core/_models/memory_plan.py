"""Plans a model's memory: which layers and experts go on which GPU, and how large the KV cache is.

Everything here is a pure function of a memory estimate and the memory that is free.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from .._contracts.backend_setup import Gpu
from .._contracts.errors import InvalidSettings
from .._contracts.settings import ModelSettings
from .memory_estimate import Device, DeviceMemory, MemoryEstimate

# A KV cache may be resident from the start, so even a roomy machine gets a bounded one by default.
_ROOMY_TOKENS = 32768
_CONTEXTS_AT_ONCE = 8
_MIN_TOKENS = 256
_USEFUL_TOKENS = 4096
_ENCODER_CONTEXT = 8192
_MAX_TOKENS = 1 << 30


@dataclass(frozen=True, kw_only=True)
class MemoryPlan:
    """How one backend would lay a model out in the memory at hand."""

    estimate: MemoryEstimate
    gpus: Sequence[Gpu]
    free_bytes: int
    """The main memory for the whole worker process."""
    devices: Sequence[Device] = ()
    """The device of each layer. The output is the last layer."""
    cpu_expert_layers: int = 0
    """The routed experts of this many first layers stay in main memory, as in `Layout`."""
    cache_tokens: int = 0
    required_tokens: int = 0
    """The smallest KV cache that meets the settings and the waiting request."""
    fitting_context: int = 0
    """The longest context that memory holds with the layers where they are."""
    pages: bool = False
    """Whether the weights are larger than memory, and so are read from disk again and again."""
    problem: InvalidSettings | None = None
    """Why the model cannot run like this."""

    @property
    def context(self) -> int:
        return min(self.cache_tokens, self.estimate.longest_context)

    @property
    def gpu_layers(self) -> int:
        return sum(device is not None for device in self.devices)

    @property
    def expert_layers(self) -> int:
        """How many layers have routed experts."""
        return sum(layer.expert_bytes > 0 for layer in self.estimate.model.layers)

    @property
    def gpu_expert_layers(self) -> int:
        """How many layers have their routed experts on a GPU."""
        return self.expert_layers - self._memory(0)[None].expert_layers

    @property
    def fits(self) -> bool:
        return not self.problem and not self.pages and self.gpus_hold(self.cache_tokens)

    @property
    def spare_bytes(self) -> int:
        """The main memory that a backend may take besides, for speed."""
        if self.pages:
            return self.free_bytes // 32
        weight_bytes = self._memory(self.cache_tokens)[None].weight_bytes
        left_bytes = self.free_bytes - self.required_main_bytes
        return max(min((self.free_bytes - weight_bytes) // 8, left_bytes), 0)

    @property
    def peak(self) -> dict[Device, DeviceMemory]:
        """Each device's memory when the KV cache is full and the spare memory is in use."""
        memory = self._memory(self.cache_tokens)
        context = min(self.estimate.settings.context or self.context, self.context)
        wanted = self.estimate.wanted_spare_bytes(context, on_gpu=self.gpu_layers > 0)
        memory[None].cache_bytes += min(wanted, self.spare_bytes)
        return memory

    @property
    def peak_bytes(self) -> int:
        return sum(memory.total_bytes for memory in self.peak.values())

    @property
    def peak_main_bytes(self) -> int:
        return sum(memory.total_bytes for memory in self._in_main_memory(self.peak))

    @property
    def required_main_bytes(self) -> int:
        """The main memory that the model cannot do without."""
        return self._main_bytes(self.cache_tokens)

    def room_bytes(self, device: Device) -> int:
        if device is None or not self.gpus[device].memory_bytes:
            return self.free_bytes
        return self.gpus[device].usable_bytes

    def gpus_hold(self, tokens: int) -> bool:
        return all(
            device is None or memory.total_bytes <= self.room_bytes(device)
            for device, memory in self._memory(tokens).items()
        )

    def main_memory_holds(self, tokens: int) -> bool:
        if not self.pages:
            return self._main_bytes(tokens) <= self.free_bytes
        # Most of memory is left to the pages of the weights.
        memory = self._memory(tokens)
        cache_bytes = sum(each.cache_bytes for each in self._in_main_memory(memory))
        left_bytes = self.free_bytes - memory[None].working_bytes
        return cache_bytes <= min(self.free_bytes // 4, left_bytes)

    def _memory(self, tokens: int) -> dict[Device, DeviceMemory]:
        return self.estimate.by_device(self.devices, tokens, self.cpu_expert_layers)

    def _main_bytes(self, tokens: int) -> int:
        return sum(memory.total_bytes for memory in self._in_main_memory(self._memory(tokens)))

    def _in_main_memory(self, memory: dict[Device, DeviceMemory]) -> list[DeviceMemory]:
        """An integrated GPU has no memory of its own, so its part counts as main memory."""
        return [each for n, each in memory.items() if n is None or self.gpus[n].shares_memory]


def plan_memory(
    estimate: MemoryEstimate,
    free_bytes: int,
    gpus: Sequence[Gpu] = (),
    least_context: int = 0,
    may_page: bool = True,
) -> MemoryPlan:
    """`least_context` is what a waiting request needs. `may_page` lets weights run from disk."""
    plan = _plan(estimate, free_bytes, gpus, least_context, may_page)
    if not estimate.costs.head_bytes:
        return plan
    # An MTP head only adds speed, so it gives way where the model would lose by it.
    plain = _plan(estimate.without_head(), free_bytes, gpus, least_context, may_page)
    useful = useful_tokens(estimate.settings, estimate.longest_context)
    keeps_gpus = plan.gpu_layers >= plain.gpu_layers
    keeps_experts = plan.cpu_expert_layers <= plain.cpu_expert_layers
    keeps_cache = plan.cache_tokens >= min(plain.cache_tokens, useful)
    return plan if plan.fits and keeps_gpus and keeps_experts and keeps_cache else plain


def _plan(
    estimate: MemoryEstimate,
    free_bytes: int,
    gpus: Sequence[Gpu],
    least_context: int,
    may_page: bool,
) -> MemoryPlan:
    settings, longest = estimate.settings, estimate.longest_context
    if estimate.model.generates:
        required = max(least_tokens(settings, longest), least_context)
        useful = max(useful_tokens(settings, longest), required)
    else:
        # One server's context is for all its models, so more than an encoder takes is no mistake.
        limits = (settings.context or _ENCODER_CONTEXT, settings.cache_tokens or longest, longest)
        required = useful = min(limits)

    plan = MemoryPlan(estimate=estimate, gpus=gpus, free_bytes=free_bytes, required_tokens=required)
    plan = _place_model(plan, useful)
    on_gpus = _most_tokens(plan.gpus_hold)
    in_memory = _most_tokens(plan.main_memory_holds)
    plan = replace(plan, fitting_context=min(on_gpus, in_memory, longest))
    if in_memory < required and may_page and estimate.costs.pages_weights:
        when_paged = _most_tokens(replace(plan, pages=True).main_memory_holds)
        plan = replace(plan, pages=when_paged >= required)
        in_memory = max(in_memory, when_paged)
    if requested_gpu_layers(estimate) is not None:
        on_gpus = max(on_gpus, required)  # the user's word wins, and loading will show if it fits
    fitting = min(on_gpus, in_memory)

    tokens = useful if useful <= fitting else required
    if estimate.model.generates:
        tokens = size_cache(settings, longest, _tokens_in_half(plan, fitting), tokens)
    plan = replace(plan, cache_tokens=tokens)
    if estimate.model.generates and (settings.context or 0) > longest:
        return replace(plan, problem=context_too_long(settings.context or 0, longest))
    if fitting < required:
        return replace(plan, problem=too_large(plan, fitting))
    return plan


def least_tokens(settings: ModelSettings, longest: int) -> int:
    """The smallest KV cache with which a model loads."""
    return settings.cache_tokens or settings.context or min(_MIN_TOKENS, longest)


def useful_tokens(settings: ModelSettings, longest: int) -> int:
    """The smallest KV cache that is worth unloading a model, or leaving a layer to the CPU, for."""
    return settings.cache_tokens or settings.context or min(_USEFUL_TOKENS, longest)


def size_cache(settings: ModelSettings, longest: int, in_half: int, least: int) -> int:
    """The KV cache's size. Half of the memory holds `in_half`; only `least` may take more."""
    if settings.cache_tokens:
        return settings.cache_tokens
    if settings.context:
        wanted = settings.context * _CONTEXTS_AT_ONCE
    else:
        wanted = min(longest * min(settings.sequences, _CONTEXTS_AT_ONCE), _ROOMY_TOKENS)
    return max(least, min(wanted, in_half // _MIN_TOKENS * _MIN_TOKENS))


def requested_gpu_layers(estimate: MemoryEstimate) -> int | None:
    """How many layers the user put on GPUs, or None if that is left to the estimate."""
    count, percents = len(estimate.model.layers), estimate.settings.gpus
    if estimate.costs.gpu_layers is not None:
        return min(estimate.costs.gpu_layers, count)
    return None if percents is None else min(round(count * sum(percents) / 100), count)


def context_too_long(context: int, trained_context: int) -> InvalidSettings:
    return InvalidSettings(
        f"a context of {context} tokens is more than the {trained_context} that this model was "
        "trained on",
        fix="lower it, or stretch the model with a backend's RoPE options",
    )


def too_large(plan: MemoryPlan, fitting: int) -> InvalidSettings:
    """The error for a plan whose required KV cache is larger than the `fitting` tokens."""
    tokens = plan.required_tokens
    needs = (
        f"the model needs {plan.required_main_bytes / 1e9:.1f} GB, "
        f"but only {plan.free_bytes / 1e9:.1f} GB is free"
    )
    if not plan.main_memory_holds(1):
        return InvalidSettings(needs, fix="use a smaller model or type, or free some memory")
    if not plan.estimate.model.generates:
        cause = f"for {tokens} tokens at once {needs}, enough for {fitting}"
        return InvalidSettings(cause, fix="lower the context")
    fixes = ["lower context and cache_tokens", "or use a smaller model"]
    if smaller_cache := plan.estimate.costs.smaller_cache:
        fixes.insert(1, smaller_cache)
    return InvalidSettings(
        f"a cache of {tokens} tokens takes {plan.estimate.kv_cache_bytes(tokens) / 1e9:.1f} GB, "
        f"but the memory beside the model is enough for {fitting} tokens",
        fix=", ".join(fixes),
    )


def _most_tokens(holds: Callable[[int], bool], limit: int = _MAX_TOKENS) -> int:
    """The largest KV cache that `holds`, by binary search."""
    return bisect_left(range(1, limit + 1), True, key=lambda tokens: not holds(tokens))


def _tokens_in_half(plan: MemoryPlan, fitting: int) -> int:
    """The tokens that half of the KV cache's memory holds, where all of it holds `fitting`."""
    costs = plan.estimate.costs
    if not costs.window_layers:
        return fitting // 2
    # Two equal caches take as much as one with twice the tokens and twice the windows.
    costs = replace(costs, window_tokens=2 * costs.window_tokens)
    doubled = replace(plan, estimate=replace(plan.estimate, costs=costs))
    in_both = _most_tokens(lambda n: doubled.gpus_hold(n) and doubled.main_memory_holds(n), fitting)
    return in_both // 2


def _place_model(plan: MemoryPlan, tokens: int) -> MemoryPlan:
    """The plan with its layers and experts placed beside a KV cache of `tokens`."""
    estimate, costs = plan.estimate, plan.estimate.costs
    rooms = [plan.room_bytes(gpu) for gpu in range(len(plan.gpus))]
    devices, cpu_expert_layers = _place_layers(estimate, rooms, tokens), costs.cpu_expert_layers

    # Experts that leave an integrated GPU would stay in the same memory.
    dedicated = {gpu: room for gpu, room in enumerate(rooms) if not plan.gpus[gpu].shares_memory}
    user_decides = requested_gpu_layers(estimate) is not None or cpu_expert_layers > 0
    may_split = costs.splits_experts and plan.expert_layers > 0 and not user_decides
    if may_split and dedicated and None in devices:
        devices, cpu_expert_layers = _place_without_experts(estimate, dedicated, tokens)

    split_layers = [
        n
        for n, layer in enumerate(estimate.model.layers[:cpu_expert_layers])
        if layer.expert_bytes and devices[n] is not None
    ]
    return replace(plan, devices=devices, cpu_expert_layers=max(split_layers, default=-1) + 1)


def _place_without_experts(
    estimate: MemoryEstimate, rooms: Mapping[int, int], tokens: int
) -> tuple[list[Device], int]:
    """Each layer's device, and how many first layers leave their experts in main memory.

    A token reads only a few of a layer's experts, but all of the rest. So the experts leave the
    GPUs first, layer by layer, and whole layers follow only once all experts have left.
    """
    count = len(estimate.model.layers)
    steps = [(0, cpu_expert_layers) for cpu_expert_layers in range(count)]
    steps += [(cpu_layers, count) for cpu_layers in range(1, count + 1)]

    def fill(step: tuple[int, int]) -> list[Device]:
        # The first GPU in use has more to hold, so a small one may be better left out.
        for skipped in range(len(rooms)):
            used = dict(list(rooms.items())[skipped:])
            if devices := _fill_gpus(estimate, used, tokens, *step):
                return devices
        return []

    step = steps[bisect_left(steps, True, key=lambda step: bool(fill(step)))]
    return fill(step), step[1]


def _fill_gpus(
    estimate: MemoryEstimate,
    rooms: Mapping[int, int],
    tokens: int,
    cpu_layers: int,
    cpu_expert_layers: int,
) -> list[Device]:
    """Give each GPU in turn as many layers as it holds. Empty if any layer is left over."""
    count, later_gpu = len(estimate.model.layers), max(rooms) + 1
    devices: list[Device] = [None] * cpu_layers

    def overflows(gpu: int, layers: int) -> bool:
        trial = devices + [gpu] * layers + [later_gpu] * (count - len(devices) - layers)
        return estimate.by_device(trial, tokens, cpu_expert_layers)[gpu].total_bytes > rooms[gpu]

    for gpu in rooms:
        layer_counts = range(1, count - len(devices) + 1)
        devices += [gpu] * bisect_left(layer_counts, True, key=partial(overflows, gpu))
    return devices if len(devices) == count else []


def _place_layers(estimate: MemoryEstimate, rooms: Sequence[int], tokens: int) -> list[Device]:
    """Put the last layers on GPUs: as many as requested, or else all that fit beside the KV cache.

    As few GPUs are used as can hold them. `rooms` is each GPU's usable memory.
    """
    count, requested = len(estimate.model.layers), requested_gpu_layers(estimate)
    on_cpu: list[Device] = [None] * count
    if not rooms:
        return on_cpu
    if estimate.settings.gpus is not None:
        return _split([1] * count, requested or 0, estimate.settings.gpus[: len(rooms)])

    cpu_expert_layers = estimate.costs.cpu_expert_layers
    by_device = partial(estimate.by_device, tokens=tokens, cpu_expert_layers=cpu_expert_layers)
    sizes = [sum(estimate.layer_bytes(n, tokens, cpu_expert_layers)) for n in range(count)]
    overhead = by_device([0, *on_cpu[1:]])[0].working_bytes
    # Whichever GPU has the output layer also has the logits, and perhaps the embedding table.
    with_output = by_device([*on_cpu[1:], 0])[0].total_bytes
    sizes[-1] = max(with_output - overhead, sizes[-1])
    usable = [max(room - overhead, 1) for room in rooms]
    if requested is not None:
        return _split(sizes, requested, usable)

    roomiest = sorted(range(len(rooms)), key=lambda gpu: -rooms[gpu])
    for gpu_layers in range(count, 0, -1):
        for used in range(1, len(rooms) + 1):
            shares = [room if gpu in roomiest[:used] else 0 for gpu, room in enumerate(usable)]
            devices = _split(sizes, gpu_layers, shares)
            memory = by_device(devices).items()
            if all(gpu is None or each.total_bytes <= rooms[gpu] for gpu, each in memory):
                return devices
    return on_cpu


def _split(sizes: Sequence[int], gpu_layers: int, shares: Sequence[float]) -> list[Device]:
    """Divide the last `gpu_layers` layers among the GPUs, by size and in the given shares."""
    if not gpu_layers or not any(shares):
        return [None] * len(sizes)
    devices: list[Device] = [None] * (len(sizes) - gpu_layers)
    boundaries = [end / sum(shares) for end in accumulate(shares[:-1])]
    sizes = [size + 1 for size in sizes[-gpu_layers:]]
    total = sum(sizes)
    for size, end in zip(sizes, accumulate(sizes), strict=True):
        devices.append(bisect_left(boundaries, (end - size / 2) / total))  # by the layer's middle
    return devices
