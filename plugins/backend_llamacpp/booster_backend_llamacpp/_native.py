"""The native library: loading it, its log, and the parts of ggml that the binding leaves out."""

import ctypes
import logging
from collections import deque
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from booster_core import InvalidSettings

try:
    import llama_cpp.llama_cpp as _binding
    from llama_cpp._ctypes_extensions import load_shared_library
except (ImportError, OSError, RuntimeError) as error:
    raise InvalidSettings(
        f"llama.cpp cannot be loaded ({error}); to mend it, run: booster install llamacpp"
    ) from None

# The binding's annotations do not describe what ctypes takes and returns.
llama: Any = _binding

logger = logging.getLogger(__name__)

_LOG_WARNING, _LOG_ERROR = 3, 4
_GPU_DEVICE_TYPES = (1, 2)  # dedicated, integrated
_errors: deque[str] = deque(maxlen=8)


def _log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _LOG_ERROR:
        _errors.append(line)
    if line.strip("."):
        logger.log(
            logging.INFO if level in (_LOG_WARNING, _LOG_ERROR) else logging.DEBUG,
            "llama.cpp: %s",
            line,
        )


log_callback = llama.llama_log_callback(_log)  # native code holds no reference to it
llama.llama_log_set(log_callback, None)
llama.llama_backend_init()


def take_error() -> str:
    """Why the last call failed. The first line logged is the cause; the rest follow from it."""
    cause = _errors[0].split(": ", 1)[-1] if _errors else "no reason given; try --debug"
    _errors.clear()
    return cause


@cache
def ggml(name: str, result: Any, *arguments: Any) -> Any:
    """A ggml function. On Windows each library exports only its own, so all are searched."""
    for library in ("ggml", "ggml-base"):
        loaded = load_shared_library(library, Path(llama._base_path))
        if hasattr(loaded, name):
            return ctypes.CFUNCTYPE(result, *arguments)((name, loaded))
    raise InvalidSettings(f"this build of llama.cpp lacks {name}; install llama-cpp-python==0.3.38")


def build() -> str:
    """Tells one build of llama.cpp from another."""
    library = Path(llama._lib._name).stat()
    features = llama.llama_print_system_info().decode(errors="replace")
    return f"{version('llama-cpp-python')} {library.st_size} {library.st_mtime_ns} {features}"


def attach_threads(context: Any, count: int) -> None:
    """Without a pool of its own, a context makes and destroys one in each forward pass."""
    pointer = ctypes.c_void_p
    attach = ctypes.CFUNCTYPE(None, pointer, pointer, pointer)(
        ("llama_attach_threadpool", llama._lib)
    )
    attach(context, _thread_pool(count), _thread_pool(count))


@cache
def _thread_pool(count: int) -> int:
    """One for the process, so that no context's idle threads spin against another's."""
    pointer = ctypes.c_void_p
    params = ctypes.create_string_buffer(4096)  # room for a ggml_threadpool_params, and to spare
    ggml("ggml_threadpool_params_init", None, pointer, ctypes.c_int)(params, count)
    return int(cpu_function("ggml_threadpool_new")(params))


def cpu_function(name: str) -> Any:
    """One of the CPU backend's that takes a pointer and returns one."""
    pointer = ctypes.c_void_p
    cpu = ggml("ggml_backend_reg_by_name", pointer, ctypes.c_char_p)(b"CPU")
    find = ggml("ggml_backend_reg_get_proc_address", pointer, pointer, ctypes.c_char_p)
    return ctypes.CFUNCTYPE(pointer, pointer)(find(cpu, name.encode()))


@dataclass(frozen=True)
class Gpu:
    handle: int
    name: str
    free_bytes: int
    memory_bytes: int = 0
    shares_memory: bool = False


def gpus() -> list[Gpu]:
    """The GPUs that this build can use. As in llama.cpp, integrated ones count only when alone."""
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    found: dict[int, list[Gpu]] = {kind: [] for kind in _GPU_DEVICE_TYPES}
    for index in range(ggml("ggml_backend_dev_count", size)()):
        device = ggml("ggml_backend_dev_get", pointer, size)(index)
        if (kind := ggml("ggml_backend_dev_type", ctypes.c_int, pointer)(device)) in found:
            free, total = size(), size()
            memory = ggml("ggml_backend_dev_memory", None, pointer, pointer, pointer)
            memory(device, ctypes.byref(free), ctypes.byref(total))
            name = ggml("ggml_backend_dev_description", ctypes.c_char_p, pointer)(device)
            text = name.decode(errors="replace")
            shares = kind == _GPU_DEVICE_TYPES[1] or text.startswith("Apple")
            found[kind].append(Gpu(device, text, free.value, total.value, shares))
    return next((group for group in found.values() if group), [])
