"""A script that runs one matmul with the AMX kernels of the ggml library that it is given.

It imports only the standard library, so that it starts quickly.
"""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

_F32, _Q8_0 = 0, 8  # ggml_type
_CPU_DEVICE = 0
_SIDE = c_int64(32)
_PR_SET_DUMPABLE = 4


class _InitParams(ctypes.Structure):
    """ggml.h's `struct ggml_init_params`."""

    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


def run_matmul(library: str) -> None:
    ggml = ctypes.CDLL(library)

    def call(name: str, *arguments: Any) -> c_void_p:
        function = ggml[f"ggml_{name}"]
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    backend = call("backend_init_by_type", c_int(_CPU_DEVICE), None)
    registry = call("backend_reg_by_name", c_char_p(b"CPU"))
    lister = call("backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts")
    amx = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(lister.value or 0)(None)[0]

    weight_context = call("init", _InitParams(1 << 20, None, True))
    weights = call("new_tensor_2d", weight_context, _Q8_0, _SIDE, _SIDE)
    call("backend_alloc_ctx_tensors_from_buft", weight_context, c_void_p(amx))
    context = call("init", _InitParams(1 << 20, None, True))
    result = call("mul_mat", context, weights, call("new_tensor_2d", context, _F32, _SIDE, _SIDE))
    call("backend_buffer_clear", call("backend_alloc_ctx_tensors", context, backend), 0)
    graph = call("new_graph", context)
    call("build_forward_expand", graph, result)
    call("backend_graph_compute", backend, graph)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)  # an expected crash needs no core dump
    run_matmul(sys.argv[1])
