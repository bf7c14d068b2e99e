"""Each architecture, type and variant of the kernels, against llama.cpp on the same file."""

import itertools
from pydoc_data.topics import topics

import numpy as np
import pytest

from booster_backend_opencl._device import shard
from booster_backend_opencl._graph.steps import pack
from booster_backend_opencl._model.architectures import ARCHITECTURES
from booster_backend_opencl._model.types import TYPES
from booster_core import Span
from support.logits import error, feed, llamacpp, opencl, read_through
from support.random_transformers import write_transformer

EXACT = 0.002  # both sides round the cache to halves, and a tie may go either way
ROUNDED = 0.09  # llama.cpp rounds each product's input to 8 bits

MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
WINDOW = {"attention.sliding_window": 40}
LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}
YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 128,
}
FUSED = {f"blk.0.attn_{name}.weight": None for name in "qkv"} | {
    "blk.0.attn_qkv.weight": np.random.default_rng(1).standard_normal((512, 256), "f4") / 16
}
MODELS = {
    "llama2": {},
    "llama2 linear": {"keys": LINEAR},
    "llama2 old linear": {"keys": {"rope.scale_linear": 4.0}},
    "llama2 scaling off": {"keys": LINEAR | {"rope.scaling.type": "none"}},
    "llama biases": {"each_layer": [f"{name}.bias" for name in MATRICES]},
    "llama3": {
        "tied": True,
        "keys": {"rope.freq_base": 5e5},
        "tensors": {"rope_freqs.weight": np.linspace(-4, 12, 32, dtype="f4").clip(1, 8)},
    },
    "mistral": {"keys": {"rope.freq_base": 1e6}, "width": 160},
    "mistral3": {
        "arch": "mistral3",
        "keys": YARN
        | {
            "attention.temperature_scale": 0.3,
            "rope.scaling.yarn_log_multiplier": 1.0,
            "rope.scaling.yarn_beta_fast": 8.0,
        },
    },
    "llama fused": {"layers": 1, "tensors": FUSED},
    "gemma": {"arch": "gemma"},
    "gemma2": {"arch": "gemma2", "keys": WINDOW | {"attn_logit_softcapping": 2.0}},
    "gemma3 yarn": {"arch": "gemma3", "keys": WINDOW | YARN},
    "gemma3": {"arch": "gemma3", "layers": 6, "keys": WINDOW | LINEAR | {"rope.freq_base": 1e6}},
    "gemma3 pattern": {
        "arch": "gemma3",
        "keys": WINDOW
        | {
            "attention.sliding_window_pattern": [False, True],
            "rope.freq_base_swa": 500.0,
            "final_logit_softcapping": 3.0,
        },
    },
    "qwen2": {
        "arch": "qwen2",
        "each_layer": ["attn_q.bias", "attn_k.bias", "attn_v.bias"],
        "tensors": {"output.bias": np.linspace(-1, 1, 260, dtype="f4")},
    },
    "qwen3": {"arch": "qwen3", "width": 128},
    "qwen3 yarn": {"arch": "qwen3", "keys": YARN | {"rope.scaling.attn_factor": 1.2}},
    "bitnet": {"arch": "bitnet", "each_layer": [f"{name}.scale" for name in MATRICES]},
}


def test_every_architecture_has_a_model_here():
    assert {model.get("arch", "llama") for model in MODELS.values()} == set(ARCHITECTURES)


@pytest.mark.parametrize("name", MODELS)
def test_an_architecture_matches_llamacpp(tmp_path, name):
    path = write_transformer(tmp_path / "m.gguf", **MODELS[name])
    truth = read_through(llamacpp(path))
    for kernels in (None, "portable", "gpu"):
        assert error(read_through(opencl(path, {"kernels": kernels})), truth) < EXACT, kernels


@pytest.mark.parametrize(("arch", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_the_largest_gemmas_scale_their_scores_by_the_width(tmp_path, arch, layers):
    path = write_transformer(tmp_path / "m.gguf", arch, layers=layers, width=64, hidden=32)
    ours, truth = (read_through(backend, (20, 1)) for backend in (opencl(path), llamacpp(path)))
    assert error(ours, truth) < 10 * EXACT  # rounding adds up over so many layers


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("gemma2", ["window"]),
        ("gemma2", ["cap"]),
        ("gemma3", ["window"]),
        ("gemma3", ["query_norm", "key_norm"]),
        ("qwen3", ["query_norm"]),
        ("qwen3", ["key_norm"]),
        ("mistral3", ["period"]),
        ("bitnet", ["gain"]),
    ],
)
def test_the_tolerance_fails_kernels_that_leave_something_out(tmp_path, monkeypatch, name, fields):
    def pack_without(steps):
        packed = pack(steps)
        for field in fields:
            packed[field] = 0
        return packed

    monkeypatch.setattr(shard, "pack", pack_without)
    path = write_transformer(tmp_path / "m.gguf", **MODELS[name])
    assert error(read_through(opencl(path)), read_through(llamacpp(path))) > 10 * EXACT


