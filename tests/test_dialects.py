"""Files with the metadata of Ollama's converter compute what their llama.cpp twins do."""

import base64
import math

import numpy as np
import pytest

from booster_backend_opencl._tokenizer import read_vocabulary as read_opencl_vocabulary
from booster_cache_prefixes.opening import identify
from booster_core import InvalidModel
from support.assets import llama_cpp_models
from support.core import read_model_file
from support.gguf_edits import copy_gguf
from support.logits import error, llamacpp, opencl, read_through
from support.random_transformers import TOKEN_TYPES, write_transformer
from support.tiny_models import TOKENS
from support.vocabularies import vocabulary_of as llama_cpp_vocabulary

BOTH = pytest.mark.parametrize("load", [llamacpp, opencl])
SMALL = {"width": 64, "hidden": 64, "heads": 2, "kv_heads": 1, "head": 32}
YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 8.0,
    "rope.scaling.original_context_length": 64,
}
OLLAMA_GEMMA3 = {
    "gemma3.rope.freq_base": None,
    "gemma3.rope.freq_base_swa": None,
    "tokenizer.ggml.add_space_prefix": None,
    "tokenizer.ggml.add_padding_token": False,
}


def assert_same_logits(load, path, twin):
    backend, truth = load(path), load(twin)
    assert error(read_through(backend, (90, 1)), read_through(truth, (90, 1))) < 1e-4
    return backend, truth


def write_gemma3(folder, layers, keys):
    keys = {"attention.sliding_window": 16, "attention.layer_norm_rms_epsilon": 1e-6} | keys
    raw = write_transformer(folder / "raw.gguf", "gemma3", layers=layers, keys=keys, **SMALL)
    return copy_gguf(raw, folder / "twin.gguf", {"tokenizer.ggml.add_space_prefix": False})


@pytest.fixture(scope="module")
def gemma3_1b(tmp_path_factory):
    """Ollama's file and its twin, with the 1B's count of layers."""
    folder = tmp_path_factory.mktemp("gemma3")
    twin = write_gemma3(folder, 26, {"rope.freq_base": 5e5, "rope.freq_base_swa": 300.0})
    own = {
        "gemma3.rope.global.freq_base": 5e5,
        "gemma3.rope.local.freq_base": 300.0,
        "gemma3.final_logit_softcapping": 30.0,
    }
    return copy_gguf(twin, folder / "ollama.gguf", OLLAMA_GEMMA3 | own), twin


@BOTH
def test_gemma3_has_its_rope_bases_no_soft_cap_and_no_leading_space(load, gemma3_1b):
    backend, truth = assert_same_logits(load, *gemma3_1b)
    assert backend.vocabulary.encode("Hi") == truth.vocabulary.encode("Hi")


@BOTH
def test_a_larger_gemma3_has_its_epsilon_scaling_and_vocabulary(load, tmp_path):
    scaling = {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}
    twin = write_gemma3(tmp_path, 6, {"context_length": 131072, "rope.freq_base": 1e6} | scaling)
    own = dict.fromkeys(f"gemma3.{key}" for key in (*scaling, "attention.layer_norm_rms_epsilon"))
    own |= {
        "tokenizer.ggml.tokens": [*TOKENS, "<image_soft_token>"],
        "tokenizer.ggml.scores": [0.0] * (len(TOKENS) + 1),
        "tokenizer.ggml.token_type": [*TOKEN_TYPES, 4],
    }
    path = copy_gguf(twin, tmp_path / "ollama.gguf", OLLAMA_GEMMA3 | own)
    backend, truth = assert_same_logits(load, path, twin)
    assert backend.vocabulary.pieces == truth.vocabulary.pieces


@BOTH
def test_a_gemma3_that_holds_its_vision_encoder_is_refused(load, gemma3_1b, tmp_path):
    encoder = {"v.blk.0.attn_q.weight": np.ones(32, np.float32)}
    path = copy_gguf(gemma3_1b[0], tmp_path / "seeing.gguf", tensors=encoder)
    with pytest.raises(InvalidModel, match=r"^the file is in a layout .*booster pull hf\.co/\S+$"):
        load(path)


def test_a_split_file_is_corrected_too(gemma3_1b, tmp_path):
    path, twin = gemma3_1b
    assert_same_logits(llamacpp, copy_gguf(path, tmp_path / "split.gguf", split=120), twin)


