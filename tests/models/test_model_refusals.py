"""Files that would fail or compute wrongly are refused, with the cause and a pull that works."""

import json

import numpy as np
import pytest

from booster_cmd_models.pull import pull as pull_model
from booster_core import InvalidModel
from booster_format_gguf.problems import pull_advice
from support.core import read_model_file
from support.gguf_edits import copy_gguf
from support.server import booster
from support.tiny_models import TOKENS, write_tiny_model

VECTOR = np.ones(32, np.float32)
VISION = {"v.blk.0.attn_q.weight": VECTOR}
POOLER = {"cls.weight": np.ones((32, 32), np.float32)}
CLASSIFIER = {"cls.output.weight": np.ones((1, 32), np.float32)}
ENCODER = "a vision or audio encoder"

# Ollama's architecture, what its file has, the cause that is named, and the family to pull.
LAYOUTS = [
    ("gemma3", VISION, ENCODER, "gemma"),
    ("gemma3", {"dense.0.weight": VECTOR}, "dense.0.weight", "embeddinggemma"),
    (
        "gemma3n",
        {"per_layer_token_embd.weight": np.ones((len(TOKENS) - 1, 32), np.float32)},
        "different sizes",
        "gemma-3n",
    ),
    ("gemma4", {"a.blk.0.attn_q.weight": VECTOR}, ENCODER, "gemma-4"),
    ("gemma4", {"blk.0.ffn_gate_inp.per_expert_scale": VECTOR}, "per_expert_scale", "gemma-4"),
    ("gptoss", {}, "'gptoss'", "gpt-oss"),
    ("qwen35", VISION, ENCODER, "Qwen3.5"),
    ("qwen35moe", {"mtp.fc.weight": VECTOR}, "mtp.fc.weight", "Qwen3.5-35B"),
    ("qwen3next", {"blk.0.ssm_dt": VECTOR}, "blk.0.ssm_dt", "Next"),
    ("qwen25vl", VISION, "'qwen25vl'", "Qwen2.5-VL"),
    ("qwen3vl", VISION, ENCODER, "Qwen3-VL"),
    ("qwen3vlmoe", VISION, ENCODER, "Qwen3-VL-30B"),
    ("mistral3", {"mm.linear_1.weight": VECTOR}, ENCODER, "Ministral"),
    ("llama4", VISION, ENCODER, "Llama-4"),
    ("mllama", VISION, "'mllama'", "VL"),
    ("lfm2", {}, "output_norm.weight", "LFM2"),
    ("laguna", {"blk.0.attn_g.weight": VECTOR}, "attn_g", "Laguna"),
    ("deepseekocr", VISION, "'deepseekocr'", "DeepSeek-OCR"),
    ("glmocr", VISION, "'glmocr'", "GLM-OCR"),
    ("nemotron_h_moe", {"blk.1.ffn_latent_in.weight": VECTOR}, "ffn_latent_in", "Nemotron"),
    ("nemotron_h_omni", VISION, "'nemotron_h_omni'", "Omni"),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture
def write(tiny, tmp_path):
    def write(architecture, tensors, keys=(), **options):
        path = tmp_path / "model.gguf"
        return copy_gguf(tiny, path, keys, tensors, architecture=architecture, **options)

    return write


@pytest.mark.parametrize(("architecture", "tensors", "cause", "family"), LAYOUTS)
def test_a_layout_of_ollamas_is_refused_with_a_pull(write, architecture, tensors, cause, family):
    problem = read_model_file(write(architecture, tensors)).problem
    difference, _, repository = problem.partition("booster pull hf.co/")
    assert cause in difference
    assert family in repository


@pytest.mark.parametrize(
    ("architecture", "tensors"),
    [
        ("gemma3n", {"per_layer_token_embd.weight": np.ones((len(TOKENS), 32), np.float32)}),
        ("gpt-oss", {}),
        ("qwen35", {"blk.0.ssm_dt.bias": VECTOR, "blk.2.nextn.enorm.weight": VECTOR}),
        ("lfm2", {"output_norm.weight": None, "token_embd_norm.weight": VECTOR}),
        ("laguna", {"blk.0.attn_gate.weight": VECTOR}),
        ("bert", POOLER | CLASSIFIER),
        ("jina-bert-v2", {"cls.weight": np.ones((1, 32), np.float32)}),
        ("qwen3", CLASSIFIER),
    ],
)
def test_llama_cpps_own_layouts_and_rerankers_are_not_refused(write, architecture, tensors):
    assert read_model_file(write(architecture, tensors)).problem is None


def test_a_classifier_under_the_poolers_name_is_no_pooler(write):
    path = write("bert", {"cls.weight": np.ones((2, 32), np.float32)})
    assert "lost its pooler" in read_model_file(path).problem


@pytest.mark.parametrize("name", [None, "default"])
def test_a_pre_tokenizer_that_cannot_be_told_is_not_guessed(write, name):
    keys = {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": name}
    assert "does not name its pre-tokenizer" in read_model_file(write("llama", {}, keys)).problem


def test_a_bert_that_embeds_needs_no_pooler(write):
    assert read_model_file(write("bert", CLASSIFIER, {"bert.pooling_type": 1})).problem is None


@pytest.mark.parametrize(
    ("architecture", "billions", "repository"),
    [
        ("gemma3", 4.3, "ggml-org/gemma-3-4b-it-GGUF"),
        ("gemma3", 27.4, "ggml-org/gemma-3-27b-it-GGUF"),
        ("gptoss", 116.8, "ggml-org/gpt-oss-120b-GGUF"),
        ("unheard-of", 1, "OWNER/REPO"),
    ],
)
def test_the_pull_is_of_the_same_size(architecture, billions, repository):
    assert pull_advice(architecture, int(billions * 1e9)).endswith(f"pull hf.co/{repository}")


def test_the_commands_give_the_refusal(write):
    path = write("bert", CLASSIFIER, {"bert.attention.causal": False})
    pull = "booster pull hf.co/cross-encoder/ms-marco-MiniLM-L6-v2"
    served = booster("serve", "--model", path, "--port", 0)
    assert served.returncode
    assert "has lost its pooler" in served.stderr
    assert pull in served.stderr
    fit = json.loads(booster("fit", path, "--json").stdout)
    assert (fit["serve"], fit["possible"]) == (None, None)
    assert pull in fit["refusals"]["llamacpp"]


def test_a_reranker_that_names_its_original_gets_that_pull(write):
    path = write("bert", CLASSIFIER, {"general.source.url": "https://huggingface.co/own/ranker"})
    assert read_model_file(path).problem.endswith("pooler: booster pull hf.co/own/ranker")


@pytest.mark.parametrize(
    ("architecture", "tensors", "cause"),
    [("bert", CLASSIFIER, "lost its pooler"), ("gptoss", {}, "only Ollama reads")],
)
def test_a_download_ends_at_the_header(write, hub, pull, store, architecture, tensors, cause):
    # A header of many chunks, of which the first cannot be judged.
    data = write(architecture, tensors, {"general.description": "x" * 300_000}).read_bytes()
    hub.publish("own/model", {"model-F32.gguf": data})
    hub.stall_after = len(data) // 2  # the rest never comes
    with pytest.raises(InvalidModel, match=f"model-F32.gguf cannot run: .*{cause}"):
        pull("own/model")
    assert len(hub.downloads) == 1
    assert not [path for path in store.root.rglob("*") if path.suffix in (".part", ".gguf")]


def test_a_split_reranker_is_judged_by_all_its_parts(write, hub, pull):
    def publish(tensors):
        first = write("bert", tensors, split=22)
        parts = {path.name: path.read_bytes() for path in first.parent.glob("model-0*")}
        hub.publish("own/model", parts)
        return first

    first = publish(CLASSIFIER | POOLER)
    tensors = read_model_file(first).read_tensors()
    assert tensors["cls.output.weight"].path == first != tensors["cls.weight"].path
    assert pull("own/model").changed
    publish({"filler": VECTOR} | CLASSIFIER)
    with pytest.raises(InvalidModel, match="lost its pooler"):
        pull("own/model")


def test_a_local_file_is_refused_before_it_is_copied(write, store):
    steps = []
    with pytest.raises(InvalidModel, match="only Ollama reads"):
        pull_model(str(write("gptoss", {})), store, steps.append)
    assert steps == []
