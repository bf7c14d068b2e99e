"""Real vocabularies, rebuilt from llama.cpp's test files and checked against the originals."""

import json
import struct
import unicodedata
from functools import cache

import pytest
import sentencepiece
import transformers
from gguf import TokenType
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from booster_backend_opencl._tokenizer import read_vocabulary
from booster_core import InvalidModel
from booster_core._text.normalization import wants_nfc
from booster_core._text.tokenizer import Tokenizer as PromptTokenizer
from support.assets import llama_cpp_models
from support.core import read_model_file
from support.vocabularies import vocabulary_of

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-\ud7ff]+", r"\p{N}"]
CHAT = "<s>[INST] Hi [/INST]Hello</s> and<s>again"


@cache
def stored(name):
    """A vocabulary file's arrays. The gguf package would take ten seconds to read each."""
    data = (llama_cpp_models() / f"ggml-vocab-{name}.gguf").read_bytes()
    arrays = {}
    for key in ("tokens", "token_type", "scores", "merges"):
        full = f"tokenizer.ggml.{key}".encode()
        if (at := data.find(full + struct.pack("<I", 9))) < 0:
            continue
        kind, count = struct.unpack_from("<IQ", data, at := at + len(full) + 4)
        at += 12
        if kind != 8:
            arrays[key] = struct.unpack_from(f"<{count}{'f' if kind == 6 else 'i'}", data, at)
            continue
        arrays[key] = []
        for _ in range(count):
            size = int.from_bytes(data[at : at + 8], "little")
            arrays[key].append(data[at + 8 : (at := at + 8 + size)].decode())
    return arrays


def rebuild(name, **options):
    arrays = stored(name)
    vocab = {text: token for token, text in enumerate(arrays["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in arrays["merges"]]
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    kinds = zip(arrays["tokens"], arrays["token_type"], strict=True)
    tokenizer.add_special_tokens([text for text, kind in kinds if kind == TokenType.CONTROL])
    return tokenizer


def start_with(tokenizer, bos):
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def converted(source, with_tokenizer, convert):
    def converted(tokenizer):
        tokenizer.save(str(source / "tokenizer.json"), pretty=False)
        return convert(with_tokenizer(source, tokenizer.get_vocab_size()))

    return converted


def assert_same_ids(converted, tokenizer, texts):
    assert [converted.encode(t) for t in texts] == [tokenizer.encode(t).ids for t in texts]


@pytest.mark.parametrize(
    ("name", "patterns", "ignore_merges", "bos"),
    [
        pytest.param("llama-bpe", [LLAMA3], True, "<|begin_of_text|>", id="llama3"),
        pytest.param("qwen2", [QWEN2], False, None, id="qwen2"),
        pytest.param("deepseek-coder", DEEPSEEK, False, None, id="deepseek-coder"),
        pytest.param("gpt-2", [], False, None, id="gpt-2"),
        # These two patterns have no vocabulary of their own here, so they borrow one.
        pytest.param("gpt-2", [LLAMA3], False, None, id="llama3 with every merge"),
        pytest.param("gpt-2", [TEKKEN], True, None, id="tekken"),
    ],
)
def test_byte_level_ids_match(name, patterns, ignore_merges, bos, converted, awkward_texts):
    tokenizer = rebuild(name, ignore_merges=ignore_merges)
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not patterns)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, as_bytes])
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if bos:
        start_with(tokenizer, bos)
    texts = [*awkward_texts, "a<|endoftext|> b<|eot_id|>\n"]
    assert_same_ids(converted(tokenizer), tokenizer, texts)


def test_decomposed_text_gets_the_ids_of_a_tokenizer_that_composes_it(converted, awkward_texts):
    tokenizer = rebuild("gpt-2")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.normalizer = normalizers.NFC()
    path = converted(tokenizer).path
    file = read_model_file(path)
    texts = [unicodedata.normalize("NFD", text) for text in awkward_texts]
    texts += ["e\u0301<|endoftext|>\u0338 >\u0338 \N{KELVIN SIGN} a\u0301\u0323"]
    for vocabulary in (vocabulary_of(path), read_vocabulary(file.read_tokenizer())):
        encode = PromptTokenizer(vocabulary, nfc=wants_nfc(file.metadata)).encode
        assert list(map(encode, texts)) == [tokenizer.encode(text).ids for text in texts]


@cache
def llama2_json():
    arrays = stored("llama-spm")
    vocab = {text: token for token, text in enumerate(arrays["tokens"])}
    scores = dict(zip(arrays["tokens"], arrays["scores"], strict=True))
    merges = transformers.tokenization_utils_base.generate_merges(vocab, scores)
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    start_with(tokenizer, "<s>")
    return tokenizer.to_str()


