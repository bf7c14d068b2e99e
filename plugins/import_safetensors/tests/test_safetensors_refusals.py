import re

import pytest
import torch

from booster_core import InvalidModel
from booster_import_safetensors._importer import SafetensorsImporter

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
YARN = {"rope_type": "yarn", "factor": 4}
GRANITE4 = {"model_type": "granitemoehybrid", "position_embedding_type": "rope"}


def refused(message):
    return pytest.raises(InvalidModel, match=re.escape(message))


@pytest.mark.parametrize(
    ("model_type", "changes", "message"),
    [
        ("llama", {"model_type": "mamba"}, "model_type 'mamba'"),
        ("llama", {"model_type": ...}, "no model_type"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "not generate text"),
        ("llama", {"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "own model code"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "already quantized (awq)"),
        ("llama", {"quantization": {"bits": 4}}, "already quantized"),
        ("llama", {"hidden_act": "relu"}, "activation 'relu'"),
        ("llama", {"hidden_size": ...}, "config.json lacks hidden_size"),
        ("llama", {"hidden_size": "wide"}, 'hidden_size is "wide"'),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads is 0"),
        ("llama", {"num_key_value_heads": 3}, "not a multiple"),
        ("llama", {"head_dim": 15}, "heads of size 15"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor of 0.5"),
        ("llama", {"rope_scaling": {"type": "longrope"}}, "type 'longrope'"),
        ("llama", {"rope_scaling": {"type": "linear"}}, "lacks factor"),
        ("llama", {"rope_scaling": {"factor": 2}}, "no rope_type"),
        ("llama", {"rope_scaling": YARN | {"beta_fast": 16}}, "beta_fast"),
        ("llama", {"attn_logit_softcapping": 30}, "attn_logit_softcapping"),
        ("qwen2", {"rope_scaling": {"type": "llama3"}}, "type 'llama3'"),
        ("qwen2", {"head_dim": 32}, "head_dim"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("gemma", {"tie_word_embeddings": False}, "output layer of its own"),
        ("gemma2", {"hidden_activation": "gelu"}, "activation 'gelu'"),
        ("gemma2", {"attn_logit_softcapping": None}, "no attn_logit_softcapping"),
        ("gemma2", {"layer_types": ["full_attention"]}, "1 layer_types for 2 layers"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "bidirectional"),
        ("gemma3_text", {"rope_parameters": {"sliding_attention": YARN}}, "with a sliding window"),
        ("granite", {"logits_scaling": 0}, "logits_scaling is 0"),
        ("granitemoe", {"num_experts_per_tok": 9}, "(9) is not between 1 and num_local_experts"),
        ("granitemoe", {"num_experts_per_tok": 0}, "(0) is not between 1 and num_local_experts"),
        ("granitemoe", {"num_local_experts": 0}, "neither experts nor"),
        ("granitemoe", {"num_local_experts": 2000}, "num_local_experts is 2000"),
        ("granite", GRANITE4 | {"layer_types": ["mamba", "attention"]}, "with Mamba layers"),
        ("granite", GRANITE4 | {"layer_types": ["linear_attention"] * 2}, "with Mamba layers"),
        ("granite", GRANITE4, "with Mamba layers"),
        ("granite", GRANITE4 | {"layer_types": 2}, "layer_types should be a list"),
        (
            "granite",
            GRANITE4 | {"layer_types": ["attention"] * 2, "position_embedding_type": "nope"},
            "position_embedding_type is not 'rope'",
        ),
    ],
)
def test_a_config_is_refused_before_any_weights(model_type, changes, message, make_model):
    folder = make_model(model_type)
    folder.edit(**changes)
    (folder / WEIGHTS).unlink()
    with refused(message):
        SafetensorsImporter().check(folder.path)


@pytest.mark.parametrize("name", [WEIGHTS, "config.json", "tokenizer.json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (POINTER, "is a git-lfs pointer"), (b"<!DOCTYPE html>", "is a web page")],
)
def test_a_stand_in_for_a_file_is_named(name, content, cause, tiny, convert):
    (tiny / name).write_bytes(content)
    with refused(f"{name} {cause}"):
        convert(tiny)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", b'{"a": 1,\n oops}', " is not valid JSON"),
        ("config.json", b"[]", " does not hold a JSON object"),
        ("tokenizer.json", b"{}", " lacks model"),
        ("tokenizer_config.json", b'{"chat_template": 3}', ": chat_template is 3"),
        ("generation_config.json", b'{"top_p": 90}', ": top_p is 90"),
        ("generation_config.json", b'{"eos_token_id": "end"}', ': eos_token_id is "end"'),
        ("chat_template.jinja", "café au lait".encode("cp1252"), ", line 1: this is not UTF-8"),
        (WEIGHTS, b"PK\x03\x04 a zip archive", " is not a safetensors file"),
    ],
)
def test_a_malformed_file_is_named(name, content, cause, tiny, convert):
    (tiny / name).write_bytes(content)
    with refused(name + cause):
        convert(tiny)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("config.json", "config.json is missing"),
        (WEIGHTS, "model.safetensors is missing"),
        ("tokenizer.json", "neither tokenizer.json nor tokenizer.model"),
    ],
)
def test_a_missing_file_is_named(name, message, tiny, convert):
    (tiny / name).unlink()
    with refused(message):
        convert(tiny)


@pytest.mark.parametrize("kept_bytes", [3, 100, -1])
def test_truncated_weights_are_refused(kept_bytes, tiny, convert):
    (tiny / WEIGHTS).write_bytes((tiny / WEIGHTS).read_bytes()[:kept_bytes])
    with refused("model.safetensors is truncated"):
        convert(tiny)


def test_a_missing_shard_is_named(make_model, convert):
    folder = make_model(max_shard_size="100KB")
    shard = next(folder.path.glob("model-00002-*"))
    shard.unlink()
    with refused(f"{shard.name} is missing"):
        convert(folder)


@pytest.mark.parametrize("shard", ["../a.safetensors", "/a.safetensors", r"..\a", "C:a", ".."])
def test_a_shard_outside_the_folder_is_refused(shard, tiny, convert):
    (tiny / WEIGHTS).rename(tiny.path.parent / "a.safetensors")
    tiny.edit(INDEX, weight_map={"lm_head.weight": shard})
    with refused("not a file in the model's folder"):
        convert(tiny)


def test_two_copies_of_the_weights_are_refused(tiny, convert):
    (tiny / "a.safetensors").write_bytes((tiny / WEIGHTS).read_bytes())
    (tiny / WEIGHTS).rename(tiny / "b.safetensors")
    with refused("in both a.safetensors and b.safetensors"):
        convert(tiny)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "lack model.layers.2.input_layernorm.weight and 8 more"),
        ({"num_hidden_layers": 1}, "hold model.layers.1.input_layernorm.weight and 8 more"),
        ({"intermediate_size": 32}, "has shape [96, 64], but config.json implies [32, 64]"),
    ],
)
def test_weights_of_another_model_are_refused(changes, message, tiny, convert):
    tiny.edit(**changes)
    with refused(message):
        convert(tiny)


