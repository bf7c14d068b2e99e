"""Turns settings into a llama.cpp model and context."""

import ctypes
import logging
import os
import platform
from pathlib import Path
from typing import Any

from booster_core import BackendSetup, InvalidModel, InvalidSettings, Limits, ModelFile, Span

from ._context import Context
from ._native import Gpu, attach_threads, build, ggml, gpus, llama, take_error
from ._options import Options
from ._placement import Placement, place

logger = logging.getLogger(__name__)

# ggml's number for each cache type, and the bytes that 32 values take.
_CACHE_TYPES = {
    "f32": (0, 128),
    "f16": (1, 64),
    "bf16": (30, 64),
    "q8_0": (8, 34),
    "q5_1": (7, 24),
    "q5_0": (6, 22),
    "q4_1": (3, 20),
    "q4_0": (2, 18),
    "iq4_nl": (20, 18),
}
_ROPE_SCALINGS = {None: -1, "none": 0, "linear": 1, "yarn": 2}
_SPLIT_MODES = {"layer": 1, "row": 2}
_LOAD_MODES = {None: -1, False: 0, True: 1}
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}


class _TensorOverride(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class LoadedModel:
    def __init__(self, setup: BackendSetup) -> None:
        self._setup = setup
        self._options: Options = setup.options
        self._layers = int(_shape(setup.file, "block_count"))
        self.token_bytes = _token_bytes(setup.file, self._options, self._layers)
        found = gpus()
        placement = place(setup.settings.gpus, self._options, self._layers + 1, len(found))
        if placement.note:
            logger.warning("%s", placement.note)
        self.model = self._load_model(placement, found)
        self._adapters = [self._load_adapter(path) for path in setup.settings.adapters]
        used = _used(placement, gpus())  # again, for the memory that the weights left
        self.limits = self._plan(placement, used)
        self.on_gpu = bool(used)
        self.device = f"CPU, {setup.threads} thread{'s' * (setup.threads > 1)}"
        if used:
            names = " + ".join(gpu.name for gpu in used)
            self.device = f"{names} ({placement.gpu_layers} of {self._layers + 1} layers)"
        on_cpu = max(1 - placement.gpu_layers / (self._layers + 1), 0) if used else 1
        left = max(setup.free_bytes - int(setup.file.size_bytes * on_cpu), setup.free_bytes // 4)
        self.spare_bytes = left // 8
        """For checkpoints, or for the lane."""
        # With experts, each further token reads further weights.
        dense, experts = (0.35, 0.6) if on_cpu or placement.cpu_tensors else (0.05, 0.3)
        self.draft_cost = experts if _shape(setup.file, "expert_count") else dense
        # This cache copies a sequence only in the next forward pass, over any later change.
        self.shares_at_once = not setup.file.architecture.startswith("deepseek4")

        self.window: int = llama.llama_model_n_swa(self.model)
        recurrent = llama.llama_model_is_recurrent(self.model) or llama.llama_model_is_hybrid(
            self.model
        )
        sequences, limits = self.limits.sequences, self.limits
        spare = not (recurrent or self.window) and sequences < llama.llama_max_parallel_sequences()
        if setup.file.architecture == "minimax-m3":
            spare = False
            if sequences > 1:
                logger.warning(
                    "llama.cpp runs this model's sparse attention as dense in a shared cache, "
                    "which may degrade its answers; avoid that with --sequences 1"
                )
        self.context = self._make_context(
            limits.cache_tokens,
            sequences + spare,
            limits.batch_tokens,
            self._options.flash_attention,
        )
        self.rewinds = not recurrent and _can_rewind(self.context)
        self.saves_parts = spare and self.rewinds

        # Some models rotate positions in another way in a cache larger than their first context.
        first_context = _shape(setup.file, "rope.scaling.original_context_length")
        stretched = 0 < first_context < self.context.capacity
        options = self._options.model_dump_json(exclude={"mmap"})
        self.state_format = f"{build()} {options} {stretched} {self.saves_parts} {self.on_gpu}"
        self.wants_lane = bool(
            self.saves_parts
            and self.token_bytes
            and not (self.on_gpu or stretched)
            and self._options.flash_attention is None
            and self._options.cache_type == self._options.value_type == "f16"
            and platform.machine().lower() in ("x86_64", "amd64")
        )

    def make_lane(self, tokens: int) -> Context:
        """A second context, for one sequence. Raises ValueError if it cannot be had."""
        try:
            return self._make_context(tokens, 2, 64, flash_attention=False)
        except InvalidSettings as error:
            raise ValueError(str(error)) from None

    def _load_model(self, placement: Placement, found: list[Gpu]) -> Any:
        file = self._setup.file
        params = llama.llama_model_default_params()
        params.n_gpu_layers = placement.gpu_layers
        params.split_mode = _SPLIT_MODES[self._options.split_mode]
        # Weights that are read into memory can lie on huge pages, which makes a CPU faster.
        roomy = not placement.gpu_layers and file.size_bytes < self._setup.free_bytes / 4
        params.load_mode = _LOAD_MODES[
            False if roomy and self._options.mmap is None else self._options.mmap
        ]
        # The model keeps pointers to these arrays, so they live as long as this object.
        handles = [gpu.handle for gpu in _used(placement, found)]
        self._devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)
        params.devices = ctypes.addressof(self._devices)
        if placement.shares:
            shares = filter(None, placement.shares)
            self._shares = params.tensor_split = (ctypes.c_float * llama.llama_max_devices())(
                *shares
            )
        if placement.cpu_tensors:
            main_memory = ggml("ggml_backend_cpu_buffer_type", ctypes.c_void_p)()
            self._override = _TensorOverride(placement.cpu_tensors.encode(), main_memory)
            self._overrides = (_TensorOverride * 2)(self._override)
            params.tensor_buft_overrides = ctypes.addressof(self._overrides)
        paths = (ctypes.c_char_p * len(file.parts))(*map(os.fsencode, file.parts))
        model = llama.llama_model_load_from_splits(paths, len(paths), params)
        if not model:
            advice = "; if the GPU is too small, lower --gpus" if handles else ""
            raise InvalidModel(f"llama.cpp cannot load {file.path}: {take_error()}{advice}")
        if (
            llama.llama_model_has_encoder(model)
            or llama.llama_model_is_diffusion(model)
            or not llama.llama_model_has_decoder(model)
            or file.metadata.get(f"{file.architecture}.attention.causal") is False
        ):
            raise InvalidModel(
                f"{file.path} is a {file.architecture} model, which does not continue text token "
                "by token; choose a chat or completion model"
            )
        return model

    def _load_adapter(self, path: Path) -> Any:
        if not (adapter := llama.llama_adapter_lora_init(self.model, os.fsencode(path))):
            raise InvalidModel(
                f"llama.cpp cannot use {path} as a LoRA adapter of this model: {take_error()}"
            )
        return adapter

    def _plan(self, placement: Placement, used: list[Gpu]) -> Limits:
        options, file = self._options, self._setup.file
        trained = llama.llama_model_n_ctx_train(self.model)
        if options.rope_scaling:  # it replaces whatever scaling the file has
            unscaled = _shape(file, "rope.scaling.original_context_length") or trained
            trained = int((options.yarn_original_context or unscaled) * (options.rope_scale or 1))
        plans = []
        on_gpu = min(placement.gpu_layers / (self._layers + 1), 1)
        if used:
            share = int(self.token_bytes * on_gpu)
            free = sum(gpu.free_bytes for gpu in used) or None  # some drivers do not say
            plans.append(
                self._setup.plan_cache(
                    trained_context=trained, token_bytes=share, device_bytes=free
                )
            )
        if on_gpu < 1:
            share = int(self.token_bytes * (1 - on_gpu))
            plans.append(self._setup.plan_cache(trained_context=trained, token_bytes=share))
        return min(plans, key=lambda limits: limits.cache_tokens)

    def _make_context(
        self, tokens: int, sequences: int, batch_tokens: int, flash_attention: bool | None
    ) -> Context:
        options = self._options
        params = llama.llama_context_default_params()
        params.n_seq_max = sequences
        params.n_ctx = max(tokens, sequences)
        # llama.cpp aborts when a batch cannot hold one output for each sequence.
        params.n_batch = params.n_ubatch = max(batch_tokens, sequences)
        params.n_threads = params.n_threads_batch = self._setup.threads
        params.kv_unified = True  # one pool, in which sequences can share a prefix
        params.swa_full = True  # so that sliding-window models can go back to a shared prefix
        params.op_offload = params.offload_kqv = self.on_gpu
        params.no_perf = True
        params.flash_attn_type = _FLASH_ATTENTION[flash_attention]
        params.type_k = _CACHE_TYPES[options.cache_type][0]
        params.type_v = _CACHE_TYPES[options.value_type][0]
        params.rope_scaling_type = _ROPE_SCALINGS[options.rope_scaling]
        params.rope_freq_scale = 1 / options.rope_scale if options.rope_scale else 0
        params.rope_freq_base = options.rope_freq_base or 0
        params.yarn_orig_ctx = options.yarn_original_context or 0
        context = llama.llama_init_from_model(self.model, params)
        if not context:
            raise InvalidSettings(
                f"llama.cpp cannot make a cache of {tokens} tokens: {take_error()}; "
                "try a smaller --cache-tokens or --context, or another cache_type"
            )
        attach_threads(context, self._setup.threads)
        if count := len(self._adapters):
            adapters = (llama.llama_adapter_lora_p_ctypes * count)(*self._adapters)
            if llama.llama_set_adapters_lora(
                context, adapters, count, (ctypes.c_float * count)(*[1] * count)
            ):
                raise InvalidModel(f"llama.cpp cannot apply the adapters: {take_error()}")
        return Context(context)


def _can_rewind(context: Context) -> bool:
    """Found by trying, since it is not only recurrent models that cannot."""
    for start in range(2):
        context.forward([Span(seq=0, start=start, tokens=[0], logits=1)])
    rewound = context.try_truncate(0, 1)
    context.truncate(0, 0)
    return rewound


def _used(placement: Placement, found: list[Gpu]) -> list[Gpu]:
    if not placement.gpu_layers:
        return []
    shares = placement.shares or [1] * len(found)
    return [gpu for gpu, share in zip(found, shares, strict=False) if share]


def _shape(file: ModelFile, key: str) -> float:
    """A number from the header: the mean if it differs by layer, 0 if it is absent."""
    value = file.metadata.get(f"{file.architecture}.{key}")
    if isinstance(value, list | tuple):
        return sum(value) / len(value) if value else 0
    return value if isinstance(value, int | float) else 0


def _token_bytes(file: ModelFile, options: Options, layers: int) -> int:
    """What one cached token takes. Recurrent layers take nothing, and have no heads."""
    heads = _shape(file, "attention.head_count")
    if not heads:
        return 0
    head_width = _shape(file, "embedding_length") / heads
    keys = (_shape(file, "attention.key_length") or head_width) * _CACHE_TYPES[options.cache_type][
        1
    ]
    values = (_shape(file, "attention.value_length") or head_width) * _CACHE_TYPES[
        options.value_type
    ][1]
    if _shape(file, "attention.key_length_mla"):  # values are derived from the keys
        values = 0
    layers //= int(_shape(file, "full_attention_interval")) or 1
    return int(layers * (_shape(file, "attention.head_count_kv") or heads) * (keys + values) / 32)
