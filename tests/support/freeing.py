"""Frees the models that tests load into their own process, which would add up to gigabytes."""

import ctypes
import gc
import sys
from contextlib import contextmanager

import pytest
from llama_cpp import mtmd_cpp as mtmd

from booster_backend_llamacpp._native import llama


@contextmanager
def freeing_models(test_module):
    """llama.cpp's backend frees nothing, as a worker's model lives as long as its process."""
    alive = {}

    def track(library, make_name, free_name):
        make, free = getattr(library, make_name), getattr(library, free_name)

        def tracked(*arguments):
            if handle := make(*arguments):
                alive[handle] = free
            return handle

        patch.setattr(library, make_name, tracked)
        patch.setattr(library, free_name, lambda handle: alive.pop(handle, free)(handle))

    with pytest.MonkeyPatch.context() as patch:
        track(llama, "llama_model_load_from_file", "llama_model_free")
        track(llama, "llama_model_load_from_splits", "llama_model_free")
        track(llama, "llama_init_from_model", "llama_free")
        track(mtmd, "mtmd_init_from_file", "mtmd_free")
        yield
    if not alive:
        return
    # What was cached may point into the models, so it must go with them.
    helpers = [module for name, module in sys.modules.items() if name.startswith("support.")]
    for module in (test_module, *helpers):
        for value in vars(module).values():
            if hasattr(value, "cache_clear") and value.__module__ == module.__name__:
                value.cache_clear()
    while alive:
        handle, free = alive.popitem()  # the newest first, as a context needs its model
        free(handle)
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or glibc keeps the freed memory for this process
