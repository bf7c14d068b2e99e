"""Each architecture and variant of the kernels, against llama.cpp on the same file."""

from dataclasses import replace
from pydoc_data.topics import topics

import numpy as np
import pytest

from booster_backend_opencl import _architectures
from booster_backend_opencl._architectures import ARCHITECTURES, build_graph
from booster_backend_opencl._graph import graph as graph_module
from booster_backend_opencl._graph import operations as ops
from booster_backend_opencl._graph.operations import Function
from booster_backend_opencl._graph.values import Matrix
from booster_core import Span
from support.assets import GRANITE, GRANITE_MOE, SMOLLM2, original_folder, pull
from support.core import read_model_file
from support.logits import EXACT, TOKENS, error, feed, llamacpp, opencl, read_through
from support.random_transformers import write_transformer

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
    "phi3 partial rope": {"arch": "phi3", "partial_rope": True},
    "phi3": {"arch": "phi3"},
    "smollm3": {"arch": "smollm3"},
    "granite": {"arch": "granite"},
    "granite no rope": {"arch": "granite", "keys": {"rope.scaling.finetuned": False}},
    "granitemoe": {"arch": "granitemoe"},
    "granitemoe shared": {"arch": "granitemoe", "shared_expert": True},
    "mixtral": {"experts": 8, "used": 2},
    "qwen3moe": {"arch": "qwen3moe", "experts": 40, "used": 6, "layers": 1},
    "gpt-oss": {"arch": "gpt-oss"},
    "qwen35": {"arch": "qwen35"},
    "qwen35 apart, with mtp": {"arch": "qwen35", "fused": False, "mtp": True},
    "qwen35 fused queries": {
        "arch": "qwen35",
        "tensors": {f"blk.3.attn_{name}.weight": None for name in "qkv"}
        | {
            "blk.3.attn_qkv.weight": np.random.default_rng(1).standard_normal((768, 256), "f4") / 16
        },
    },
    "mistral3 experts": {"arch": "mistral3", "experts": 4},
    "qwen35moe": {"arch": "qwen35moe"},
    "qwen35moe fused": {"arch": "qwen35moe", "fused": True},
    "gemma4": {"arch": "gemma4"},
    "gemma4 trimmed": {"arch": "gemma4", "unused_kv": False},
    "gemma4 experts": {"arch": "gemma4", "experts": 8},
    "lfm2": {"arch": "lfm2"},
    "lfm2moe": {"arch": "lfm2moe"},
}
# The GPU's kernels are slow to compile and to check on a CPU. Between them, these models need all.
QUICK_ON_GPU = ("gemma2", "qwen35moe")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """One of MODELS as a file, with llama.cpp's logits for it."""
    done = {}

    def write(name):
        if name not in done:
            path = write_transformer(tmp_path_factory.mktemp("model") / "m.gguf", **MODELS[name])
            done[name] = path, read_through(llamacpp(path))
        return done[name]

    return write


def test_every_architecture_has_a_model_here():
    tested = {model.get("arch", "llama") for model in MODELS.values()}
    assert tested == set(ARCHITECTURES["generate"])


@pytest.mark.parametrize("name", MODELS)
def test_an_architecture_matches_llamacpp(written, name):
    path, truth = written(name)
    for kernels in (None, "portable"):
        assert error(read_through(opencl(path, {"kernels": kernels})), truth) < EXACT, kernels


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK_ON_GPU else pytest.mark.long) for n in MODELS]
)
def test_an_architecture_matches_llamacpp_on_a_gpu(written, name):
    path, truth = written(name)
    assert error(read_through(opencl(path, {"kernels": "gpu"})), truth) < EXACT


@pytest.mark.parametrize("arch", ["gpt-oss", "qwen35moe", "lfm2moe"])
def test_routers_that_read_the_whole_row_match_llamacpp(tmp_path, arch):
    """Rounding may swap two experts that nearly tie, and that spoils a row."""
    path = write_transformer(tmp_path / "m.gguf", arch, steady=False)
    ours, truth = (read_through(backend, (60, 1)) for backend in (opencl(path), llamacpp(path)))
    assert (
        np.median([error(*rows) for rows in zip(ours[:, None], truth[:, None], strict=True)])
        < EXACT
    )