def test_a_file_of_llama_cpps_converter_is_left_as_it_is(gemma3_1b):
    files = [gemma3_1b[1], *llama_cpp_models().glob("ggml-vocab-*.gguf")]
    assert len(files) > 10
    corrected = [path.name for path in files if read_model_file(path).read_corrections()]
    assert corrected == ["ggml-vocab-gpt-neox.gguf"]  # older than the key for the pre-tokenizer


def test_prefixes_that_were_saved_without_the_corrections_are_not_used(gemma3_1b, monkeypatch):
    corrected = identify(read_model_file(gemma3_1b[0]))
    monkeypatch.setattr("booster_format_gguf.gguf_file.correct_keys", lambda metadata: {})
    assert identify(read_model_file(gemma3_1b[0])) != corrected


@BOTH
def test_gemma2_has_no_leading_space(load, tmp_path):
    path = write_transformer(tmp_path / "ollama.gguf", "gemma2", **SMALL)
    assert load(path).vocabulary.encode("Hi") == [3 + byte for byte in b"Hi"]


@BOTH
def test_mistral3_has_its_yarn_ramp_and_attention_temperature(load, tmp_path):
    values = [4.0, 2.0, 1.0, 0.5]
    ours = ["yarn_beta_fast", "yarn_beta_slow", "yarn_log_multiplier"]
    ours = [*(f"rope.scaling.{key}" for key in ours), "attention.temperature_scale"]
    theirs = ["scaling.beta_fast", "scaling.beta_slow", "scaling.mscale_all_dim", "scaling_beta"]
    theirs = [f"rope.{key}" for key in theirs]
    path, twin = (
        write_transformer(
            tmp_path / name, "mistral3", keys=YARN | dict(zip(keys, values, strict=True)), **SMALL
        )
        for name, keys in (("ollama.gguf", theirs), ("twin.gguf", ours))
    )
    assert_same_logits(load, path, twin)


def random_tensors(shapes):
    rng = np.random.default_rng(0)
    return {
        name: shape and (rng.standard_normal(shape) * shape[-1] ** -0.5 + (len(shape) == 1))
        for name, shape in shapes.items()
    }


def write_with_layers(path, architecture, keys, layers):
    """A small transformer, with tensors added to each layer, or with None taken from it."""
    shapes = {
        f"blk.{n}.{name}": shape for n, layer in enumerate(layers) for name, shape in layer.items()
    }
    tensors = {
        name: None if values is None else values.astype(np.float32)
        for name, values in random_tensors(shapes).items()
    }
    return write_transformer(
        path, architecture, layers=len(layers), keys=keys, tensors=tensors, **SMALL
    )


def assert_only_llama_cpp_runs_it(path, twin):
    with pytest.raises(InvalidModel, match="use --backend llamacpp"):
        opencl(path)
    return assert_same_logits(llamacpp, path, twin)


def test_olmo3_runs_as_olmo2_with_yarns_attention_factor_applied_once(tmp_path):
    layer = dict.fromkeys(("attn_norm.weight", "ffn_norm.weight"))
    layer |= {"attn_q_norm.weight": (64,), "attn_k_norm.weight": (32,)}
    layer |= {"post_attention_norm.weight": (64,), "post_ffw_norm.weight": (64,)}
    window = {"attention.sliding_window": 16, "attention.sliding_window_pattern": [False, True]}
    twin = write_with_layers(tmp_path / "twin.gguf", "olmo2", YARN | window, [layer] * 2)
    own = {"olmo3.rope.scaling.attn_factor": 1 + 0.1 * math.log(8)}
    path = copy_gguf(twin, tmp_path / "ollama.gguf", own, architecture="olmo3")
    assert_only_llama_cpp_runs_it(path, twin)


