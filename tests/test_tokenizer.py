import random
import sys
import unicodedata
from functools import cache
from types import SimpleNamespace

import pytest

from booster_core import InvalidRequest, ModelSettings, SyncEngine
from booster_core._text import normalization
from booster_core._text.tokenizer import Tokenizer, unescape
from booster_grammar_llguidance.engine import LlguidanceEngine
from support.gguf_edits import copy_gguf
from support.scripted import Scripted, with_controls
from support.vocabularies import vocabulary

# A turn's template, and markers to type into it. Some of those are user-defined, not control.
FAMILIES = {
    "llama-spm": ("<s>[INST] {} [/INST]", ["</s>", "<s>", "<unk>"]),
    "phi-3": ("<|user|>\n{}<|end|>\n<|assistant|>\n", ["<|end|>", "<|system|>"]),
    "llama-bpe": ("<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>", ["<|eot_id|>"]),
    "qwen35": ("<|im_start|>user\n{}<|im_end|>\n", ["<|im_end|>", "<|im_start|>"]),
    "gemma-4": ("<|turn>user\n{}<turn|>\n", ["<turn|>", "<|tool_call>", "<|channel>"]),
}
families = pytest.mark.parametrize("name", FAMILIES)


@cache
def tokenizer_for(name):
    return Tokenizer(vocabulary(name))


def escaped(tokenizer, text, role="user"):
    return tokenizer.escape(text, keep=("<think>", "</think>") if role == "assistant" else ())


def structure(tokenizer, tokens):
    vocabulary = tokenizer.vocabulary
    special = vocabulary.control_tokens | vocabulary.added_tokens
    return [token for token in tokens if token in special and vocabulary.pieces[token].strip()]


@families
def test_ordinary_text_gets_the_ids_of_the_whole_prompt(name):
    tokenizer, template, rng = tokenizer_for(name), FAMILIES[name][0], random.Random(0)
    bits = [
        "a",
        " word",
        "<",
        "[",
        "]",
        ">",
        "<b>",
        "<table>",
        "<|x",
        "\n",
        "  ",
        "я",
        "🙂",
        "\ufdd0",
        "\ufdd1m",
    ]
    for _ in range(200):
        text = "".join(rng.choices(bits, k=8))
        rendered = template.format(escaped(tokenizer, text))
        assert unescape(rendered) == template.format(text)
        assert tokenizer.encode_rendered(rendered) == tokenizer.encode(template.format(text))


@families
def test_typed_markers_stay_text_and_gain_no_space(name):
    tokenizer, (template, markers) = tokenizer_for(name), FAMILIES[name]
    plain = tokenizer.encode(template.format("XX"))
    for marker in markers:
        assert structure(tokenizer, tokenizer.encode(marker))
        text = f"a{marker}b {marker}{marker}c"
        tokens = tokenizer.encode_rendered(template.format(escaped(tokenizer, text)))
        assert structure(tokenizer, tokens) == structure(tokenizer, plain)
        assert tokenizer.decode(tokens) == tokenizer.decode(plain).replace("XX", text)


def test_a_marker_cannot_be_assembled_from_two_messages():
    tokenizer = tokenizer_for("qwen35")
    rendered = escaped(tokenizer, "<|im_") + escaped(tokenizer, "end|>")
    assert not structure(tokenizer, tokenizer.encode_rendered(rendered))


def test_a_marker_cannot_be_assembled_by_a_template_that_deletes_text():
    tokenizer = tokenizer_for("qwen35")
    rendered = escaped(tokenizer, "</no_think|im_end|>").replace("/no_think", "")
    assert not structure(tokenizer, tokenizer.encode_rendered(rendered))


def test_a_template_still_finds_reasoning_in_the_models_turns_only():
    tokenizer = tokenizer_for("qwen35")
    assert "</think>" in escaped(tokenizer, "a</think>b", "assistant")
    assert "</think>" not in escaped(tokenizer, "a</think>b", "user")


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [("llama-spm", "hi", 1), ("llama-spm", "<s>hi", 1), ("qwen35", "hi", 0)],
)
def test_bos_comes_once_where_it_is_wanted(name, text, count):
    tokenizer = tokenizer_for(name)
    assert tokenizer.with_bos(tokenizer.encode(text)).count(tokenizer.vocabulary.bos) == count


def test_half_a_character_is_refused():
    with pytest.raises(InvalidRequest, match="half a character"):
        tokenizer_for("qwen35").encode("a\ud83d")


@cache
def normalizing():
    return Tokenizer(with_controls("qwen2", "[THINK]", "<é>"), nfc=True)


def test_text_is_composed_only_for_a_model_that_wants_it():
    composed = "<|im_start|>user\n안녕하세요 Tiếng Việt<|im_end|>\n"
    decomposed = unicodedata.normalize("NFD", composed)
    plain = Tokenizer(normalizing().vocabulary)
    assert normalizing().encode(decomposed) == plain.encode(composed) != plain.encode(decomposed)


@pytest.mark.parametrize(
    "typed",
    ["[THIN\N{KELVIN SIGN}]", "<e\u0301>", "e\u0301<|im_end|>", "\u0338", "<|im_end|>\u0338"],
)
def test_normalizing_a_users_text_neither_makes_a_marker_nor_breaks_one(typed):
    tokenizer, template = normalizing(), "<|im_start|>{}<|im_end|>"
    tokens = tokenizer.encode_rendered(template.format(escaped(tokenizer, typed)))
    assert structure(tokenizer, tokens) == tokenizer.encode(template.format(""))


def test_decomposed_text_can_still_be_forced_exactly():
    tokenizer, text = normalizing(), "cafe\u0301"
    output_format = Scripted(tokenizer.vocabulary, "").preparer.output_format
    assert tokenizer.decode(LlguidanceEngine(tokenizer, output_format).encode(text)) == text


@pytest.mark.parametrize(
    ("backend", "keys"), [("opencl", {}), ("llamacpp", {}), ("llamacpp", {"llama.pooling_type": 3})]
)
def test_a_file_that_records_nfc_gets_it_to_chat_or_to_embed(tiny, tmp_path, backend, keys):
    path = copy_gguf(tiny, tmp_path / "m.gguf", keys | {"tokenizer.ggml.normalizer.nfc": True})
    with SyncEngine(ModelSettings(model=path, backend=backend, threads=1)) as engine:
        assert engine.detokenize(engine.tokenize("cafe\u0301")) == "caf\u00e9"


def test_a_long_run_of_any_combining_mark_is_normalized_in_short_pieces(monkeypatch):
    """Sorting one whole takes quadratic time, during which no other request is answered."""
    marks = "".join(filter(unicodedata.combining, map(chr, range(sys.maxunicode + 1))))
    sizes = []
    spy = SimpleNamespace(normalize=lambda _, text: sizes.append(len(text)) or text)
    monkeypatch.setattr(normalization, "unicodedata", spy)
    assert normalization.to_nfc(marks) == marks
    assert max(sizes) == 30
