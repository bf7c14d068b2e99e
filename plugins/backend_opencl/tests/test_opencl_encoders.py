"""BERT's embedders and rerankers, against llama.cpp, and two real ones against their originals."""

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from booster_core import InvalidModel, ModelSettings, Passage
from booster_core._hooks.registry import Plugins
from support.assets import MINILM, RERANKER, original_folder
from support.core import read_model_file, start_backend
from support.logits import TOKENS, error
from support.random_transformers import write_adapter, write_transformer

CLOSE = 0.005  # llama.cpp has GELU in its tanh form, from a table of fp16
LENGTHS = (1, 3, 40, 33, 100)
TEXTS = [
    "Hi",
    "Otters hold hands while they sleep, so as not to drift apart.",
    "Smørrebrød, 東京 and Київ",
    "A ferry crosses the strait every hour. " * 25,
]


def encoder(path, backend="opencl", options=None, **settings):
    options = options or ({"flash_attention": False} if backend == "llamacpp" else {})
    settings = ModelSettings(
        model=path, backend=backend, backend_options=options, threads=2, **settings
    )
    return start_backend(Plugins(), read_model_file(path), settings).backend


def encode(model, pairs=False):
    """Several passages in one batch, and a long one alone."""

    def frame(at, length):
        return model.frame(TOKENS[at : at + length], TOKENS[:7] if pairs else None)

    several = [frame(at, length) for at, length in enumerate(LENGTHS)]
    return np.concatenate([model.encode(several), model.encode([frame(9, 490)])])


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_an_embedder_matches_llamacpp(tmp_path, pooling):
    path = write_transformer(tmp_path / "m.gguf", "bert", pooling=pooling)
    truth = encode(encoder(path, "llamacpp"))
    for kernels in (None, "portable"):
        assert error(encode(encoder(path, options={"kernels": kernels})), truth) < CLOSE


@pytest.mark.long
def test_an_embedder_matches_llamacpp_on_a_gpu(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "bert")
    truth = encode(encoder(path, "llamacpp"))
    assert error(encode(encoder(path, options={"kernels": "gpu"})), truth) < CLOSE


@pytest.mark.parametrize("name", ["position_embd.weight", "token_types.weight"])
def test_the_tolerance_fails_without_a_table(tmp_path, name):
    path = write_transformer(tmp_path / "m.gguf", "bert")
    zeros = np.zeros(read_model_file(path).read_tensors()[name].shape, "f4")
    without = write_transformer(tmp_path / "without.gguf", "bert", tensors={name: zeros})
    assert error(encode(encoder(without)), encode(encoder(path, "llamacpp"))) > 10 * CLOSE


def test_a_reranker_matches_llamacpp_and_tells_the_two_texts_apart(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "bert", pooling="rank")
    ours = encoder(path)
    truth = encode(encoder(path, "llamacpp"), pairs=True)
    assert encode(ours, pairs=True) == pytest.approx(truth, abs=0.001)
    tokens = ours.frame(TOKENS[:1], TOKENS[:7]).tokens
    assert ours.encode([Passage(tokens, len(tokens))]) != pytest.approx(truth[:1], abs=0.005)


def test_minilm_gives_the_originals_vectors(minilm):
    folder, model = original_folder(MINILM), encoder(minilm.path)
    tokenizer, original = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    vectors = model.encode([model.frame(model.vocabulary.encode(text)) for text in TEXTS])
    for text, vector in zip(TEXTS, vectors, strict=True):
        with torch.no_grad():
            truth = original(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)
        assert torch.cosine_similarity(truth, torch.from_numpy(vector)[None]) > 0.99999


def test_the_real_reranker_gives_the_originals_scores(reranker):
    folder, model = original_folder(RERANKER), encoder(reranker.path)
    query = "why do otters hold hands"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    original = AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = tokenizer([query] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        truth = original(**inputs).logits.sigmoid()
    tokenize = model.vocabulary.encode
    scores = model.encode([model.frame(tokenize(query), tokenize(text)) for text in TEXTS])
    assert scores == pytest.approx(truth.numpy(), rel=0.02)


def test_an_embedder_takes_an_adapter(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "bert")
    names = ["blk.0.attn_v.weight", "blk.1.ffn_up.weight"]
    adapters = [write_adapter(tmp_path / "a.gguf", path, names)]
    truth = encode(encoder(path, "llamacpp", adapters=adapters))
    assert error(encode(encoder(path, adapters=adapters)), truth) < CLOSE
    assert error(encode(encoder(path)), truth) > 10 * CLOSE


def test_a_vector_does_not_depend_on_its_batch_or_on_the_devices(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "bert", kind="Q8_0")
    model = encoder(path)
    expected = encode(model)
    assert np.array_equal(model.encode([model.frame(TOKENS[2:42])])[0], expected[2])
    for mode in ("layer", "head"):
        split = encoder(path, options={"split_mode": mode}, gpus=[50, 50])
        assert np.array_equal(encode(split), expected)


@pytest.mark.parametrize(
    ("passages", "message"),
    [([[5] * 513], "beyond"), ([[5]] * 17, "beyond"), ([[]], "beyond"), ([[260]], "from 0 to 259")],
)
def test_passages_that_would_send_a_kernel_astray_are_refused(tmp_path, passages, message):
    model = encoder(write_transformer(tmp_path / "m.gguf", "bert"))
    with pytest.raises(ValueError, match=message):
        model.encode([Passage(tokens, len(tokens)) for tokens in passages])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"keys": {"pooling_type": 9}}, "pooling type 9"),
        ({"keys": {"context_length": 513}}, "table of positions is shorter"),
        ({"pooling": "rank", "keys": {"classifier.activation": "gelu"}}, "another function"),
        (
            {"pooling": "rank", "tensors": {"cls.output.weight": None, "cls.output.bias": None}},
            "no head for one score",
        ),
    ],
)
def test_an_encoder_that_cannot_be_run_is_named(tmp_path, model, message):
    with pytest.raises(InvalidModel, match=message):
        encoder(write_transformer(tmp_path / "m.gguf", "bert", **model))