def test_a_missing_output_layer_is_not_taken_for_a_tied_one(tiny, convert):
    with tiny.weights() as weights:
        del weights["lm_head.weight"]
    with refused("lack lm_head.weight"):
        convert(tiny)


def test_fp8_weights_are_refused(tiny, convert):
    with tiny.weights() as weights:
        weights["lm_head.weight"] = weights["lm_head.weight"].to(torch.float8_e4m3fn)
    with refused("has type F8_E4M3"):
        convert(tiny)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"type": "Unigram"}}, "a Unigram model"),
        ({"normalizer": {"type": "Lowercase"}}, "normalizer Lowercase"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "neither works on bytes"),
        ({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}, "add_prefix_space"),
        (
            {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}},
            "unknown pre-tokenizer",
        ),
        ({"added_tokens": [{"id": 270, "content": "hi"}]}, "gives 'hi' 2 different ids"),
    ],
)
def test_a_tokenizer_that_would_differ_is_refused(changes, message, tiny, convert):
    tiny.edit("tokenizer.json", **changes)
    with refused(message):
        convert(tiny)


def test_a_tokenizer_larger_than_the_model_is_refused(make_model, convert):
    with refused("has 257 tokens, but the model has weights for 128"):
        convert(make_model(vocab_size=128, bos_token_id=1, eos_token_id=2))


def test_an_end_token_outside_the_vocabulary_is_refused(tiny, convert):
    tiny.edit("generation_config.json", eos_token_id=288)
    with refused("eos_token_id 288 is not among"):
        convert(tiny)


def test_a_lora_adapter_is_explained(tmp_path):
    importer = SafetensorsImporter()
    for name in importer.select(["adapter_config.json", "adapter_model.safetensors"]):
        (tmp_path / name).write_text("{}")
    with refused("LoRA adapter"):
        importer.check(tmp_path)


def test_an_unknown_type_is_refused(tiny, convert):
    with refused("choose from F16, Q8_0, Q4_0"):
        convert(tiny, "Q4_K_M")