@pytest.mark.long
@pytest.mark.parametrize("truncate", [False, True])
def test_gpt_oss_has_the_originals_rope(tmp_path, truncate):
    from transformers import GptOssConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    config = GptOssConfig()
    config.rope_parameters["truncate"] = truncate
    frequencies, gain = ROPE_INIT_FUNCTIONS["yarn"](config, "cpu")
    keys = {
        "rope.scaling.factor": 32.0,
        "rope.scaling.original_context_length": 4096,
        "rope.scaling.yarn_truncate": truncate,
    }
    graph = build_graph(
        read_model_file(write_transformer(tmp_path / "m.gguf", "gpt-oss", keys=keys))
    )
    angles = next(op for _, op in graph.operations if isinstance(op, ops.RopeAngles))
    assert angles.frequencies == pytest.approx(frequencies.numpy(), rel=1e-5)
    assert angles.gains == pytest.approx(gain)


def test_a_large_table_is_looked_up_in_pieces(written, monkeypatch):
    monkeypatch.setattr(graph_module, "_MAX_TABLE_BYTES", 500_000)
    path, truth = written("gemma4")
    backend = opencl(path)
    operations = backend._model.plan.device_plans[0].operations
    assert [op.first_row for op in operations if isinstance(op, ops.Embed)] == [0, 0, 96, 192]
    assert error(read_through(backend), truth) < EXACT


@pytest.mark.parametrize("long", [False, True])
def test_longrope_takes_the_factors_that_each_span_asks_for(tmp_path, long):
    path = write_transformer(tmp_path / "m.gguf", "phi3", long_rope=True, partial_rope=True)
    ours, theirs = opencl(path), llamacpp(path)
    assert ours.limits.short_rope_tokens == theirs.limits.short_rope_tokens == 256
    asked, other = (
        Span(seq=seq, start=0, tokens=TOKENS[:99], logits=99, long_rope=long != bool(seq))
        for seq in range(2)
    )
    truth, (logits, other_logits) = (
        theirs.forward([asked]),
        np.split(ours.forward([asked, other]), 2),
    )
    assert error(logits, truth) < EXACT
    assert error(other_logits, truth) > 10 * EXACT


