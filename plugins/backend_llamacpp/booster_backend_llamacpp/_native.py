"""Loads llama.cpp, captures its log, and binds the parts of ggml that llama-cpp-python omits."""

import ctypes
import logging
from collections import deque
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from booster_core import Gpu, InvalidSettings

from ._cuda_libraries import provide_cuda_libraries

try:
    provide_cuda_libraries()
    import llama_cpp.llama_cpp as _binding
    from llama_cpp._ctypes_extensions import load_shared_library
except (ImportError, OSError, RuntimeError) as error:
    raise InvalidSettings(
        f"llama.cpp cannot be loaded ({error}); to fix it, run: booster install llamacpp"
    ) from None

# The binding's annotations do not describe what ctypes takes and returns.
llama: Any = _binding

logger = logging.getLogger(__name__)

_LOG_WARNING, _LOG_ERROR = 3, 4  # ggml_log_level
_DEDICATED_GPU, _INTEGRATED_GPU = 1, 2  # ggml_backend_dev_type
_errors: deque[str] = deque(maxlen=8)


def _log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _LOG_ERROR:
        _errors.append(line)
    if line.strip("."):  # llama.cpp logs its progress as dots
        python_level = logging.INFO if level in (_LOG_WARNING, _LOG_ERROR) else logging.DEBUG
        logger.log(python_level, "llama.cpp: %s", line)


log_callback = llama.llama_log_callback(_log)  # a global, as native code does not keep it alive
llama.llama_log_set(log_callback, None)
llama.llama_backend_init()


def take_error() -> str:
    """Return the first error logged since the last call, as later ones follow from it."""
    cause = _errors[0].split(": ", 1)[-1] if _errors else "no reason given; try --debug"
    _errors.clear()
    return cause


@cache
def ggml(name: str, result_type: Any, *argument_types: Any) -> Any:
    """Bind a ggml function. On Windows a library exports only its own, so both are searched."""
    for library in ("ggml", "ggml-base"):
        loaded = load_shared_library(library, Path(llama._base_path))
        if hasattr(loaded, name):
            return ctypes.CFUNCTYPE(result_type, *argument_types)((name, loaded))
    raise InvalidSettings(f"this build of llama.cpp lacks {name}; install llama-cpp-python==0.3.38")


def cpu_function(name: str) -> Any:
    """Bind a function of ggml's CPU backend that takes a pointer and returns a pointer."""
    cpu = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)(b"CPU")
    find = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    return ctypes.CFUNCTYPE(c_void_p, c_void_p)(find(cpu, name.encode()))


def build_id() -> str:
    """A string that tells one build of llama.cpp from another."""
    library = Path(llama._lib._name).stat()
    features = llama.llama_print_system_info().decode(errors="replace")
    return f"{version('llama-cpp-python')} {library.st_size} {library.st_mtime_ns} {features}"


_attach_thread_pool = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(
    ("llama_attach_threadpool", llama._lib)
)


def use_threads(context: Any, threads: int) -> None:
    """Run the context's next forward passes on a lasting pool of this many threads.

    Without one, a context makes and destroys a pool in each pass. A larger pool would not do, as
    in a build without OpenMP its unused threads spin too.
    """
    if llama.llama_n_threads(context) != threads:
        llama.llama_set_n_threads(context, threads, threads)
    _attach_thread_pool(context, _thread_pool(threads), _thread_pool(threads))


@cache
def _thread_pool(threads: int) -> int:
    """All contexts share one pool, so that one's idle threads do not spin while another works."""
    params = ctypes.create_string_buffer(4096)  # larger than a ggml_threadpool_params
    ggml("ggml_threadpool_params_init", None, c_void_p, c_int)(params, threads)
    return int(cpu_function("ggml_threadpool_new")(params))


class GpuDevice(NamedTuple):
    """A GPU's `ggml_backend_dev_t`, and its description for the core."""

    handle: int
    gpu: Gpu


def list_gpus() -> list[GpuDevice]:
    """The GPUs that this build can use. As in llama.cpp, a dedicated one hides integrated ones."""
    found: dict[int, list[GpuDevice]] = {_DEDICATED_GPU: [], _INTEGRATED_GPU: []}
    for index in range(ggml("ggml_backend_dev_count", c_size_t)()):
        device = ggml("ggml_backend_dev_get", c_void_p, c_size_t)(index)
        kind = ggml("ggml_backend_dev_type", c_int, c_void_p)(device)
        if kind in found:
            free, total = c_size_t(), c_size_t()
            get_memory = ggml("ggml_backend_dev_memory", None, c_void_p, c_void_p, c_void_p)
            get_memory(device, ctypes.byref(free), ctypes.byref(total))
            description = ggml("ggml_backend_dev_description", c_char_p, c_void_p)(device)
            name = description.decode(errors="replace")
            shares_memory = kind == _INTEGRATED_GPU or name.startswith("Apple") or not total.value
            gpu = Gpu(
                vendor="other",
                name=name,
                memory_bytes=total.value or None,
                free_bytes=free.value,
                shares_memory=shares_memory,
            )
            found[kind].append(GpuDevice(device, gpu))
    return found[_DEDICATED_GPU] or found[_INTEGRATED_GPU]
