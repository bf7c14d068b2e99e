"""Phi-3's short and long RoPE factors, against transformers on the same random weights."""

import gguf
import numpy as np
import pytest
import torch
from transformers import Phi3Config, Phi3ForCausalLM

from booster_backend_llamacpp import _long_rope
from booster_core import (
    CacheFull,
    GenerateRequest,
    ModelSettings,
    Span,
    SyncEngine,
)
from support.logits import error
from support.tiny_models import TOKENS

ORIGINAL, CONTEXT = 256, 1024
SHORT, LONG = np.linspace(1, 1.5, 16, dtype=np.float32), np.linspace(1, 30, 16, dtype=np.float32)
A, B = (np.random.default_rng(seed).integers(3, 259, 300).tolist() for seed in (1, 2))
EXACT = {"flash_attention": False, "cache_type": "f32"}
_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.qkv_proj": "attn_qkv",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


@pytest.fixture(scope="module")
def original():
    torch.manual_seed(0)
    rope = {"rope_type": "longrope", "short_factor": SHORT.tolist(), "long_factor": LONG.tolist()}
    config = Phi3Config(
        vocab_size=len(TOKENS),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT,
        original_max_position_embeddings=ORIGINAL,
        rope_parameters=rope | {"rope_theta": 10000.0},
        initializer_range=0.2,
        pad_token_id=0,
        eos_token_id=2,
    )
    return Phi3ForCausalLM(config).eval().requires_grad_(False)


def write_phi3(path, original, keys=()):
    writer = gguf.GGUFWriter(path, "phi3")
    writer.add_context_length(CONTEXT)
    writer.add_rope_scaling_orig_ctx_len(ORIGINAL)
    writer.add_rope_scaling_attn_factors((1 + np.log(CONTEXT / ORIGINAL) / np.log(ORIGINAL)) ** 0.5)
    writer.add_embedding_length(64)
    writer.add_feed_forward_length(64)
    writer.add_block_count(2)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(original.config.rms_norm_eps)
    for key, value in dict(keys).items():
        writer.add_uint32(f"phi3.{key}", value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([2, 3, 3, *[6] * 256, 1])
    writer.add_tensor("rope_factors_short.weight", SHORT)
    writer.add_tensor("rope_factors_long.weight", LONG)
    for name, tensor in original.state_dict().items():
        for theirs, ours in _NAMES.items():
            name = name.replace(theirs, ours)
        writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def phi3(original, tmp_path_factory):
    return write_phi3(tmp_path_factory.mktemp("phi3") / "phi3.gguf", original)


def expected(original, tokens):
    return original(torch.tensor([tokens])).logits[0].numpy()


def whole(seq, tokens):
    return Span(seq=seq, start=0, tokens=tokens, logits=len(tokens))


def test_the_two_sets_of_factors_give_other_logits(original):
    assert error(expected(original, A)[:ORIGINAL], expected(original, A[:ORIGINAL])) > 0.3


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("cache_tokens", [ORIGINAL, ORIGINAL + 1, 4096])
def test_a_short_sequence_takes_the_short_factors_in_any_cache(
    load, phi3, original, cache_tokens, mmap
):
    backend = load(phi3, EXACT | {"mmap": mmap}, cache_tokens=cache_tokens)
    logits = backend.forward([whole(0, A[:ORIGINAL])])
    assert error(logits, expected(original, A[:ORIGINAL])) < 0.001


def test_a_long_sequence_takes_the_long_factors_from_its_first_chunk(load, phi3, original):
    backend = load(phi3, EXACT, cache_tokens=4096)
    first = Span(seq=0, start=0, tokens=A[:100], logits=100, long_rope=True)
    assert error(backend.forward([first]), expected(original, A)[:100]) < 0.001


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_short_and_long_sequences_share_a_batch(load, phi3, original, monkeypatch, as_on_a_gpu):
    if as_on_a_gpu:
        monkeypatch.setattr(_long_rope, "_is_in_main_memory", lambda tensor: False)
    backend = load(phi3, EXACT | {"mmap": False}, cache_tokens=4096)
    sequences = [B[:30], A[: ORIGINAL + 1], A[:40]]
    logits = backend.forward([whole(seq, tokens) for seq, tokens in enumerate(sequences)])
    truth = np.concatenate([expected(original, tokens) for tokens in sequences])
    assert error(logits, truth) < 0.001


def test_a_mixed_batch_that_does_not_fit_changes_nothing(load, phi3, original):
    backend = load(phi3, EXACT, cache_tokens=512)
    backend.forward([whole(2, A[:250])])
    with pytest.raises(CacheFull):
        backend.forward([whole(0, B[:30]), whole(1, A[:260])])
    assert error(backend.forward([whole(0, A[:30])]), expected(original, A[:30])) < 0.001


def test_an_embedding_does_not_depend_on_the_context_setting(load, original, tmp_path):
    path = write_phi3(tmp_path / "embedder.gguf", original, {"pooling_type": 3})
    encoder = load(path, EXACT, context=CONTEXT)
    for length in (50, 300):
        passage = encoder.frame(A[:length])
        truth = original.model(torch.tensor([list(passage.tokens)])).last_hidden_state[0, -1:]
        assert error(encoder.encode([passage]), truth.numpy()) < 0.001


@pytest.mark.parametrize(
    ("backend", "options", "tolerance"),
    [
        ("llamacpp", EXACT, 0),
        # Its KV cache is fp16, which can reorder two logits that are nearly equal.
        pytest.param("opencl", {}, 0.005, marks=pytest.mark.long),
    ],
)
def test_answers_follow_the_original_across_the_switch_and_a_restart(
    phi3, original, tmp_path, backend, options, tolerance
):
    """All prompts begin alike, but only those of one length may reuse each other's prefix."""
    settings = ModelSettings(
        model=phi3, backend=backend, backend_options=options, prefix_folder=tmp_path
    )

    def check(engine, length, cached_tokens):
        tokens = A[:length]
        # Only ASCII, so that each token is a whole character and comes with its logprob.
        banned = dict.fromkeys([*range(3), *range(131, len(TOKENS))], -100)
        sampling = {"temperature": 0, "logit_bias": banned}
        request = GenerateRequest(
            prompt_tokens=tokens, max_tokens=12, sampling=sampling, logprobs=0
        )
        answer = engine.answer(request)
        assert (answer.usage.cached_tokens, answer.usage.output_tokens) == (cached_tokens, 12)
        for chosen in answer.choices[0].logprobs:
            logits = expected(original, tokens)[-1]
            assert 3 <= chosen.token < 131
            assert logits[chosen.token] >= logits[3:131].max() - tolerance
            tokens.append(chosen.token)
        assert len(tokens) == length + 12

    with SyncEngine(settings) as engine:
        check(engine, 300, cached_tokens=0)
        check(engine, 200, cached_tokens=0)
        check(engine, 250, cached_tokens=200)  # its answer grows past the original context
    with SyncEngine(settings) as engine:
        check(engine, 240, cached_tokens=239)
        check(engine, 280, cached_tokens=279)