@pytest.mark.parametrize(("arch", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_the_largest_gemmas_scale_their_scores_by_the_width(tmp_path, arch, layers):
    path = write_transformer(tmp_path / "m.gguf", arch, layers=layers, width=64, hidden=32)
    ours, truth = (read_through(backend, (20, 1)) for backend in (opencl(path), llamacpp(path)))
    assert error(ours, truth) < 10 * EXACT  # rounding adds up over so many layers


def setting(kind, **values):
    return lambda op: replace(op, **values) if isinstance(op, kind) else op


def copying(is_chosen):
    """Makes the chosen operations pass their source on unchanged."""

    def change(op):
        if not is_chosen(op):
            return op
        return ops.Add(target=op.target, source=op.source, other=None, scale=1, other_scale=0)

    return change


def swapping(function, other):
    return lambda op: replace(op, function=other) if getattr(op, "function", 0) is function else op


def bare(part, name=""):
    """Takes the gain or the bias from the matrices that have `name` in theirs."""

    def change(op):
        if not isinstance(op, ops.Matmul):
            return op
        weights = (replace(w, **{part: None}) if name in w.name else w for w in op.matrix.weights)
        return replace(op, matrix=Matrix(tuple(weights)))

    return change


def zeroing(name):
    """Makes the matrix or the table of that name give zeros."""

    def change(op):
        if not isinstance(op, ops.Matmul | ops.Embed):
            return op
        weights = (
            replace(w, rows=np.full_like(w.rows, -1)) if w.name.endswith(name) else w
            for w in op.matrix.weights
        )
        return replace(op, matrix=Matrix(tuple(weights)))

    return change


def unweighted(op):
    return isinstance(op, ops.HeadNorm) and np.ptp(op.weight) == 0


def forgetting_inputs(op):
    if not isinstance(op, ops.Convolve):
        return op
    rows = op.tap_weights.reshape(op.taps, -1).copy()
    rows[0] = 0
    return replace(op, tap_weights=rows.ravel())


def one_expert_less(op):
    if not isinstance(op, ops.Route):
        return op
    return replace(op, bias=np.where(np.arange(op.experts) == 2, -1e9, 0).astype("f4"))


HEAD_NORMS = copying(lambda op: isinstance(op, ops.HeadNorm) and not unweighted(op))
FEATURES = {
    ("gemma2", "window"): setting(ops.Attention, window=0),
    ("gemma2", "cap on scores"): setting(ops.Attention, softcap=0),
    ("gemma3", "window"): setting(ops.Attention, window=0),
    ("gemma3", "norms of heads"): HEAD_NORMS,
    ("qwen3", "norms of heads"): HEAD_NORMS,
    ("mistral3", "attention temperature"): setting(ops.Attention, temperature_period=0),
    ("bitnet", "scales"): bare("gain"),
    ("granite", "embedding scale"): setting(ops.Embed, scale=1),
    ("granite", "score scale"): setting(ops.Attention, scale=64**-0.5),
    ("granite", "residual scale"): setting(ops.Add, other_scale=1),
    ("granite", "logit scale"): setting(ops.Add, scale=1),
    ("granitemoe", "every expert"): one_expert_less,
    ("granitemoe shared", "shared expert"): zeroing("ffn_down_shexp"),
    ("mixtral", "weights of experts"): zeroing("ffn_gate_inp"),
    ("qwen3moe", "softmax"): setting(ops.Route, softmax=False),
    ("gpt-oss", "sinks"): setting(ops.AttentionMerge, sinks=None),
    ("gpt-oss", "window"): setting(ops.Attention, window=0),
    ("gpt-oss", "clamp"): setting(ops.Activate, limit=1e9),
    ("gpt-oss", "its own swiglu"): swapping(Function.CLAMPED_SWIGLU, Function.SILU),
    ("gpt-oss", "router's bias"): bare("bias", "ffn_gate_inp"),
    ("gpt-oss", "biases of gates"): bare("bias", "ffn_gate_exps"),
    ("gpt-oss", "biases of results"): bare("bias", "ffn_down_exps"),
    ("qwen35", "decay"): swapping(Function.EXPONENTIAL, Function.SIGMOID),
    ("qwen35", "bias of the step"): bare("bias", "ssm_"),
    ("qwen35", "softplus"): swapping(Function.SOFTPLUS, Function.SILU),
    ("qwen35", "oldest tap"): forgetting_inputs,
    ("qwen35", "unit keys"): copying(unweighted),
    ("qwen35", "norms of heads"): HEAD_NORMS,
    ("qwen35", "rope"): copying(lambda op: isinstance(op, ops.Rope)),
    ("qwen35", "gates"): swapping(Function.SIGMOID, Function.SILU),
    ("qwen35 apart, with mtp", "rate"): zeroing("ssm_beta"),
    ("qwen35moe", "gate of the shared expert"): zeroing("ffn_gate_inp_shexp"),
    ("gemma4", "window"): setting(ops.Attention, window=0),
    ("gemma4", "norm of values"): copying(unweighted),
    ("gemma4", "per-layer embeddings"): zeroing("per_layer_token_embd"),
    ("gemma4", "per-layer projection"): zeroing("per_layer_model_proj"),
    ("gemma4", "scales"): setting(ops.Add, scale=1),
    ("gemma4", "cap on logits"): swapping(Function.SOFT_CAP, Function.IDENTITY),
    ("gemma4 experts", "scales of experts"): bare("gain"),
    ("gemma4 experts", "experts"): zeroing("ffn_down_exps"),
    ("lfm2", "oldest tap"): forgetting_inputs,
    ("lfm2", "gates"): setting(ops.Activate, factor=None),
    ("lfm2moe", "bias of the choice"): setting(ops.Route, bias=None),
    ("lfm2moe", "shares"): setting(ops.Route, softmax=True),
}


@pytest.mark.parametrize(("name", "feature"), FEATURES)
@pytest.mark.long
def test_the_tolerance_fails_without_a_feature(written, monkeypatch, name, feature):
    def build_graph_without(*arguments):
        graph, change = build_graph(*arguments), FEATURES[name, feature]
        graph.operations = [(stage, change(operation)) for stage, operation in graph.operations]
        return graph

    monkeypatch.setattr(_architectures, "build_graph", build_graph_without)
    path, truth = written(name)
    assert not error(read_through(opencl(path)), truth) < 5 * EXACT  # it may be no number at all


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("smollm3", {"arch": "llama", "layers": 4, "tied": True, "keys": {"rope.freq_base": 5e6}}),
        ("phi3 partial rope", {"arch": "phi3"}),
        ("gpt-oss", {"arch": "gpt-oss", "keys": {"rope.scaling.type": "none"}}),
        ("qwen35", {"arch": "qwen35", "keys": {"rope.dimension_count": 64}}),
        ("gemma4", {"arch": "gemma4", "keys": {"rope.freq_base_swa": 1e6}}),
        ("gemma4", {"arch": "gemma4", "keys": {"attention.shared_kv_layers": 0}}),
        ("gemma4", {"arch": "gemma4", "tensors": {"rope_freqs.weight": None}}),
    ],
)
def test_the_tolerance_fails_the_same_weights_with_other_keys(written, tmp_path, name, other):
    path = write_transformer(tmp_path / "m.gguf", **other)
    assert 5 * EXACT < error(read_through(opencl(path)), written(name)[1]) < 1.5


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
        pytest.param({"heads": 11, "kv_heads": 1, "head": 32}, "gpu", marks=pytest.mark.long),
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