def llama2(prefix):
    tokenizer = Tokenizer.from_str(llama2_json())
    if prefix == "always":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prefix, split=False)
    return tokenizer


@pytest.mark.parametrize("prefix", ["always", "first", "never"])
def test_sentencepiece_style_json_ids_match(prefix, converted, awkward_texts):
    tokenizer = llama2(prefix)
    assert_same_ids(converted(tokenizer), tokenizer, [*awkward_texts, CHAT])


@pytest.mark.parametrize("prefix", ["always", "first"])
def test_sentencepiece_style_tokens_decode_to_their_text(prefix, converted, awkward_texts):
    model, text = converted(llama2(prefix)), "".join(awkward_texts)
    assert model.decode(model.encode(text)) == " " + text


def test_normalized_added_tokens_match_spaces(converted, awkward_texts):
    tokenizer = Tokenizer.from_str(llama2_json())
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.add_tokens([AddedToken("▁▁▁", normalized=True)])
    assert_same_ids(converted(tokenizer), tokenizer, awkward_texts)


@pytest.fixture
def gemma():
    tokenizer = rebuild("gemma-4", unk_token="<unk>", byte_fallback=True)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    added = ["\n", "\n\n", "▁▁", "▁▁▁", "<table>"]
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in added])
    start_with(tokenizer, "<bos>")
    return tokenizer


@pytest.mark.long
def test_gemma_ids_match(gemma, converted, awkward_texts):
    assert_same_ids(converted(gemma), gemma, [*awkward_texts, "<bos>a <table>b<eos>"])


def sentencepiece_model():
    arrays = stored("llama-spm")
    model = sentencepiece_model_pb2.ModelProto()
    for text, score, kind in zip(*(arrays[key] for key in ("tokens", "scores", "token_type"))):  # noqa: B905
        model.pieces.add(piece=text, score=score, type=kind)
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    model.normalizer_spec.remove_extra_whitespaces = False
    return model


@pytest.fixture
def from_model(source, with_tokenizer):
    def from_model(model, **settings):
        (source / "tokenizer.model").write_bytes(model.SerializeToString())
        (source / "tokenizer_config.json").write_text(json.dumps(settings))
        return with_tokenizer(source, 32064)

    return from_model


@pytest.mark.parametrize("dummy_prefix", [True, False])
def test_tokenizer_model_ids_match(dummy_prefix, from_model, convert, awkward_texts):
    model = sentencepiece_model()
    model.normalizer_spec.add_dummy_prefix = dummy_prefix
    original = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    ids = list(map(convert(from_model(model)).encode, awkward_texts))
    assert ids == original.encode(awkward_texts, add_bos=True)


def test_tokenizer_model_without_legacy_spaces_only_the_start(from_model, convert, awkward_texts):
    folder = from_model(sentencepiece_model(), legacy=False, bos_token="<s>")
    assert_same_ids(convert(folder), llama2("first"), [*awkward_texts, CHAT])


def test_tokenizer_model_gains_its_added_tokens(from_model, convert):
    folder = from_model(sentencepiece_model(), add_bos_token=False)
    folder.edit("added_tokens.json", **{"<|im_start|>": 32001})
    assert convert(folder).encode("<|im_start|>") == [32001]


def test_unigram_tokenizer_model_is_refused(from_model, convert):
    model = sentencepiece_model()
    model.trainer_spec.model_type = model.trainer_spec.UNIGRAM
    with pytest.raises(InvalidModel, match="other than plain BPE"):
        convert(from_model(model))


def test_truncated_tokenizer_model_is_refused(from_model, convert):
    folder = from_model(sentencepiece_model())
    (folder / "tokenizer.model").write_bytes((folder / "tokenizer.model").read_bytes()[:100_000])
    with pytest.raises(InvalidModel, match=r"tokenizer\.model is truncated"):
        convert(folder)


@pytest.mark.parametrize(
    "piece",
    [
        pytest.param(b"", id="no text"),
        pytest.param(b"\x0a\x01\xff", id="text that is not UTF-8"),
        pytest.param(b"\x0a\x02zq\x18\x09", id="an unknown type"),
    ],
)
def test_a_tokenizer_model_with_a_damaged_piece_is_refused(piece, from_model, convert):
    folder = from_model(sentencepiece_model())
    with (folder / "tokenizer.model").open("ab") as file:
        file.write(b"\x0a" + bytes([len(piece)]) + piece)
    with pytest.raises(InvalidModel, match="not a SentencePiece model"):
        convert(folder)


def test_a_tokenizer_model_that_ends_after_its_pieces_is_refused(from_model, convert):
    model = sentencepiece_model()
    model.ClearField("trainer_spec")
    model.ClearField("normalizer_spec")
    with pytest.raises(InvalidModel, match=r"tokenizer\.model is truncated"):
        convert(from_model(model))