@pytest.mark.parametrize("name", ["llama2 linear", "llama3", "gemma3", "qwen3 yarn"])
def test_the_tolerance_fails_without_rope_scaling(tmp_path, name):
    model = MODELS[name]
    keys = {key: value for key, value in model["keys"].items() if "scaling" not in key}
    scaled = write_transformer(tmp_path / "scaled.gguf", **model)
    plain = write_transformer(tmp_path / "plain.gguf", **model | {"keys": keys, "tensors": {}})
    assert error(read_through(opencl(plain)), read_through(llamacpp(scaled))) > 10 * EXACT


@pytest.mark.parametrize(
    ("shape", "kernels"),
    [
        ({"arch": "bitnet", "width": 800, "heads": 8, "kv_heads": 8, "head": 100}, None),
        pytest.param({"heads": 4, "kv_heads": 1, "head": 80}, "gpu", marks=pytest.mark.long),
        ({"arch": "qwen3", "heads": 7, "kv_heads": 1, "head": 32}, None),
        ({"arch": "gemma3", "heads": 3, "kv_heads": 1, "head": 256, "keys": WINDOW}, None),
        pytest.param(
            {"arch": "gemma3", "heads": 3, "kv_heads": 1, "head": 256, "keys": WINDOW},
            "gpu",
            marks=pytest.mark.long,
        ),
    ],
)
def test_heads_of_other_sizes_match_llamacpp(tmp_path, shape, kernels):
    path = write_transformer(tmp_path / "m.gguf", layers=1, **shape)
    backend = opencl(path, {"kernels": kernels})
    assert error(read_through(backend), read_through(llamacpp(path))) < EXACT


@pytest.mark.parametrize("kind", TYPES)
def test_a_type_matches_llamacpp(tmp_path, kind):
    path = write_transformer(tmp_path / "m.gguf", kind=kind)
    exact = write_transformer(tmp_path / "exact.gguf", kind=kind, dequantized=True)
    ours, theirs, truth = map(read_through, (opencl(path), llamacpp(path), llamacpp(exact)))
    assert error(ours, theirs) < ROUNDED
    assert error(ours, truth) < max(1.3 * error(theirs, truth), EXACT)


@pytest.mark.parametrize(
    ("kernels", "limit"),
    [("portable", EXACT), pytest.param("gpu", EXACT, marks=pytest.mark.long), (None, 0.05)],
)
def test_all_types_in_one_file_give_what_their_values_do(tmp_path, kernels, limit):
    def write(name, **options):
        kinds = itertools.cycle(TYPES)
        return write_transformer(tmp_path / name, kind=lambda _: next(kinds), **options)

    truth = read_through(llamacpp(write("exact.gguf", dequantized=True)))
    assert error(read_through(opencl(write("m.gguf"), {"kernels": kernels})), truth) < limit


@pytest.mark.long
def test_smollm2s_perplexity_is_within_a_percent_of_llamacpps(smollm2):
    """llama.cpp's own rounding moves one chunk's by up to 2%, so it takes several."""

    def perplexity(backend):
        tokens, losses = backend.vocabulary.encode(topics["types"]), []
        for at in range(0, 6 * 256, 256):
            backend.truncate(0, 0)
            logits = feed(backend, 0, 0, tokens[at : at + 256])
            chosen = logits[range(256), tokens[at + 1 : at + 257]]
            losses += [np.log(np.exp(logits - chosen[:, None]).sum(axis=1))]
        return np.exp(np.mean(losses))

    assert perplexity(opencl(smollm2)) == pytest.approx(perplexity(llamacpp(smollm2)), rel=0.01)


def test_a_batch_of_sequences_gives_the_rows_asked_for_in_order(tmp_path):
    path = write_transformer(tmp_path / "m.gguf")
    spans = [
        Span(seq=2, start=0, tokens=list(range(10, 50)), logits=35),
        Span(seq=0, start=0, tokens=[7, 8, 9], logits=0),
        Span(seq=1, start=0, tokens=list(range(90, 100)), logits=2),
    ]
    truth = llamacpp(path).forward(spans).copy()
    for kernels in (None, "gpu"):
        assert error(opencl(path, {"kernels": kernels}).forward(spans), truth) < EXACT