@pytest.mark.long
@pytest.mark.parametrize(
    ("repository", "quant"), [(SMOLLM2, "Q8_0"), (GRANITE, "IQ4_XS"), (GRANITE_MOE, "Q4_K_M")]
)
def test_a_real_models_perplexity_is_at_most_a_percent_above_llamacpps(tmp_path, repository, quant):
    """Ours may be 2% lower, as llama.cpp's rounding raises its perplexity for IQ4_XS by 1.1%."""
    path = pull(tmp_path, f"{original_folder(repository)}:{quant}", "real").path

    def perplexity(backend):
        tokens, losses = backend.vocabulary.encode(topics["types"]), []
        for at in range(0, 6 * 256, 256):
            backend.truncate(0, 0)
            logits = feed(backend, 0, 0, tokens[at : at + 256])
            chosen = logits[range(256), tokens[at + 1 : at + 257]]
            losses += [np.log(np.exp(logits - chosen[:, None]).sum(axis=1))]
        return np.exp(np.mean(losses))

    assert 0.98 < perplexity(opencl(path)) / perplexity(llamacpp(path)) < 1.01


@pytest.mark.parametrize("name", ["llama2", "gpt-oss", "qwen35moe", "lfm2", "gemma4"])
def test_a_batch_of_sequences_gives_the_rows_asked_for_in_order(written, name):
    path, _ = written(name)
    spans = [
        Span(seq=2, start=0, tokens=list(range(10, 50)), logits=35),
        Span(seq=0, start=0, tokens=[7, 8, 9], logits=0),
        Span(seq=1, start=0, tokens=list(range(90, 100)), logits=2),
    ]
    truth = llamacpp(path).forward(spans).copy()
    for kernels in (None, "gpu") if name in QUICK_ON_GPU else (None,):
        assert error(opencl(path, {"kernels": kernels}).forward(spans), truth) < EXACT
