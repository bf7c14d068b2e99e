"""WordPiece, Unigram and the framing of passages, against the models' original tokenizers."""

import random
from functools import cache

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, normalizers

from booster_backend_opencl._tokenizer import read_vocabulary
from booster_backend_opencl._tokenizer.encoders import Framing
from booster_core import BoosterError, InvalidModel, Passage
from support.assets import MINILM, llama_cpp_models, original_folder
from support.core import read_model_file
from support.vocabularies import vocabulary

BERT, XLM_R = "bert-bge", "nomic-bert-moe"
FRAGMENTS = [
    *("Hello", "tokenization", "Déjà", "İ", "ΣΟΦΟΣ", "한국어", "हिन्दी", "ภาษาไทย", "北京。"),
    *("ｶﾞ", "①", "ﬃ", "o\u0308", "Ёж", "🦙", "𒀀𒀁", "12.5%", ",", "##s", "▁", "z" * 101),
    *("[SEP]", "[cls]", "[unused1]", "</s>", "<mask>", "[PAD250010]"),
    *(" ", " ", " ", "  ", "\n", "\t", "\xa0", "\u3000", "\u200d", "\0", "\x1f", "\x85", "\ufffd"),
]


@cache
def file_keys(name):
    return read_model_file(llama_cpp_models() / f"ggml-vocab-{name}.gguf").read_tokenizer()


def keys_of(name, **changes):
    keys = file_keys(name) | {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    return {key: value for key, value in keys.items() if value is not None}


def small_unigram(**changes):
    """XLM-RoBERTa's commonest tokens, which load much sooner than all of them."""
    arrays = ("tokens", "scores", "token_type")
    common = {key: file_keys(XLM_R)[f"tokenizer.ggml.{key}"][:3000] for key in arrays}
    return keys_of(XLM_R, **common | changes)


def original_bert():
    original = Tokenizer.from_file(str(original_folder(MINILM) / "tokenizer.json"))
    original.no_padding()
    original.no_truncation()
    return original


def assert_same_ids(ours, original):
    rng = random.Random(0)
    texts = ["".join(rng.choices(FRAGMENTS, k=10)) for _ in range(300)]
    unmarked = [text for text in FRAGMENTS if text not in ("[SEP]", "</s>", "<mask>")]
    for text in ("", *texts, "".join(rng.choices(unmarked, k=20_000))):
        expected = original.encode(text, add_special_tokens=False).ids
        assert ours.encode(text) == expected, ascii(text[:200])


def assert_same_fields(ours, name):
    reference = vocabulary(name)
    assert vars(ours) | {"encode": reference.encode} == vars(reference)


def test_wordpiece_has_the_fields_that_llama_cpp_reads():
    assert_same_fields(read_vocabulary(keys_of(BERT)), BERT)


@pytest.mark.parametrize(
    ("lowercase", "strip_accents"), [(None, None), (False, None), (True, False), (False, True)]
)
def test_wordpiece_gives_the_originals_ids(lowercase, strip_accents):
    original = original_bert()
    original.normalizer = normalizers.BertNormalizer(
        lowercase=lowercase is not False, strip_accents=strip_accents
    )
    changes = {"normalizer.lowercase": lowercase, "normalizer.strip_accents": strip_accents}
    assert_same_ids(read_vocabulary(keys_of(BERT, **changes)), original)


@pytest.mark.long
def test_unigram_gives_the_originals_ids_and_frames_a_pair_as_it_does():
    path = hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json")
    original, keys = Tokenizer.from_file(path), keys_of(XLM_R, add_sep_token=True)
    ours = read_vocabulary(keys)
    assert_same_fields(ours, XLM_R)
    assert_same_ids(ours, original)
    passage = Framing(keys, ours).frame(ours.encode("Wer?"), ours.encode("Никто."))
    assert passage.tokens == original.encode("Wer?", "Никто.").ids


@pytest.mark.parametrize(
    ("squeezes", "spelled"), [(True, b" the first 1"), (False, b" the   first 1 ")]
)
def test_unigram_normalizes_text(squeezes, spelled):
    ours = read_vocabulary(small_unigram(remove_extra_whitespaces=squeezes))
    assert b"".join(ours.pieces[token] for token in ours.encode("the \n ﬁrst ① ")) == spelled


def test_unigram_makes_no_control_token_out_of_look_alikes():
    ours = read_vocabulary(small_unigram())
    assert ours.eos in ours.encode("</s>")
    assert ours.eos not in ours.encode("＜/s＞")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"add_space_prefix": False}, "without a space before each word.*llamacpp backend"),
        ({"precompiled_charsmap": [255] * 9}, "charsmap is truncated"),
        ({"precompiled_charsmap": b"\4\0\0\0\0\0\0\0\xff"}, "charsmap is not a SentencePiece"),
        ({"precompiled_charsmap": "abc"}, "charsmap must be a list of integers"),
        ({"unknown_token_id": 3000}, "unknown_token_id names token 3000"),
    ],
)
def test_a_unigram_that_cannot_be_used_is_refused(changes, message):
    with pytest.raises(InvalidModel, match=message):
        read_vocabulary(small_unigram(**changes))


def test_a_normalizer_that_points_outside_itself_fails_with_an_ordinary_error():
    ours = read_vocabulary(small_unigram(precompiled_charsmap=b"\4\0\0\0\0\0\0\0a"))
    with pytest.raises(BoosterError, match="tokenizer failed"):
        ours.encode("text")


def test_bert_frames_a_pair_as_the_original_whatever_the_flags():
    keys = keys_of(BERT, add_bos_token=False, add_eos_token=False, add_sep_token=True)
    ours = read_vocabulary(keys)
    framing, expected = Framing(keys, ours), original_bert().encode("Who?", "Nobody at all.")
    passage = framing.frame(ours.encode("Who?"), ours.encode("Nobody at all."))
    assert passage == Passage(expected.ids, expected.type_ids.count(0))
    assert framing.frame([7]) == Passage([101, 7, 102], 3)
    assert framing.has_segments


@pytest.mark.parametrize(
    ("flags", "empty", "pair"),
    [
        ({"add_sep_token": True}, [0, 2], Passage([0, 7, 2, 2, 8, 2], 4)),
        ({"add_eos_token": None}, [0, 2], Passage([0, 7, 2, 8, 2], 3)),
        ({"add_bos_token": False, "add_eos_token": False}, [2], Passage([7, 8], 1)),
    ],
)
def test_roberta_frames_as_its_flags_say(flags, empty, pair):
    keys = small_unigram(**flags)
    framing = Framing(keys, read_vocabulary(keys))
    assert framing.frame([]) == Passage(empty, len(empty))
    assert framing.frame([7], [8]) == pair
    assert not framing.has_segments