def test_glm4moelite_runs_as_deepseek2_and_ends_at_each_end_token(tmp_path):
    keys = {
        "attention.q_lora_rank": 32,
        "attention.kv_lora_rank": 64,
        "attention.key_length": 96,
        "attention.value_length": 64,
        "attention.key_length_mla": 48,
        "attention.value_length_mla": 48,
        "rope.dimension_count": 32,
        "expert_count": 4,
        "expert_used_count": 2,
        "expert_shared_count": 1,
        "expert_feed_forward_length": 32,
        "expert_gating_func": 2,
    }
    layer = dict.fromkeys(("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up", "ffn_down"))
    layer |= {"attn_q_a": (32, 64), "attn_q_a_norm": (32,), "attn_q_b": (96, 32)}
    layer |= {"attn_kv_a_mqa": (96, 64), "attn_kv_a_norm": (64,), "attn_output": (64, 96)}
    layer |= {"attn_k_b": (2, 64, 16), "attn_v_b": (2, 48, 64), "ffn_gate_inp": (4, 64)}
    for name, shape in {"gate": (32, 64), "up": (32, 64), "down": (64, 32)}.items():
        layer |= {f"ffn_{name}_exps": (4, *shape), f"ffn_{name}_shexp": shape}
    layer = {f"{name}.weight": shape for name, shape in layer.items()}
    twin = write_with_layers(tmp_path / "twin.gguf", "deepseek2", keys, [layer] * 2)
    own = {
        "attention.head_count_kv": 2,
        "attention.key_length": 48,
        "attention.value_length": 48,
        "attention.key_length_mla": 96,
        "attention.value_length_mla": 64,
        "expert_gating_func": None,
    }
    own = {f"glm4moelite.{key}": value for key, value in own.items()}
    own["tokenizer.ggml.eos_token_ids"] = [2, 7, 9]
    path = copy_gguf(twin, tmp_path / "ollama.gguf", own, architecture="glm4moelite")
    backend, _ = assert_only_llama_cpp_runs_it(path, twin)
    assert backend.vocabulary.end_tokens == {2, 7, 9}


def test_qwen35_has_four_rope_sections_and_one_count_of_kv_heads(tmp_path):
    twin = write_transformer(tmp_path / "twin.gguf", "qwen35", fused=False)
    own = {"rope.dimension_sections": [3, 3, 2], "attention.head_count_kv": [0, 0, 0, 2]}
    path = copy_gguf(twin, tmp_path / "ollama.gguf", {f"qwen35.{key}": own[key] for key in own})
    for load in (llamacpp, opencl):
        assert_same_logits(load, path, twin)


def opencl_vocabulary(path):
    return read_opencl_vocabulary(read_model_file(path).read_tokenizer())


def assert_expected_ids(vocabulary, name):
    """Against the ids of the original tokenizer, which llama.cpp keeps for its own tests."""
    stem = llama_cpp_models() / f"ggml-vocab-{name}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) > 20
    for text, line in zip(texts, lines, strict=False):
        assert vocabulary.encode(text) == [int(token) for token in line.split()], text


@pytest.mark.parametrize("read", [llama_cpp_vocabulary, opencl_vocabulary])
@pytest.mark.parametrize(
    "name",
    [
        "llama-bpe",
        *(
            pytest.param(name, marks=pytest.mark.long)
            for name in (
                *("deepseek-coder", "deepseek-llm", "qwen2", "starcoder"),
                *("command-r", "falcon", "gpt-2", "mpt"),
            )
        ),
    ],
)
def test_a_vocabulary_that_names_no_pre_tokenizer_gets_its_own(read, name, tmp_path):
    data = (llama_cpp_models() / f"ggml-vocab-{name}.gguf").read_bytes()
    assert data.count(b"tokenizer.ggml.pre") == 1
    path = tmp_path / "vocabulary.gguf"
    path.write_bytes(data.replace(b"tokenizer.ggml.pre", b"tokenizer.ggml.xxx"))
    vocabulary = read(path)
    assert_expected_ids(vocabulary, name)
    if name == "llama-bpe":  # its EOS is <|end_of_text|>, and a turn must end all the same
        assert vocabulary.wants_bos
        assert set(vocabulary.encode("<|eot_id|>")) < vocabulary.end_tokens


@pytest.mark.long
def test_gemma4s_tokenizer_is_not_taken_for_sentencepiece(tmp_path):
    own = {"tokenizer.ggml.model": "llama", "tokenizer.ggml.pre": "gemma4"}
    path = copy_gguf(llama_cpp_models() / "ggml-vocab-gemma-4.gguf", tmp_path / "own.gguf", own)
    assert_expected_ids(llama_cpp_vocabulary(path), "gemma-4")


@pytest.mark.long
def test_a_normalizer_in_base64_is_decoded(tmp_path):
    twin, key = llama_cpp_models() / "ggml-vocab-nomic-bert-moe.gguf", "precompiled_charsmap"
    charsmap = bytes(read_model_file(twin).read_tokenizer()[f"tokenizer.ggml.{key}"])
    own = {f"tokenizer.ggml.{key}": list(base64.b64encode(charsmap).decode())}
    path = copy_gguf(twin, tmp_path / "own.gguf", own, architecture="bert")
    text = "Ｆｕｌｌ ｗｉｄｔｈ ﬁgures ①"
    assert llama_cpp_vocabulary(path).encode(text) == llama_cpp_vocabulary(twin).encode(text)
