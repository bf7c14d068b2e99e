"""A script that multiplies two matrices with the AMX code of the ggml library that it is given.

It imports only the standard library, so that it takes little time.
"""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

_F32, _Q8_0, _CPU_DEVICE = 0, 8, 0
_SIDE = c_int64(32)
_NOT_DUMPABLE = 4, 0  # for prctl


class _Params(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


def multiply(library: str) -> None:
    ggml = ctypes.CDLL(library)

    def call(name: str, *arguments: Any) -> c_void_p:
        function = ggml[f"ggml_{name}"]
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    backend = call("backend_init_by_type", c_int(_CPU_DEVICE), None)
    registry = call("backend_reg_by_name", c_char_p(b"CPU"))
    lister = call("backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts")
    amx = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(lister.value or 0)(None)[0]

    stored, working = (call("init", _Params(1 << 20, None, True)) for _ in range(2))
    weights = call("new_tensor_2d", stored, _Q8_0, _SIDE, _SIDE)
    call("backend_alloc_ctx_tensors_from_buft", stored, c_void_p(amx))
    product = call("mul_mat", working, weights, call("new_tensor_2d", working, _F32, _SIDE, _SIDE))
    call("backend_buffer_clear", call("backend_alloc_ctx_tensors", working, backend), 0)
    graph = call("new_graph", working)
    call("build_forward_expand", graph, product)
    call("backend_graph_compute", backend, graph)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(*_NOT_DUMPABLE)  # a crash is an answer, and needs no core file
    multiply(sys.argv[1])
