"""Files from the real `ollama create` compute what transformers does with the same weights."""

import json

import pytest
import sentencepiece
import torch
import transformers

from booster_api_ollama._models.catalog import OllamaCatalog
from booster_backend_llamacpp._native import llama
from booster_core import InvalidModel
from booster_format_gguf.header import read_header
from support.assets import SMOLLM2, original_folder
from support.logits import TOKENS, error, feed, llamacpp, opencl
from support.real_ollama import running_ollama

TEXT = "Hello there. In 2024, 12345 llamas didn't ask: (why?)"
SIZES = {
    "vocab_size": 296,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
WINDOW = {"sliding_window": 8, "query_pre_attn_scalar": 32}
GEMMA3 = WINDOW | {"num_hidden_layers": 6, "rope_theta": 5000.0, "rope_local_base_freq": 50.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LONG_ROPE = {"type": "longrope", "short_factor": [1.5] * 16, "long_factor": [9.0] * 16}
BOTH, LLAMACPP = (llamacpp, opencl), (llamacpp,)

# By transformers' class: its config, with the keys of published ones, and the backends that run it.
MODELS = {
    "Gemma3ForCausalLM": (GEMMA3, BOTH),
    "Gemma2ForCausalLM": (
        WINDOW | {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
        BOTH,
    ),
    "GemmaForCausalLM": ({}, BOTH),
    "LlamaForCausalLM": ({}, BOTH),
    "Qwen2ForCausalLM": ({}, BOTH),
    "Ministral3ForCausalLM": (
        {
            "rope_parameters": YARN
            | {"rope_theta": 10000.0, "beta_fast": 4.0, "beta_slow": 2.0, "type": "yarn"}
            | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5}
        },
        BOTH,
    ),
    "Olmo3ForCausalLM": (
        {
            "rope_theta": 500000.0,
            "sliding_window": 8,
            "layer_types": ["sliding_attention", "full_attention"],
            "rope_scaling": YARN | {"attention_factor": 1.1386},
        },
        LLAMACPP,
    ),
    "Phi3ForCausalLM": (
        {"rope_scaling": LONG_ROPE, "original_max_position_embeddings": 128},
        LLAMACPP,
    ),
    "CohereForCausalLM": ({"layer_norm_eps": 1e-5, "logit_scale": 0.5}, LLAMACPP),
}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama")) as real:
        yield real


@pytest.fixture
def convert(ollama, tmp_path, monkeypatch):
    """Has Ollama convert a folder, and returns the file that it wrote."""
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama.models))

    def convert(folder):
        (tmp_path / "Modelfile").write_text(f"FROM {folder}\n")
        ollama.run("create", "converted", "-f", tmp_path / "Modelfile")
        (model,) = OllamaCatalog().installed()
        return model.weights.location

    return convert


def save_model(folder, name, settings):
    """A tiny model with seeded weights and a SentencePiece tokenizer."""
    kind = getattr(transformers, name)
    config = json.dumps(settings | {"architectures": [name]})
    model = kind(kind.config_class(**json.loads(config), attn_implementation="eager"))
    generator = torch.Generator().manual_seed(0)
    for key, parameter in model.named_parameters():
        values = torch.randn(parameter.shape, generator=generator) * 0.15
        if "norm" in key and not name.startswith("Gemma"):  # Gemma adds this 1 itself
            values += 1
        parameter.data.copy_(values.half())
    model.save_pretrained(folder)
    (folder / "config.json").write_text(config)
    with (folder / "tokenizer.model").open("wb") as writer:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT]),
            model_writer=writer,
            model_type="bpe",
            vocab_size=SIZES["vocab_size"],
            byte_fallback=True,
            add_dummy_prefix=not name.startswith("Gemma"),
            minloglevel=2,
        )
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "Gemma3ForCausalLM" else pytest.mark.long)
        for name in MODELS
    ],
)
def test_a_converted_model_has_the_originals_logits_and_tokens(convert, tmp_path, name):
    settings, backends = MODELS[name]
    original = save_model(folder := tmp_path / "model", name, SIZES | settings)
    path = convert(folder)
    tokenizer = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    tokens = TOKENS[:100]
    truth = original(torch.tensor([tokens])).logits[0].numpy()
    for load in backends:
        backend = load(path)
        assert error(feed(backend, 0, 0, tokens), truth) < 0.005
        assert backend.vocabulary.encode(TEXT) == tokenizer.encode(TEXT)


@pytest.mark.long
def test_the_real_smollm2_gets_the_pre_tokenizer_that_ollama_does_not_know(convert):
    path = convert(folder := original_folder(SMOLLM2))
    assert read_header(path).metadata["tokenizer.ggml.pre"] == "default"
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(TEXT)
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    truth = original.requires_grad_(False)(torch.tensor([tokens])).logits[0].numpy()
    for load in BOTH:
        backend = load(path)
        assert backend.vocabulary.encode(TEXT) == tokens
        # The file keeps BF16, to which llama.cpp also rounds the inputs of each matmul.
        assert error(feed(backend, 0, 0, tokens), truth) < 0.1


@pytest.mark.long
def test_a_gemma3_with_vision_is_refused_for_llama_cpp_cannot_load_it(convert, tmp_path):
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1}
    vision |= {"num_hidden_layers": 1, "image_size": 32, "patch_size": 16}
    text = SIZES | GEMMA3
    settings = text | {"text_config": text, "vision_config": vision, "mm_tokens_per_image": 4}
    save_model(folder := tmp_path / "model", "Gemma3ForConditionalGeneration", settings)
    path = convert(folder)
    assert not llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    with pytest.raises(InvalidModel, match="holds a vision or audio encoder"):
        llamacpp(path)
