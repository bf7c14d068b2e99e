"""llama.cpp's logits for a converted model against transformers' for the original."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from booster_import_safetensors._architectures import ARCHITECTURES

IDS = np.random.default_rng(0).integers(0, 256, 48).tolist()
TOLERANCE = 0.004

LINEAR = {"rope_type": "linear", "factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA2 = {
    "sliding_window": 8,
    "query_pre_attn_scalar": 16,
    "attn_logit_softcapping": 3.0,
    "final_logit_softcapping": 4.0,
}
GEMMA3 = {"sliding_window": 8, "query_pre_attn_scalar": 16, "num_hidden_layers": 6}
GEMMA3_ROPE = {
    "full_attention": LINEAR | {"rope_theta": 500.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "image_size": 32}
GRANITE = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.4,
    "logits_scaling": 2.0,
}
GRANITE_MOE = GRANITE | {"num_local_experts": 4, "num_experts_per_tok": 2}
GRANITE_SHARED = GRANITE_MOE | {"shared_intermediate_size": 32}
GRANITE4 = GRANITE_SHARED | {
    "layer_types": ["full_attention"] * 2,
    "position_embedding_type": "rope",
}

MODELS = {
    "llama": ("llama", {}),
    "llama tied": ("llama", {"tie_word_embeddings": True}),
    "llama head_dim": ("llama", {"head_dim": 32}),
    "llama biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama linear": ("llama", {"rope_parameters": LINEAR}),
    "llama dynamic": ("llama", {"rope_parameters": LINEAR | {"rope_type": "dynamic"}}),
    "llama llama3": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 500.0}}),
    "llama yarn": ("llama", {"rope_parameters": YARN}),
    "llama yarn gain": ("llama", {"rope_parameters": YARN | {"attention_factor": 0.8}}),
    "llama yarn mscale": ("llama", {"rope_parameters": YARN | {"mscale": 1, "mscale_all_dim": 2}}),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral up to its window": ("mistral", {"sliding_window": len(IDS)}),
    "qwen2": ("qwen2", {}),
    "qwen2 yarn": ("qwen2", {"rope_parameters": YARN}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma": ("gemma", {"head_dim": 32}),
    "gemma2": ("gemma2", GEMMA2),
    "gemma2 linear": ("gemma2", GEMMA2 | {"rope_parameters": LINEAR}),
    "gemma2 yarn": ("gemma2", GEMMA2 | {"rope_parameters": YARN}),
    "gemma2 query scale": ("gemma2", GEMMA2 | {"query_pre_attn_scalar": 40}),
    "gemma2 27B depth": ("gemma2", GEMMA2 | {"num_hidden_layers": 46, "head_dim": 8}),
    "gemma3": ("gemma3_text", GEMMA3 | {"rope_parameters": GEMMA3_ROPE}),
    "gemma3 query scale": ("gemma3_text", GEMMA3 | {"query_pre_attn_scalar": 40}),
    "gemma3 27B depth": ("gemma3_text", GEMMA3 | {"num_hidden_layers": 62, "head_dim": 8}),
    "gemma3 pattern": ("gemma3_text", GEMMA3 | {"sliding_window_pattern": 3}),
    "gemma3 softcap": ("gemma3_text", GEMMA3 | {"final_logit_softcapping": 2.0}),
    "gemma3 with images": (
        "gemma3",
        {"text_config": GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4},
    ),
    "granite": ("granite", GRANITE),
    "granite default scales": ("granite", {}),
    "granite biases": ("granite", GRANITE | {"attention_bias": True, "mlp_bias": True}),
    "granite head_dim": ("granite", GRANITE | {"head_dim": 32}),
    "granite yarn": ("granite", GRANITE | {"rope_parameters": YARN}),
    "granite llama3": ("granite", GRANITE | {"rope_parameters": LLAMA3 | {"rope_theta": 500.0}}),
    "granite experts": ("granitemoe", GRANITE_MOE),
    "granite experts biases": ("granitemoe", GRANITE_MOE | {"attention_bias": True}),
    "granite shared expert": ("granitemoeshared", GRANITE_SHARED),
    "granite no shared expert": ("granitemoeshared", GRANITE_MOE),
    "granite 4 experts": ("granitemoehybrid", GRANITE4),
    "granite 4 dense": ("granitemoehybrid", GRANITE4 | {"num_local_experts": 0}),
}


@pytest.fixture
def model(make_model):
    return lambda name: make_model(MODELS[name][0], **MODELS[name][1])


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_the_original(name, model, convert):
    folder = model(name)
    assert convert(folder).error(folder.original, IDS) < TOLERANCE


@pytest.mark.parametrize(("quant", "tolerance"), [("Q8_0", 0.08), ("Q4_0", 0.6)])
def test_quantized_logits_stay_close(quant, tolerance, tiny, convert):
    assert convert(tiny, quant).error(tiny.original, IDS) < tolerance


@pytest.mark.parametrize(
    ("name", "older"),
    [
        ("llama llama3", {"rope_theta": 500, "rope_scaling": LLAMA3}),
        ("llama linear", {"rope_scaling": {"type": "linear", "factor": 4}}),
        (
            "gemma3",
            {"rope_theta": 500, "rope_local_base_freq": 50, "rope_scaling": LINEAR}
            | {"layer_types": ...},
        ),
        ("gemma3 pattern", {"layer_types": ..., "sliding_window_pattern": 3}),
        ("gemma2", {"layer_types": ...}),
        ("granite 4 dense", {"layer_types": ["attention"] * 2}),
        ("gemma", {"hidden_act": "gelu", "hidden_activation": None, "tie_word_embeddings": ...}),
    ],
)
def test_transformers_4_spellings_mean_the_same(name, older, model, convert):
    folder = model(name)
    folder.edit(rope_parameters=..., **older)
    assert convert(folder).error(folder.original, IDS) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("llama linear", {"rope_parameters": None}),
        ("llama yarn", {"rope_parameters": None}),
        ("llama llama3", {"rope_parameters": {"rope_theta": 500}}),
        ("llama yarn gain", {"rope_parameters": YARN}),
        ("gemma2", {"sliding_window": 256}),
        ("gemma2", {"attn_logit_softcapping": 50}),
        ("gemma2 query scale", {"query_pre_attn_scalar": 16}),
        ("gemma3", {"sliding_window": 9}),
        ("gemma3 pattern", {"layer_types": ..., "sliding_window_pattern": 6}),
        *[("granite", {multiplier: ...}) for multiplier in GRANITE],
        ("granite experts", {"num_experts_per_tok": 3}),
    ],
)
def test_the_tolerance_notices_a_dropped_setting(name, without, model, convert):
    folder = model(name)
    folder.edit(**without)
    assert convert(folder).error(folder.original, IDS) > 10 * TOLERANCE


@pytest.mark.parametrize(
    ("name", "without"), [("llama", {"interleaved_rope": False}), ("gemma", {"norm_offset": 0})]
)
def test_the_tolerance_notices_a_dropped_transform(name, without, model, convert, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, name, replace(ARCHITECTURES[name], **without))
    folder = model(name)
    assert convert(folder).error(folder.original, IDS) > 10 * TOLERANCE


def test_experts_saved_under_transformers_5_names_mean_the_same(model, convert):
    folder = model("granite experts")
    released = convert(folder).path.read_bytes()
    folder.original.save_pretrained(folder.path, save_original_format=False)
    with folder.weights() as weights:
        assert "model.layers.0.block_sparse_moe.experts.gate_up_proj" in weights
    assert convert(folder).path.read_bytes() == released


def test_the_router_is_not_quantized(model, convert):
    tensors = convert(model("granite experts"), "Q4_0").tensors
    types = [tensors[f"blk.0.ffn_gate_{part}.weight"].tensor_type.name for part in ("inp", "exps")]
    assert types == ["F32", "Q4_0"]


def test_rows_that_fit_no_block_still_run(make_model, convert):
    folder = make_model(intermediate_size=72)
    assert convert(folder, "Q8_0").error(folder.original, IDS) < 0.08


def test_weights_beyond_f16_still_run(tiny, convert):
    with tiny.weights() as weights:  # the same function, as the norm undoes the scale
        weights["lm_head.weight"] *= 2.0**20
        weights["model.norm.weight"] /= 2.0**20
        assert weights["lm_head.weight"].abs().max() > torch.finfo(torch.float16).max
    assert convert(tiny).error(tiny.original, IDS) < TOLERANCE
