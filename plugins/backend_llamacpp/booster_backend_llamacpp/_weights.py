"""A model's weights in llama.cpp, placed as the settings ask, and contexts over them."""

import ctypes
import logging
import os
from pathlib import Path
from typing import Any

from booster_core import BackendSetup, InvalidModel, InvalidSettings

from ._amx import avoid_broken_amx
from ._batch import Batch
from ._corrected import corrected_parts
from ._costs import CACHE_TYPES, repacked_bytes
from ._long_rope import RopeFactors, short_rope_tokens
from ._native import Gpu, attach_threads, ggml, gpus, llama, take_error
from ._options import Options
from ._placement import Placement, place

logger = logging.getLogger(__name__)

_ROPE_SCALINGS = {None: -1, "none": 0, "linear": 1, "yarn": 2}
_SPLIT_MODES = {"layer": 1, "row": 2}
_LOAD_MODES = {None: -1, False: 0, True: 1}
FLASH_ATTENTION = {None: -1, False: 0, True: 1}


class _TensorOverride(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class Weights:
    def __init__(self, setup: BackendSetup) -> None:
        self._setup = setup
        self._options: Options = setup.options
        self.limits = setup.plan_cache()  # first, so that a model too large is not read
        owners, found = setup.layout.owners, gpus()
        self.placement = placement = place(owners, setup.settings.gpus, self._options, len(found))
        if placement.note:
            logger.warning("%s", placement.note)
        cache_tokens = max(self.limits.cache_tokens, self.limits.sequences)
        self._short_rope_tokens = short_rope_tokens(setup.file, cache_tokens)
        self.model = self._load_model(placement, found)
        self._adapters = [self._load_adapter(path) for path in setup.settings.adapters]
        self.gpus = _used(placement, found)
        self.gpu_share = placement.gpu_layers / len(owners)
        self.device = f"CPU, {setup.threads} thread{'s' * (setup.threads > 1)}"
        if self.gpus:
            names = " + ".join(gpu.name for gpu in self.gpus)
            self.device = f"{names} ({placement.gpu_layers} of {len(owners)} layers)"
        self.rope_factors: RopeFactors | None = None
        if self._short_rope_tokens:
            self.rope_factors = RopeFactors(setup.file, self._short_rope_tokens, self._run_once)

    def make_context(
        self,
        *,
        tokens: int,
        sequences: int,
        batch_tokens: int,
        pass_tokens: int,
        flash_attention: bool | None,
        pooling: int | None = None,
        node_callback: Any = None,
    ) -> Any:
        """llama.cpp takes up to `batch_tokens` in a call, and computes `pass_tokens` at once."""
        options = self._options
        params = llama.llama_context_default_params()
        params.n_seq_max = sequences
        params.n_ctx = max(tokens, sequences)
        # llama.cpp aborts when a batch cannot hold one output for each sequence.
        params.n_batch = max(batch_tokens, sequences)
        params.n_ubatch = max(pass_tokens, sequences)
        if pooling:
            params.embeddings, params.pooling_type = True, pooling
        if node_callback:
            params.cb_eval = node_callback
        params.n_threads = params.n_threads_batch = self._setup.threads
        params.kv_unified = True  # one pool, in which sequences can share a prefix
        params.swa_full = True  # so that sliding-window models can go back to a shared prefix
        params.op_offload = params.offload_kqv = bool(self.gpus)
        params.no_perf = True
        params.flash_attn_type = FLASH_ATTENTION[flash_attention]
        params.type_k = CACHE_TYPES[options.cache_type][0]
        params.type_v = CACHE_TYPES[options.value_type][0]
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
        return context

    def _run_once(self, node_callback: Any) -> None:
        """Compute one token with the long RoPE factors, in a context that is then dropped."""
        context = self.make_context(
            tokens=self._short_rope_tokens + 1,
            sequences=1,
            batch_tokens=1,
            pass_tokens=1,
            flash_attention=self._options.flash_attention,
            node_callback=node_callback,
        )
        batch = Batch(1)
        batch.wanted[0] = 1
        status = batch.run(context, 1)
        llama.llama_free(context)
        if status:
            raise InvalidModel(f"llama.cpp cannot run {self._setup.file.path}: {take_error()}")

    def _load_model(self, placement: Placement, found: list[Gpu]) -> Any:
        avoid_broken_amx()
        file = self._setup.file
        params = llama.llama_model_default_params()
        params.n_gpu_layers = placement.gpu_layers
        params.split_mode = _SPLIT_MODES[self._options.split_mode]
        # Weights that are read into memory can lie on huge pages, which makes a CPU faster.
        roomy = not placement.gpu_layers and file.size_bytes < self._setup.free_bytes / 4
        # Repacking copies them out of a mapping, and a copy cannot be paged in from the file.
        layout = self._setup.layout
        params.use_extra_bufts = not layout.pages
        reads = not layout.pages and (roomy or (not placement.gpu_layers and repacked_bytes(file)))
        mmap = False if reads and self._options.mmap is None else self._options.mmap
        if self._short_rope_tokens and placement.gpu_layers:
            mmap = False  # Apple's GPUs would use the mapping, in which the factors cannot change
        params.load_mode = _LOAD_MODES[mmap]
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
        with corrected_parts(file) as parts:
            paths = (ctypes.c_char_p * len(parts))(*map(os.fsencode, parts))
            model = llama.llama_model_load_from_splits(paths, len(paths), params)
        if not model:
            advice = "; if the GPU is too small, lower --gpus" if handles else ""
            raise InvalidModel(f"llama.cpp cannot load {file.path}: {take_error()}{advice}")
        return model

    def _load_adapter(self, path: Path) -> Any:
        if not (adapter := llama.llama_adapter_lora_init(self.model, os.fsencode(path))):
            raise InvalidModel(
                f"llama.cpp cannot use {path} as a LoRA adapter of this model: {take_error()}"
            )
        return adapter


def _used(placement: Placement, found: list[Gpu]) -> list[Gpu]:
    return [gpu for gpu, share in zip(found, placement.shares, strict=False) if share]
