"""BERT models that embed or rerank, against transformers."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from booster_core import InvalidModel
from booster_import_safetensors._importer import SafetensorsImporter
from support.assets import MINILM, RERANKER, original_folder
from support.core import read_model_file

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
POOLING, MODULES = "1_Pooling/config.json", "modules.json"
IDS = [101, 7592, 1010, 2088, 999, 102]
TEXTS = [
    "A man is eating a piece of bread.",
    "How do I reverse a linked list in C++?",
    "Ça coûte 12,50 € à ZÜRICH, dit Ångström.",
    "你好，世界。こんにちは、がぎぐ",
    "Привет, МИР! Γειά σου. مرحباً",
    " tabs\tand\r\nlines, unaffable don't 👩‍👩‍👧 a\u200bb e\u0301 ½ [MASK] ##ing",
]


@pytest.fixture
def embedder(shrink):
    return shrink(MINILM, "bert", **TINY)


@pytest.fixture
def classifier(shrink):
    return shrink(RERANKER, "bert", "ForSequenceClassification", num_labels=1, **TINY)


def states(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).last_hidden_state[0].numpy()


def test_minilm_gives_the_originals_vectors_at_the_default_type(minilm, convert):
    folder, file = original_folder(MINILM), read_model_file(minilm.path)
    assert (file.task, file.trained_context, file.quant) == ("embed", 256, "F16")
    converted, original = (
        convert(folder, file.quant),
        transformers.AutoModel.from_pretrained(folder),
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text in TEXTS:
        ours = converted.pooled(converted.encode(text), 384)
        theirs = states(original, tokenizer(text).input_ids).mean(0)
        assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.9999, text


def test_the_reranker_gives_the_originals_score(convert):
    folder = original_folder(RERANKER)
    converted = convert(folder)
    file = read_model_file(converted.path)
    assert (file.task, file.trained_context) == ("rerank", 512)
    ids = converted.encode("Where is Berlin? [SEP] Berlin is in Germany.")
    original = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():  # as one segment, since a second is the backend's to add
        expected = original(torch.tensor([ids])).logits.item()
    assert converted.pooled(ids, 1)[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("changes", "row"),
    [
        ({"pooling_mode_cls_token": "true", "pooling_mode_mean_tokens": False}, 0),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, -1),
        ({"pooling_mode": "cls"}, 0),
    ],
)
def test_the_pooling_is_honoured(embedder, convert, changes, row):
    embedder.edit(POOLING, **changes)
    expected = states(embedder.original, IDS)[row]
    np.testing.assert_allclose(convert(embedder).pooled(IDS, 32), expected, atol=0.01)


def test_an_old_plain_bert_takes_the_mean_over_all_its_positions(embedder, convert):
    for name in (MODULES, "sentence_bert_config.json"):
        (embedder / name).unlink()
    with embedder.weights() as tensors:
        for name in list(tensors):
            old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            tensors[f"bert.{old}"] = tensors.pop(name)
    converted = convert(embedder)
    expected = states(embedder.original, IDS).mean(0)
    np.testing.assert_allclose(converted.pooled(IDS, 32), expected, atol=0.01)
    assert read_model_file(converted.path).trained_context == 512


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_lower_case": False},
        {"strip_accents": False},
        {"do_lower_case": False, "strip_accents": True},
    ],
)
def test_ids_follow_the_tokenizers_case_and_accents(embedder, convert, settings):
    embedder.edit("tokenizer_config.json", **settings)
    tokenizer, converted = (
        transformers.AutoTokenizer.from_pretrained(embedder.path),
        convert(embedder),
    )
    assert [converted.encode(text) for text in TEXTS] == tokenizer(TEXTS).input_ids


@pytest.mark.long
def test_a_multilingual_models_unigram_gives_the_originals_ids(embedder, convert):
    path = hf_hub_download(MULTILINGUAL, "tokenizer.json")
    shutil.copyfile(path, embedder / "tokenizer.json")
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        (embedder / name).unlink()
    embedder.edit(vocab_size=250037)
    with embedder.weights() as tensors:
        tensors["embeddings.word_embeddings.weight"] = torch.zeros(250037, 32)
    texts = [*TEXTS, "안녕하세요  नमस्ते ﬁ ﾊﾝ \U00013000 ", ""]
    tokenizer, converted = Tokenizer.from_file(path), convert(embedder)
    assert [converted.encode(text) for text in texts] == [tokenizer.encode(t).ids for t in texts]


def test_an_embedding_model_that_is_no_bert_is_not_taken_for_a_generator(tiny):
    (tiny / MODULES).write_text("[]")
    with pytest.raises(InvalidModel, match="only bert models"):
        SafetensorsImporter().check(tiny.path)


def test_sentence_transformers_may_lower_the_case_first(embedder, convert):
    embedder.edit("tokenizer_config.json", do_lower_case=False)
    embedder.edit("sentence_bert_config.json", do_lower_case=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(embedder.path)
    assert convert(embedder).encode(TEXTS[2]) == tokenizer(TEXTS[2].lower()).input_ids


def test_files_as_people_save_them_give_the_same_model(embedder, convert):
    clean = convert(embedder).path.read_bytes()
    (embedder / "tokenizer.json").unlink()
    embedder.edit("sentence_bert_config.json", max_seq_length="256")
    for name in ("vocab.txt", MODULES, POOLING):
        data = (embedder / name).read_bytes()
        (embedder / name).write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert convert(embedder).path.read_bytes() == clean


def test_the_pooling_is_fetched_but_no_other_modules_weights():
    wanted = ["config.json", MODULES, "vocab.txt", POOLING, "model.safetensors"]
    assert SafetensorsImporter().select([*wanted, "2_Dense/model.safetensors"]) == wanted


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("config.json", {"hidden_act": "relu"}, "activation 'relu'"),
        ("config.json", {"position_embedding_type": "relative_key"}, "'relative_key' position"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"auto_map": {"AutoModel": "x.Y"}}, "auto_map"),
        (POOLING, {"pooling_mode_max_tokens": True}, "pooling by mean and max_tokens"),
        (POOLING, {"pooling_mode": "weightedmean"}, "pooling by weightedmean"),
        ("config_sentence_transformers.json", {"truncate_dim": 8}, "cuts vectors to 8"),
        (
            "config_sentence_transformers.json",
            {"prompts": {"q": "query: "}, "default_prompt_name": "q"},
            "puts 'query: ' before",
        ),
    ],
)
def test_what_would_change_the_vectors_is_refused_early(embedder, name, changes, message):
    embedder.edit(name, **changes)
    with pytest.raises(InvalidModel, match=message):
        SafetensorsImporter().check(embedder.path)


@pytest.mark.parametrize("kind", ["sentence_transformers.models.Dense", "custom.Normalize"])
def test_another_module_is_refused_by_name(embedder, kind):
    (embedder / MODULES).write_text(json.dumps([*embedder.read(MODULES)[:2], {"type": kind}]))
    with pytest.raises(InvalidModel, match=f"{kind.split('.')[-1]} module"):
        SafetensorsImporter().check(embedder.path)


def test_a_missing_pooling_folder_is_not_guessed(embedder):
    (embedder / POOLING).unlink()
    with pytest.raises(InvalidModel, match=f"{POOLING} is missing"):
        SafetensorsImporter().check(embedder.path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id2label": {"0": "no", "1": "maybe", "2": "yes"}}, "3 labels"),
        ({"architectures": ["BertForMaskedLM"]}, "BertForMaskedLM, which neither"),
        ({"sentence_transformers": {"activation_fn": "torch.nn.Tanh"}}, "Tanh"),
    ],
)
def test_a_head_that_is_no_rerankers_is_refused(classifier, changes, message):
    classifier.edit(**changes)
    with pytest.raises(InvalidModel, match=message):
        SafetensorsImporter().check(classifier.path)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("tokenizer.json", {"model": {"type": "BPE"}}, "BPE model, not WordPiece"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "NFKC"),
        ("tokenizer_config.json", {"tokenize_chinese_chars": False}, "Chinese"),
    ],
)
def test_a_tokenizer_that_would_differ_is_refused(embedder, convert, name, changes, message):
    embedder.edit(name, **changes)
    with pytest.raises(InvalidModel, match=message):
        convert(embedder)
