"""Legacy files against the models that they were converted from."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from booster_backend_ctransformers._vocabulary import read_vocabulary
from booster_core import (
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    ModelSettings,
    load_backend,
)
from booster_core.testing import BackendSuite
from support.assets import llama_cpp_models, original_folder, pull
from support.core import read_model_file
from support.legacy_ggml import byte_level_pieces, convert
from support.logits import error, feed
from support.server import Server
from support.tiny_models import write_tiny_model

PROMPTS = ["The capital of France is", "Once upon a time, in a café", "1, 2, 3, 4,"]
BYTES = [bytes([byte]) for byte in range(256)]
SIZES = {"vocab_size": 320, "hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = original_folder("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    path = tmp_path_factory.mktemp("ggml") / "distilgpt2.bin"
    convert(model, byte_level_pieces(tokenizer), path)
    yield SimpleNamespace(model=model, tokenizer=tokenizer, path=path)
    path.unlink()


@pytest.fixture(scope="module")
def backend(gpt2):
    return load_backend(ModelSettings(model=gpt2.path, threads=1))


@pytest.fixture(scope="module")
def served(gpt2, tmp_path_factory):
    template = gpt2.path.with_name("chat.jinja")
    template.write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    flags = ("-m", gpt2.path, "--threads", 1, "--chat-template", template)
    with Server(*flags, home=tmp_path_factory.mktemp("home")) as server:
        yield server


def logits_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def greedy(gpt2, prompt, count=10):
    tokens = gpt2.tokenizer.encode(prompt)
    output = gpt2.model.generate(torch.tensor([tokens]), do_sample=False, max_new_tokens=count)
    return gpt2.tokenizer.decode(output[0, len(tokens) :])


def complete(served, prompt, **fields):
    body = {"prompt": prompt, "max_tokens": 10, "temperature": 0, **fields}
    return served.call("POST", "/v1/completions", body)


def tiny(family, path, pieces=BYTES, kind=1, **config):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **SIZES | config, initializer_range=0.1, bos_token_id=1, eos_token_id=2
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    pieces = [*pieces, *(b"filler%d" % n for n in range(config.vocab_size - len(pieces)))]
    convert(model, pieces, path, [0.0] * len(pieces) if family == "llama" else None, kind)
    return model


def test_logits_are_those_of_transformers(gpt2, backend):
    tokens = gpt2.tokenizer.encode(" ".join(PROMPTS * 2))
    feed(backend, 0, 0, tokens[:3], logits=0)
    rows = [
        feed(backend, 0, 3, tokens[3:-2], logits=3),
        feed(backend, 0, len(tokens) - 2, tokens[-2:]),
    ]
    both = np.array([np.concatenate(rows), logits_of(gpt2.model, tokens)[-5:]])
    # GPT-2's rows lie far from zero, where F16 shifts each as a whole.
    assert error(*(both - both.mean(axis=2, keepdims=True))) < 0.01


class TestContract(BackendSuite):
    name = "ctransformers"

    @pytest.fixture
    def model(self, tmp_path_factory):
        if not (path := tmp_path_factory.getbasetemp() / "legacy-gpt2.bin").exists():
            tiny("gpt2", path, [*BYTES, b"<|endoftext|>"])
        return path


@pytest.mark.parametrize(
    "text",
    [
        "Tokenization isn't longest-match: unbelievably overparameterized 1234567",
        "日本語 🙂🙂 naïve\0 façade",
        "  spaces   \n\n\n\ttabs \r\n end ",
        "one<|endoftext|> two",
        "",
    ],
)
def test_ids_are_those_of_transformers(gpt2, backend, text):
    tokens = backend.vocabulary.encode(text)
    assert tokens == gpt2.tokenizer.encode(text)
    assert b"".join(backend.vocabulary.pieces[token] for token in tokens) == text.encode()


def test_llama_ids_are_those_of_llama_cpp():
    vocabulary = llama_cpp_models() / "ggml-vocab-llama-spm.gguf"
    keys = read_model_file(vocabulary).read_tokenizer()
    pieces = [piece.replace("▁".encode(), b" ") for piece in keys["tokenizer.ggml.tokens"]]
    keys["tokenizer.ggml.tokens"] = [b"", b"", b"", *BYTES, *pieces[259:]]
    encode = read_vocabulary(
        SimpleNamespace(architecture="llama", read_tokenizer=lambda: keys)
    ).encode
    texts = (
        vocabulary.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    )
    truths = vocabulary.with_suffix(".gguf.out").read_text().splitlines()
    assert list(map(encode, texts[:-1])) == [list(map(int, ids.split())) for ids in truths]


def test_text_that_a_lossy_vocabulary_lacks_is_refused(tmp_path):
    tiny("gpt_neox", tmp_path / "m.bin", [*BYTES[:128], "é".encode()], intermediate_size=256)
    encode = read_vocabulary(read_model_file(tmp_path / "m.bin")).encode
    assert encode("aé") == [97, 128]
    with pytest.raises(InvalidRequest, match="cannot spell '語'"):
        encode("語")


@pytest.mark.parametrize(
    ("architecture", "family", "config"),
    [
        ("gpt2", "gpt2", {"kind": 8}),
        ("starcoder", "gpt2", {"pieces": [*BYTES, b"<fim_prefix>"]}),
        ("gptj", "gptj", {"rotary_dim": 16}),
        ("gptneox", "gpt_neox", {"intermediate_size": 256}),
        ("mpt", "mpt", {}),
        ("llama", "llama", {"intermediate_size": 256}),
    ],
)
def test_each_architecture_is_recognized_and_right(tmp_path, architecture, family, config):
    path, tokens = tmp_path / "m.bin", list(range(40, 80))
    model = tiny(family, path, **config)
    assert read_model_file(path).architecture == architecture
    options = {"variant": "basic"}
    backend = load_backend(ModelSettings(model=path, threads=1, backend_options=options))
    assert backend.vocabulary.pieces[200] == BYTES[200]
    assert error(feed(backend, 0, 0, tokens, logits=4), logits_of(model, tokens)[-4:]) < 0.04


def test_a_path_that_misleads_the_library_is_refused(tmp_path):
    tiny("llama", tmp_path / "not-70b.bin", intermediate_size=256)
    with pytest.raises(InvalidModel, match="rename the file"):
        load_backend(ModelSettings(model=tmp_path / "not-70b.bin", backend="ctransformers"))


@pytest.mark.parametrize(
    ("name", "sizes", "problem"),
    [
        ("m.bin", {"vocab_size": 32016}, "is a Code Llama"),
        ("m.bin", {"num_hidden_layers": 48, "num_key_value_heads": 1}, "is a Code Llama"),
        ("m-70b.bin", {"num_hidden_layers": 48, "num_key_value_heads": 1}, "is a Code Llama"),
        ("codellama-7b-python.ggmlv3.q4_0.bin", {}, "'codellama' in its name"),
        ("vicuna-13b-v1.5-16k.ggmlv3.q4_K_M.bin", {}, "'16k' in its name"),
        ("m.bin", {"num_key_value_heads": 2}, "cannot share 2 keys"),
    ],
)
def test_a_llama_that_would_be_computed_wrongly_is_refused(tmp_path, name, sizes, problem):
    tiny("llama", tmp_path / name, intermediate_size=256, num_attention_heads=8, **sizes)
    with pytest.raises(InvalidModel, match=f"{problem}.*as GGUF"):
        load_backend(ModelSettings(model=tmp_path / name))


@pytest.mark.long
def test_a_stored_code_llama_is_told_by_its_name_in_the_store(tmp_path):
    tiny("llama", tmp_path / "m.bin", intermediate_size=256)
    pull(tmp_path / "home", tmp_path / "m.bin", "codellama-7b-python")
    pull(tmp_path / "home", write_tiny_model(tmp_path / "other.gguf"), "other")
    with Server("-m", "other", "--threads", 1, home=tmp_path / "home") as server:
        answer = complete(server, "a", model="codellama-7b-python")[1]
    assert "'codellama' in its name" in answer["error"]["message"]


def test_a_folders_name_does_not_make_a_code_llama(tmp_path):
    path = tmp_path / "code-llama" / "llama-2-7b.ggmlv3.q4_K_M.bin"
    path.parent.mkdir()
    tiny("llama", path, intermediate_size=256)
    assert load_backend(ModelSettings(model=path, threads=1)).limits.context == 2048


@pytest.mark.parametrize(
    ("settings", "message"), [({"gpus": [100]}, "gpus"), ({"context": 2048}, "more than the 1024")]
)
def test_settings_that_cannot_be_honoured_are_refused(gpt2, settings, message):
    with pytest.raises(InvalidSettings, match=message):
        load_backend(ModelSettings(model=gpt2.path, backend="ctransformers", **settings))


def test_gguf_is_declined():
    path = llama_cpp_models() / "ggml-vocab-gpt-2.gguf"
    with pytest.raises(InvalidModel, match="reads only GGML, not GGUF"):
        load_backend(ModelSettings(model=path, backend="ctransformers"))


def test_concurrent_requests_get_the_greedy_text_of_transformers(gpt2, served):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda prompt: complete(served, prompt)[1], PROMPTS))
    texts = [answer["choices"][0]["text"] for answer in answers]
    assert texts == [greedy(gpt2, prompt) for prompt in PROMPTS]


def test_a_repeated_prompt_is_reused(served):
    first, second = (complete(served, "To be, or not to be")[1] for _ in range(2))
    assert second["choices"] == first["choices"]
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] == 6


def test_a_chat_obeys_a_schema(served):
    schema = {"properties": {"city": {"enum": ["Paris", "東京"]}}, "required": ["city"]}
    schema |= {"type": "object", "additionalProperties": False}
    body = {
        "messages": [{"role": "user", "content": PROMPTS[0]}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
    }
    answer = served.call("POST", "/v1/chat/completions", body)[1]
    assert json.loads(answer["choices"][0]["message"]["content"])["city"] in ("Paris", "東京")


def test_a_listing_gives_the_files_format(served):
    assert served.call("GET", "/api/tags")[1]["models"][0]["details"]["format"] == "ggml"


def test_a_prompt_past_the_context_is_refused(served):
    status, answer = complete(served, " a" * 1100)
    assert (status, "1024" in answer["error"]["message"]) == (400, True)
