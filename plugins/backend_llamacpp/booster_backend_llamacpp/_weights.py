"""Loads a model's weights and LoRA adapters onto their devices, and makes contexts over them."""

import ctypes
import logging
import os
from pathlib import Path
from typing import Any

from booster_core import BackendSetup, InvalidModel, InvalidSettings

from ._amx import avoid_broken_amx
from ._context import Batch
from ._corrected import corrected_parts
from ._costs import CACHE_TYPES, lacks_flash_kernel, repacked_bytes
from ._long_rope import RopeFactors, short_rope_tokens
from ._native import ggml, list_gpus, llama, take_error
from ._options import Options, place
from ._threads import ThreadCount

logger = logging.getLogger(__name__)

# From an option's value to llama.h's enum. None leaves the choice to llama.cpp.
_ROPE_SCALINGS = {None: -1, "none": 0, "linear": 1, "yarn": 2}
_SPLIT_MODES = {"layer": 1, "row": 2}
_MMAP_MODES = {None: -1, False: 0, True: 1}
FLASH_ATTENTION_MODES = {None: -1, False: 0, True: 1}


class _TensorOverride(ctypes.Structure):
    """llama.h's `struct llama_model_tensor_buft_override`."""

    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class Weights:
    """A `llama_model`, placed as the settings ask. It is freed only when the process ends."""

    def __init__(self, setup: BackendSetup) -> None:
        self._setup = setup
        self._options: Options = setup.options
        self.limits = setup.plan_cache()  # first, so that a model that does not fit is not read
        layout = setup.layout
        gpus = list_gpus()
        self.placement = placement = place(layout, setup.settings.gpus, self._options, len(gpus))
        if placement.warning:
            logger.warning("%s", placement.warning)
        self.gpus = [gpus[index] for index, layers in enumerate(placement.layers_per_gpu) if layers]
        self.on_gpu = bool(self.gpus)
        if self.on_gpu:
            names = " + ".join(device.gpu.name for device in self.gpus)
            layers = f"{placement.gpu_layers} of {len(layout.owners)} layers"
            if layout.cpu_expert_layers:
                layers += f", with the experts of the first {layout.cpu_expert_layers} on the CPU"
            self.device = f"{names} ({layers})"
        else:
            self.device = f"CPU, {setup.threads} {'threads' if setup.threads > 1 else 'thread'}"

        cache_tokens = max(self.limits.cache_tokens, self.limits.sequences)
        self._short_rope_tokens = short_rope_tokens(setup.file, cache_tokens)
        self.model = self._load_model()
        self.threads = ThreadCount(setup.threads, fixed=self._options.fixed_threads)
        self._adapters = [self._load_adapter(path) for path in setup.settings.adapters]
        self.rope_factors: RopeFactors | None = None
        if self._short_rope_tokens:
            self.rope_factors = RopeFactors(setup.file, self._short_rope_tokens, self._run_once)

    def make_context(
        self,
        *,
        cache_tokens: int,
        sequences: int,
        batch_tokens: int,
        ubatch_tokens: int = 0,
        snapshots: int = 0,
        allows_flash: bool = True,
        pooling: int | None = None,
        eval_callback: Any = None,
    ) -> Any:
        """llama.cpp takes up to `batch_tokens` in a call, and computes `ubatch_tokens` at once."""
        options = self._options
        params = llama.llama_context_default_params()
        params.n_seq_max = sequences
        params.n_rs_seq = snapshots
        params.n_ctx = max(cache_tokens, sequences)
        # llama.cpp aborts when a batch cannot hold one output for each sequence.
        params.n_batch = max(batch_tokens, sequences)
        params.n_ubatch = max(ubatch_tokens or batch_tokens, sequences)
        if pooling:
            params.embeddings = True
            params.pooling_type = pooling
        if eval_callback:
            params.cb_eval = eval_callback
        params.n_threads = params.n_threads_batch = self._setup.threads
        params.kv_unified = True  # so that sequences can share a prefix
        params.swa_full = True  # so that sliding-window models can go back to a shared prefix
        params.op_offload = params.offload_kqv = self.on_gpu
        params.no_perf = True
        flash_attention = options.flash_attention if allows_flash else False
        if flash_attention is None and self.on_gpu and lacks_flash_kernel(self._setup.file):
            flash_attention = False
        params.flash_attn_type = FLASH_ATTENTION_MODES[flash_attention]
        params.type_k = CACHE_TYPES[options.cache_type][0]
        params.type_v = CACHE_TYPES[options.value_type][0]
        params.rope_scaling_type = _ROPE_SCALINGS[options.rope_scaling]
        params.rope_freq_scale = 1 / options.rope_scale if options.rope_scale else 0
        params.rope_freq_base = options.rope_freq_base or 0
        params.yarn_orig_ctx = options.yarn_original_context or 0
        context = llama.llama_init_from_model(self.model, params)
        if not context:
            raise InvalidSettings(
                f"llama.cpp cannot make a cache of {cache_tokens} tokens: {take_error()}; "
                "try a smaller --cache-tokens or --context, or another cache_type"
            )
        if count := len(self._adapters):
            adapters = (llama.llama_adapter_lora_p_ctypes * count)(*self._adapters)
            scales = (ctypes.c_float * count)(*[1] * count)
            if llama.llama_set_adapters_lora(context, adapters, count, scales):
                raise InvalidModel(f"llama.cpp cannot apply the adapters: {take_error()}")
        return context

    def _run_once(self, eval_callback: Any) -> None:
        """Decode one token with the long RoPE factors, in a temporary context."""
        context = self.make_context(
            cache_tokens=self._short_rope_tokens + 1,
            sequences=1,
            batch_tokens=1,
            eval_callback=eval_callback,
        )
        batch = Batch(1)
        batch.wants_output[0] = 1
        status = batch.run(context, 1)
        llama.llama_free(context)
        if status:
            raise InvalidModel(f"llama.cpp cannot run {self._setup.file.path}: {take_error()}")

    def _load_model(self) -> Any:
        avoid_broken_amx()
        file = self._setup.file
        placement = self.placement
        params = llama.llama_model_default_params()
        params.n_gpu_layers = placement.gpu_layers
        params.split_mode = _SPLIT_MODES[self._options.split_mode]
        params.load_mode = _MMAP_MODES[self._wants_mmap()]
        # Extra buffer types repack weights into a copy, which cannot be paged in from the file.
        params.use_extra_bufts = not self._setup.layout.pages
        # The model keeps pointers into these null-terminated arrays, so `self` keeps them alive.
        self._devices = (ctypes.c_void_p * (len(self.gpus) + 1))(*(gpu.handle for gpu in self.gpus))
        params.devices = ctypes.addressof(self._devices)
        if self.on_gpu:
            layer_counts = [layers for layers in placement.layers_per_gpu if layers]
            self._tensor_split = (ctypes.c_float * llama.llama_max_devices())(*layer_counts)
            params.tensor_split = self._tensor_split
        if placement.cpu_tensors:
            main_memory = ggml("ggml_backend_cpu_buffer_type", ctypes.c_void_p)()
            self._override = _TensorOverride(placement.cpu_tensors.encode(), main_memory)
            self._overrides = (_TensorOverride * 2)(self._override)
            params.tensor_buft_overrides = ctypes.addressof(self._overrides)
        with corrected_parts(file) as parts:
            paths = (ctypes.c_char_p * len(parts))(*map(os.fsencode, parts))
            model = llama.llama_model_load_from_splits(paths, len(paths), params)
        if not model:
            fix = "lower --gpus"
            if layers := self._setup.layout.cpu_expert_layers:
                fix = f"set cpu_moe_layers above {layers}, or lower the context"
            advice = f"; if the GPU is too small, {fix}" if self.on_gpu else ""
            cause = take_error()
            if "does not support split buffers" in cause:
                advice = "; leave out split_mode=row"
            raise InvalidModel(f"llama.cpp cannot load {file.path}: {cause}{advice}")
        return model

    def _wants_mmap(self) -> bool | None:
        """Whether to map the file instead of reading it. None leaves that to llama.cpp."""
        setup = self._setup
        if self._short_rope_tokens and self.on_gpu:
            return False  # Apple's GPUs would use the mapping, where RoPE factors cannot change
        if self._options.mmap is not None or self.on_gpu or setup.layout.pages:
            return self._options.mmap
        # Weights that are read can lie on huge pages, which is faster. Repacked weights would be
        # in memory twice if the file were mapped.
        is_small = setup.file.size_bytes < setup.free_bytes / 4
        return False if is_small or repacked_bytes(setup.file) else None

    def _load_adapter(self, path: Path) -> Any:
        adapter = llama.llama_adapter_lora_init(self.model, os.fsencode(path))
        if not adapter:
            raise InvalidModel(
                f"llama.cpp cannot use {path} as a LoRA adapter of this model: {take_error()}"
            )
        return adapter
