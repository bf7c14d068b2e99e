"""Real vocabularies, from llama.cpp's own test files."""

from functools import cache

from booster_backend_llamacpp._corrected import corrected_parts
from booster_backend_llamacpp._native import llama
from booster_backend_llamacpp._vocabulary import read_vocabulary
from support.assets import llama_cpp_models
from support.core import read_model_file


@cache
def vocabulary_of(path):
    params = llama.llama_model_default_params()
    params.vocab_only = True
    with corrected_parts(read_model_file(path)) as parts:
        return read_vocabulary(llama.llama_model_load_from_file(bytes(parts[0]), params))


def vocabulary(name):
    return vocabulary_of(llama_cpp_models() / f"ggml-vocab-{name}.gguf")
