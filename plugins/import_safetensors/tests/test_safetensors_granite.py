"""Two real Granite models, a dense one and one with experts, from their own repositories."""

import subprocess
import sys

import httpx
import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer

from support.assets import GRANITE, GRANITE_MOE, llama_cpp_source, original_folder

CHAT = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
REPOSITORIES = {"granite": GRANITE, "granite_moe": GRANITE_MOE}


@pytest.fixture(params=["granite", pytest.param("granite_moe", marks=pytest.mark.long)])
def model(request):
    """The name of a fixture that stores the model at Q8_0."""
    return request.param


@pytest.fixture
def folder(model):
    return original_folder(REPOSITORIES[model])


@pytest.fixture
def stored(model, request):
    return request.getfixturevalue(model)


def chat_prompt(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)


def test_the_server_answers_with_it(stored, specialists):
    body = {"model": stored.name, "messages": CHAT, "temperature": 0, "max_tokens": 12}
    response = httpx.post(f"{specialists.url}/v1/chat/completions", json=body, timeout=120)
    assert response.status_code == 200, response.text
    assert "Paris" in response.json()["choices"][0]["message"]["content"]
    # Other tests share this server, and should not have to carry the model's memory.
    unload = {"model": stored.name, "keep_alive": 0}
    httpx.post(f"{specialists.url}/api/generate", json=unload, timeout=120).raise_for_status()


def test_token_ids_match_the_original(stored, folder, open_gguf, awkward_texts):
    original = Tokenizer.from_file(str(folder / "tokenizer.json"))
    added = "".join(token.content for token in original.get_added_tokens_decoder().values())
    converted, texts = open_gguf(stored.path), [chat_prompt(folder), added, *awkward_texts]
    assert [converted.encode(text) for text in texts] == [original.encode(t).ids for t in texts]


@pytest.mark.long
@pytest.mark.parametrize(("quant", "tolerance"), [("F16", 0.004), ("Q8_0", 0.25)])
def test_logits_match_the_original(quant, tolerance, folder, convert):
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    converted = convert(folder, quant)
    assert converted.error(original, converted.encode(chat_prompt(folder))) < tolerance


@pytest.mark.long
def test_the_file_matches_that_of_llama_cpps_converter(stored, folder, open_gguf, tmp_path):
    target = tmp_path / "reference.gguf"
    converter = llama_cpp_source() / "convert_hf_to_gguf.py"
    options = ["--outtype", "q8_0", "--outfile", target]
    subprocess.run([sys.executable, converter, folder, *options], check=True)
    ours, theirs = open_gguf(stored.path), open_gguf(target)
    our_tensors, their_tensors = ours.tensors, theirs.tensors
    our_keys, their_keys = ours.metadata, theirs.metadata
    target.unlink()  # pytest keeps its folders

    assert our_tensors.keys() == their_tensors.keys()
    for name, tensor in our_tensors.items():
        assert np.array_equal(tensor.data, their_tensors[name].data), name

    architecture = their_keys["general.architecture"]
    kv_heads = f"{architecture}.attention.head_count_kv"
    their_keys[kv_heads] = np.unique(their_keys[kv_heads]).item()  # it may be given by layer
    # That converter also writes settings which a model without experts or Mamba layers never uses.
    unused = ("granite.ssm.", "granite.expert_", "granite.rope.scaling.finetuned")
    compared = [
        key
        for key in their_keys
        if key.startswith(f"{architecture}.") and not key.startswith(unused)
    ]
    compared += ["general.architecture", "tokenizer.chat_template"]
    compared += [f"tokenizer.ggml.{key}" for key in ("tokens", "merges", "eos_token_id")]
    assert [key for key in compared if our_keys.get(key) != their_keys[key]] == []
