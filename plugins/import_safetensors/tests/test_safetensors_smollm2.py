"""A real model, from its own repository."""

import subprocess
import sys

import pytest
import torch
import transformers
from tokenizers import Tokenizer

from support.assets import SMOLLM2, original_folder

CHAT = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(original_folder(SMOLLM2))


@pytest.fixture(scope="module")
def original():
    return transformers.AutoModelForCausalLM.from_pretrained(
        original_folder(SMOLLM2), dtype=torch.float32
    )


@pytest.fixture(scope="module")
def prompt(tokenizer):
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)


def test_token_ids_match_the_original(convert, prompt, awkward_texts):
    # Not AutoTokenizer: transformers 5 swaps in GPT-2's pre-tokenizer, which keeps digits together.
    original = Tokenizer.from_file(str(original_folder(SMOLLM2) / "tokenizer.json"))
    converted, texts = convert(original_folder(SMOLLM2)), [prompt, *awkward_texts]
    assert [converted.encode(text) for text in texts] == [original.encode(t).ids for t in texts]


@pytest.mark.parametrize(("quant", "tolerance"), [("F16", 0.004), ("Q8_0", 0.12), ("Q4_0", 0.6)])
def test_logits_match_the_original(quant, tolerance, convert, original, tokenizer, prompt):
    assert (
        convert(original_folder(SMOLLM2), quant).error(original, tokenizer.encode(prompt))
        < tolerance
    )


@pytest.fixture(scope="module")
def fresh_process(tmp_path_factory):
    """What a conversion imported, and its peak of allocated memory, in a process of its own."""
    script = """
import pathlib, sys, tracemalloc
from booster_core import Conversion
from booster_import_safetensors import register_importers

factories = {}
register_importers(factories.__setitem__)
importer = factories["safetensors"]()
source, target = map(pathlib.Path, sys.argv[1:])

def start_measuring(progress):
    if progress.total and not tracemalloc.is_tracing():
        tracemalloc.start()

importer.convert(Conversion(source=source, target=target, quant="F16", progress=start_measuring))
target.unlink()
print(tracemalloc.get_traced_memory()[1], *sys.modules)
"""
    target = tmp_path_factory.mktemp("fresh") / "model.gguf"
    command = [sys.executable, "-c", script, original_folder(SMOLLM2), target]
    peak_bytes, *modules = subprocess.check_output(command, text=True).split()
    return int(peak_bytes), set(modules)


def test_converting_imports_no_torch(fresh_process):
    _, modules = fresh_process
    assert not modules & {"torch", "transformers", "tokenizers", "safetensors"}


def test_weights_take_far_less_memory_than_the_largest_tensor(fresh_process):
    peak_bytes, _ = fresh_process
    embedding_bytes = 49152 * 576 * 2
    assert 0 < peak_bytes < embedding_bytes / 5
