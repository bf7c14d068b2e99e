"""Switches a LongRoPE model, such as Phi-3, between its short and its long RoPE factors.

Such a model is meant to use the short factors while a sequence fits its original context, and the
long ones for the whole of a longer sequence. llama.cpp chooses once, by the size of the KV
cache, so a cache shared by many requests would give even the shortest the long factors.

A context whose cache is that large always reads the tensor of long factors. So this module puts
the wanted factors into that tensor before each forward pass, and one cache serves both lengths.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, InvalidSettings, ModelFile, TensorInfo

from ._costs import shape
from ._native import ggml, llama

_LONG, _SHORT = "rope_factors_long.weight", "rope_factors_short.weight"
_CACHE_PADDING_TOKENS = 256  # llama.cpp rounds a cache up to a multiple of this


class _Tensor(ctypes.Structure):
    """The fields of ggml.h's `struct ggml_tensor`, up to `name`."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("buffer", c_void_p),
        ("ne", ctypes.c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", ctypes.c_int),
        ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
        ("name", ctypes.c_char * 64),
    )


def short_rope_tokens(file: ModelFile, cache_tokens: int) -> int:
    """The longest sequence that takes the short factors, or 0 if there is nothing to switch.

    Nothing is switched in a model without LongRoPE, or with a KV cache so small that llama.cpp
    itself takes the short factors.
    """
    original = int(shape(file, "rope.scaling.original_context_length")) or file.trained_context
    padded_tokens = cache_tokens + -cache_tokens % _CACHE_PADDING_TOKENS
    if not original or padded_tokens <= original:
        return 0
    return original if {_LONG, _SHORT} <= file.read_tensors().keys() else 0


class RopeFactors:
    """The switch between a loaded model's two sets of RoPE factors."""

    def __init__(self, file: ModelFile, short_tokens: int, run_once: Callable[[Any], None]) -> None:
        """`run_once` decodes one token with the long factors, passing each node to a callback."""
        self.short_tokens = short_tokens
        tensors = file.read_tensors()
        self._long, self._short = _read_factors(tensors[_LONG]), _read_factors(tensors[_SHORT])
        self._tensors = _find_long_tensors(run_once)
        self._in_use = self._long

    def use(self, *, long: bool) -> None:
        """Switch the factors for all of the model's contexts. No forward pass may be running."""
        factors = self._long if long else self._short
        if factors is self._in_use:
            return
        for tensor in self._tensors:
            if _is_in_main_memory(tensor):
                # The tensor's data may be a read-only mapping of the file, so point it at our copy.
                tensor.data = factors.ctypes.data
            else:
                _copy_to_device(tensor, factors)
        self._in_use = factors


def _read_factors(tensor: TensorInfo) -> NDArray[np.float32]:
    if tensor.type != "F32":
        raise InvalidModel(
            f"{tensor.path} has RoPE factors of type {tensor.type}; convert it again"
        )
    return np.fromfile(tensor.path, np.float32, tensor.size_bytes // 4, offset=tensor.offset)


def _find_long_tensors(run_once: Callable[[Any], None]) -> list[_Tensor]:
    """Each device's tensor of long factors. llama.cpp exposes tensors only to an eval callback."""
    names: dict[int, bytes] = {}  # by address

    def visit(node: int, ask: bool, _: object) -> bool:
        for address in filter(None, _Tensor.from_address(node).src):
            name = _Tensor.from_address(address).name
            if _LONG.encode() in name:
                names[address] = name
        return False  # the node's result is not wanted

    run_once(llama.ggml_backend_sched_eval_callback(visit))
    # A longer name marks a copy on another device, which is freed with its context.
    if set(names.values()) - {_LONG.encode()}:
        raise InvalidSettings(
            "llama.cpp keeps this model's RoPE factors where they cannot be switched between "
            "short and long; put all of its layers on one device with --gpus"
        )
    return [_Tensor.from_address(address) for address in names]


def _is_in_main_memory(tensor: _Tensor) -> bool:
    return bool(ggml("ggml_backend_buffer_is_host", ctypes.c_bool, c_void_p)(tensor.buffer))


def _copy_to_device(tensor: _Tensor, values: NDArray[np.float32]) -> None:
    write = ggml("ggml_backend_tensor_set", None, c_void_p, c_void_p, c_size_t, c_size_t)
    write(ctypes.addressof(tensor), values.ctypes.data, 0, values.nbytes)
