"""The tokenizer, against llama.cpp's fixtures and against llama.cpp itself."""

import dataclasses
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import gguf
import pytest
from gguf.vocab import bytes_to_unicode

from booster_backend_opencl._tokenizer import chunking, read_vocabulary
from booster_backend_opencl._tokenizer.pre_tokenizers import PRE_TOKENIZERS
from booster_core import InvalidModel, Vocabulary
from support.assets import llama_cpp_models
from support.core import read_model_file
from support.vocabularies import vocabulary_of

WITH_ANSWERS = [
    *("llama-spm", "phi-3", "llama-bpe", "qwen2", "qwen35", "gpt-2", "mpt", "falcon"),
    *("starcoder", "refact", "deepseek-llm", "deepseek-coder"),
    *(pytest.param(name, marks=pytest.mark.long) for name in ("command-r", "gemma-4")),
]
FIXTURES = [*WITH_ANSWERS, "aquila", "baichuan", "gpt-neox"]
DISTINCT_PRE_TOKENIZERS = [*{id(row): name for name, row in PRE_TOKENIZERS.items()}.values()]
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
LETTERS = bytes_to_unicode()

SAMPLES = [
    "",
    " ",
    "Hello, world! It's 12:45, and they'RE sure I'LL pay $1,234,567.890 (50%).",
    'def f(x_1):\r\n\tif x_1 >= 0x1F:  # why?\n        return {"a": [x**2, ~x | 3]}\n\n\n',
    "<table><tr><td>getHTTPResponseCode</td> </tr></table> https://a.example/b/\n/c?d=`e`^",
    "🦙 👩‍👩‍👧‍👦 🏳️‍🌈 ❤️❤️ 🇺🇦 1️⃣",
    "Привет, МИР! ПриВет Γειά σου ǅemal İstanbul straße ſ 'ſ e\u0301\u0301 Tiếng Việt",
    "你好，世界。１２３　こんにちは、カタカナ 안녕하세요 ‘引用’ 𠀀",
    "مرحبا ١٢٣٤ שלום नमस्ते दुनिया สวัสดีครับ ᲛᲗ ქართული Ⅻ ½ ²³ 𝐀𝐛",
    "a\x00b\x04\x1c\x1f\x7f\x85\xa0\xad\u1680\u2003\u2028\u200b\ufeff\ufdd0\ufffd\U0010ffff",
    "▁a▁▁b ▁ Ġ Ċ <0x0A>",
    "a" * 300 + " " * 300 + "7" * 300 + "\n" * 70 + "=" * 300 + "\t" * 70,
]
FRAGMENTS = [
    *("the", " The", "ABC", "camelCase", "'s", "'T", "'re", "'Ve", "'ll", "'d", "'M", "'"),
    *("1", "23", "4567", " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\v", "\f", " \n"),
]
CHARACTERS = sorted({*"".join(SAMPLES), *map(chr, range(128))})


def random_texts(specials=(), count=100):
    rng = random.Random(0)
    specials = rng.sample(specials, min(len(specials), 40))
    halves = [half for text in specials for half in (text[: len(text) // 2], text[1:])]
    pools = [pool for pool in (FRAGMENTS, FRAGMENTS, CHARACTERS, specials, halves) if pool]
    return [
        "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randrange(1, 40)))
        for _ in range(count)
    ]


def fixture_path(name):
    return llama_cpp_models() / f"ggml-vocab-{name}.gguf"


@cache
def ours(path):
    file = read_model_file(path)
    return read_vocabulary(file.read_tokenizer(), name=file.metadata.get("general.name", ""))


def assert_same_fields(path):
    for field in dataclasses.fields(Vocabulary):
        if field.name != "encode":
            found, expected = (getattr(read(path), field.name) for read in (ours, vocabulary_of))
            assert found == expected, field.name


def assert_same_ids(path, *texts):
    reference = vocabulary_of(path)
    special = sorted(reference.control_tokens | reference.added_tokens)
    specials = [reference.pieces[token].decode() for token in special]
    for text in (*texts, *SAMPLES, *random_texts(), *random_texts(specials)):
        assert ours(path).encode(text) == reference.encode(text), ascii(text)


def assert_same(path, *texts):
    assert_same_fields(path)
    assert_same_ids(path, *texts)


def prefixed(keys):
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}


def fixture_keys(name):
    keys = read_model_file(fixture_path(name)).read_tokenizer()
    return {key.removeprefix("tokenizer.ggml."): value for key, value in keys.items()}


@pytest.fixture
def write(tmp_path):
    def write(keys):
        writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "llama")
        add = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
        for key, value in prefixed(keys).items():
            add.get(type(value), writer.add_array)(key, value)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return tmp_path / "vocabulary.gguf"

    return write


def spell(data):
    return "".join(LETTERS[byte] for byte in data).encode()


def small_bpe(extra=(), **changes):
    """Every byte, `ab`, and the (text, type) pairs in `extra`."""
    tokens = [*(spell([byte]) for byte in range(256)), b"ab", *(text.encode() for text, _ in extra)]
    types = [NORMAL] * 257 + [kind for _, kind in extra]
    keys = {"model": "gpt2", "pre": "gpt-2", "merges": [b"a b"]}
    return keys | {"tokens": tokens, "token_type": types} | changes


def small_sentencepiece(**changes):
    tokens = [b"<unk>", b"<s>", b"</s>", *(b"<0x%02X>" % byte for byte in range(256))]
    types = [UNKNOWN, CONTROL, CONTROL, *[BYTE] * 256]
    return {"model": "llama", "tokens": tokens, "token_type": types} | changes


@cache
def small_gemma4():
    """Gemma 4's first tokens, its single characters of ASCII, and the one that spans a space."""
    keys = fixture_keys("gemma-4")
    pairs = enumerate(zip(keys["tokens"], keys["token_type"], strict=True))
    extra = {"▁".encode(), ">▁</".encode()}
    types = {
        text: kind for at, (text, kind) in pairs if at < 3000 or len(text) == 1 or text in extra
    }
    merges = [merge for merge in keys["merges"] if merge.replace(b" ", b"") in types]
    tokens = {"tokens": list(types), "token_type": list(types.values()), "merges": merges}
    return {"model": "gemma4", "bos_token_id": 2, "eos_token_id": 1} | tokens


@cache
def revealing_bpe():
    """Any two bytes that meet in the test texts merge, so a cut in the wrong place shows.

    A real vocabulary hides most such mistakes, having no merges across its own cuts.
    """
    texts = [text.encode() for text in (*SAMPLES, *random_texts())]
    pairs = sorted({pair for text in texts for pair in pairwise(text)})
    random.Random(0).shuffle(pairs)
    unreachable = [b"Hello", spell(b" world"), b"the"]
    tokens = [*(spell([byte]) for byte in range(256)), *map(spell, pairs), *unreachable]
    merges = [spell([left]) + b" " + spell([right]) for left, right in pairs]
    return {"model": "gpt2", "tokens": tokens, "merges": merges}


@pytest.mark.parametrize("name", WITH_ANSWERS)
def test_gives_the_ids_recorded_with_a_fixture(name):
    path = fixture_path(name)
    separator = "\n__ggml_vocab_test__\n"
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator)
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    found = [ours(path).encode(text) for text in texts.split(separator)]
    assert found == [list(map(int, line.split())) for line in lines]


@pytest.mark.parametrize("name", FIXTURES)
def test_a_fixture_has_the_fields_that_llama_cpp_reads(name):
    assert_same_fields(fixture_path(name))


@pytest.mark.parametrize("name", FIXTURES)
def test_a_fixture_encodes_as_in_llama_cpp(name):
    assert_same_ids(fixture_path(name))


@pytest.mark.long
def test_gemma_4_takes_runs_of_white_space_as_llama_cpp_does():
    runs = [f"a{space * length}b" for space in "\n\t " for length in range(1, 70)]
    assert_same_ids(fixture_path("gemma-4"), "<b> </b> </s> > <", *runs)


def test_a_part_of_gemma_4_matches_llama_cpp_and_always_wants_bos(write):
    path = write(small_gemma4() | {"add_bos_token": False})
    assert_same(path, "<b> </b> > <", "a" + "\n" * 40 + "b", "<|turn>user\nHi<turn|>\n")
    assert ours(path).wants_bos


@pytest.mark.long
@pytest.mark.parametrize("model", ["granite", "granite_moe"])
def test_granite_matches_llama_cpp(request, model):
    chat = "<|start_of_role|>user<|end_of_role|>Hi<|end_of_text|>\n<tool_call>"
    assert_same(request.getfixturevalue(model).path, chat)


def test_a_harmony_answer_goes_on_after_the_end_of_a_message(write):
    names = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"]
    path = write(small_bpe([(name, CONTROL) for name in names], pre="gpt-4o", eos_token_id=262))
    assert (ours(path).end_tokens, ours(path).added_tokens) == ({261, 262}, {257, 258, 259, 260})
    assert_same(path, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|return|>")


def test_smollm2_matches_llama_cpp(smollm2):
    assert_same(smollm2, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize("pre", [*PRE_TOKENIZERS, None])
def test_a_pre_tokenizer_cuts_where_llama_cpp_does(write, pre):
    assert_same(write(revealing_bpe() | {"pre": pre}))


@pytest.mark.parametrize("pre", DISTINCT_PRE_TOKENIZERS)
def test_chunks_of_a_long_text_end_where_words_do(monkeypatch, pre):
    assert_chunks_change_nothing(monkeypatch, revealing_bpe() | {"pre": pre})


def test_chunks_of_a_long_text_end_where_gemma_4_merges_nothing(monkeypatch):
    assert_chunks_change_nothing(monkeypatch, small_gemma4())


def assert_chunks_change_nothing(monkeypatch, keys):
    encode = read_vocabulary(prefixed(keys)).encode
    texts = [*SAMPLES, *random_texts(), "a > </b> </c>"]
    whole = list(map(encode, texts))
    monkeypatch.setattr(chunking, "_CHUNK_CHARACTERS", 0)  # so that every safe cut is made
    assert list(map(encode, texts)) == whole


def test_tekken_matches_llama_cpp_on_a_real_vocabulary(write):
    assert_same(write(fixture_keys("gpt-2") | {"pre": "tekken"}))


def test_a_gemma_like_vocabulary_matches_llama_cpp(write):
    keys = fixture_keys("llama-spm") | {"add_space_prefix": False}
    runs = [space * length for space in "\n\t " for length in range(1, 32) if space * length != " "]
    added = [*runs, "<table>", "<td>", "</td>", *(f"<unused{n}>" for n in range(6300))]
    extra = dict.fromkeys([*added, "<end_of_turn>"], USER_DEFINED)
    extra |= {"<start_of_turn>": CONTROL, ">▁": NORMAL, ">▁</": NORMAL}
    keys["tokens"] += [text.encode() for text in extra]
    keys["token_type"] += extra.values()
    keys["scores"] += [0.0] * len(extra)
    assert_same(write(keys), "<unused6299><unused6300><unused0000> <b> </b>", "<end_of_turn>\n a")


def test_sentencepiece_merges_across_spaces_if_its_tokens_do(write):
    words = [text.encode() for text in ("▁", "a", "b", "]", "▁a", "a▁", "a▁b", "]▁", "▁▁", "aa")]
    keys = small_sentencepiece(scores=[0] * 259 + [-(n % 3) for n in range(len(words))])
    keys["tokens"] += words
    keys["token_type"] += [NORMAL] * len(words)
    rng = random.Random(0)
    assert_same(write(keys), *("".join(rng.choices("aab]  ", k=20)) for _ in range(200)))


def test_sentencepiece_takes_a_plain_character_for_a_missing_byte_token(write):
    keys = small_sentencepiece()
    keys["tokens"][3 + 9], keys["token_type"][3 + 9] = b"\t", NORMAL
    assert_same(write(keys))


def test_the_longer_of_two_overlapping_special_tokens_wins(write):
    path = write(small_bpe([("<a", CONTROL), ("a>>", USER_DEFINED)]))
    assert ours(path).encode("<a>><a>") == [ord("<"), 258, 257, ord(">")]
    assert_same(path)


@pytest.mark.parametrize("kind", [NORMAL, CONTROL, USER_DEFINED, UNUSED])
@pytest.mark.parametrize(
    "names",
    [
        "</s> <eos> [EOS] <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] <|eot|> <|eot_id|>",
        "<|eom_id|> <|end|> <|im_end|> <end_of_turn> <end_of_utterance> <｜end▁of▁sentence｜>",
        "<|fim_prefix|> <|fim_suffix|> <|fim_middle|> <|fim_pad|> <|repo_name|> <|file_sep|>",
        "▁<PRE> ▁<SUF> ▁<MID> [PAD] <reponame>",
        "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|>",
        "<|end|> <|calls|> <|flush|>",
        "</s> <turn|> <|tool_response>",
    ],
)
def test_well_known_names_get_the_roles_that_llama_cpp_gives(write, names, kind):
    assert_same_fields(write(small_bpe([(name, kind) for name in names.split()])))


def test_declared_ids_count_before_names(write):
    declared = {"eot_token_id": 1, "eom_token_id": 2, "fim_pad_token_id": 3, "prefix_token_id": 4}
    path = write(small_bpe([("<PAD>", NORMAL), ("<PRE>", NORMAL)], eos_token_id=0, **declared))
    assert (ours(path).end_tokens, ours(path).control_tokens) == ({0, 1, 2, 3}, set())
    assert_same_fields(path)


def test_suppressed_tokens_are_banned(write):
    path = write(small_bpe(suppress_tokens=[5, 256]))
    assert ours(path).banned_tokens == vocabulary_of(path).banned_tokens == {5, 256}


def test_default_ids_that_the_vocabulary_lacks_are_none(write):
    path = write(small_bpe(tokens=[b"a", b"b", b"ab"], token_type=None))
    assert (ours(path).bos, ours(path).eos) == (None, None)
    assert_same(path)


def test_odd_tokens_and_merges_match_llama_cpp(write):
    odd = [("", NORMAL), ("xy\0z", NORMAL), ("a 你", NORMAL), ("<0x41>", BYTE), ("pad", 0)]
    merges = [b"a b", b"b c", b"a b", b"t h", spell(b" ") + b" T"]
    assert_same(write(small_bpe([*odd, ("bc", NORMAL)], merges=merges)), "abc the The")


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2", "deepseek-llm"])
@pytest.mark.parametrize("unit", ["a", " ", "7", " \n"])
def test_a_long_run_is_spelled_out_in_full(name, unit):
    vocabulary, text = ours(fixture_path(name)), unit * 20_000 + "1"
    spelled = b"".join(vocabulary.pieces[token] for token in vocabulary.encode(text)).decode()
    assert spelled == (" " + text if name == "llama-spm" else text)


def test_a_word_too_long_for_one_chunk_is_spelled_out_in_full():
    vocabulary, text = read_vocabulary(prefixed(small_bpe())), "ab" * 300_000
    assert b"".join(vocabulary.pieces[token] for token in vocabulary.encode(text)) == text.encode()


def test_merges_of_symbols_that_are_no_tokens_match_llama_cpp(write):
    merges = [b"x y", b"xy z", b"q r", b"qr s", b"qrs xyz"]
    assert_same(write(small_bpe([("xyz", NORMAL)], merges=merges)), "xy xyz qrs qrsxyz")


def test_other_threads_run_while_a_long_word_is_encoded():
    encode = read_vocabulary(prefixed(small_bpe())).encode
    with ThreadPoolExecutor(1) as pool:
        encoding, turns = pool.submit(encode, "ab" * 250_000), 0
        while not encoding.done():
            time.sleep(0.001)
            turns += 1
    # Under the GIL there would be a turn only between the few calls of the library.
    assert turns > 15


def test_encoding_starts_no_threads():
    script = f"""
import psutil
from booster_backend_opencl._tokenizer import read_vocabulary
before = psutil.Process().num_threads()
read_vocabulary({prefixed(small_bpe([("<s>", CONTROL)]))!r}).encode("ab ab<s>" * 10_000)
assert psutil.Process().num_threads() <= before
"""
    environment = os.environ | {"TOKENIZERS_PARALLELISM": "true"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_many_special_tokens_are_all_found():
    assert ours(fixture_path("llama-spm")).encode("<s></s>" * 50_000) == [1, 2] * 50_000


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2"])
def test_threads_share_a_vocabulary(name):
    texts = random_texts(["<s>", "<|endoftext|>"], count=500)
    encode = read_vocabulary(prefixed(fixture_keys(name))).encode
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(encode, texts))
    finally:
        sys.setswitchinterval(interval)
    assert found == list(map(vocabulary_of(fixture_path(name)).encode, texts))


def test_half_a_character_raises_the_error_that_the_core_reports():
    with pytest.raises(UnicodeEncodeError):
        read_vocabulary(prefixed(small_bpe())).encode("a\ud83d")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": None}, "has no tokenizer; convert it again"),
        ({"model": "no_vocab"}, "has no tokenizer; convert it again"),
        ({"model": "rwkv"}, r"tokenizer 'rwkv' \(supported: bert, .*t5\); .* llamacpp backend"),
        ({"pre": "kimi-k2"}, r"pre-tokenizer 'kimi-k2' \(supported: .*tekken.* llamacpp backend"),
        ({"metaspace.prepend_scheme": "first"}, "prepend scheme 'first'.* llamacpp backend"),
    ],
)
def test_an_unsupported_tokenizer_is_refused(changes, message):
    with pytest.raises(InvalidModel, match=message):
        read_vocabulary(prefixed(small_bpe(**changes)))


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("model", 2, "must be one string, not 2"),
        ("pre", [b"qwen2"], "must be one string"),
        ("tokens", None, "is missing"),
        ("tokens", [], "is empty"),
        ("tokens", "abc", "must be a list of strings, not 'abc'"),
        ("tokens", [1, 2], "must be a list of strings"),
        ("tokens", [b"a", b"\xff"], "is not UTF-8 at token 1"),
        ("tokens", [b"a", b"b", b"a"], "holds 'a' twice"),
        ("token_type", [NORMAL] * 3, "has 3 entries for 257 tokens"),
        ("token_type", [1.0] * 257, "must be a list of integers"),
        ("token_type", [BYTE] * 257, "calls 'Ā' a byte"),
        ("scores", [0.0] * 300, "has 300 entries for 257 tokens"),
        ("scores", [b"0"] * 257, "must be a list of numbers"),
        ("scores", [float("nan")] * 257, "holds a NaN"),
        ("merges", None, "is missing"),
        ("merges", [1], "must be a list of strings"),
        *(
            ("merges", [b"a b", bad.encode()], f"holds '{bad}'")
            for bad in ("", "ab", "a ", "a b c")
        ),
        ("bos_token_id", 257, "names token 257, but the ids go from 0 to 256"),
        ("eos_token_id", -1, "names token -1"),
        ("eot_token_id", True, "must be one integer"),
        ("suppress_tokens", [1, 999], "names token 999"),
        ("add_bos_token", "yes", "must be one boolean"),
    ],
)
def test_a_damaged_key_is_refused_by_name(key, value, problem):
    with pytest.raises(InvalidModel, match=f"ggml.{key} {problem}.*convert the model again"):
        read_vocabulary(prefixed(small_bpe(**{key: value})))


@pytest.mark.parametrize("model", ["llama", "gemma4"])
def test_a_vocabulary_without_the_byte_tokens_that_it_falls_back_to_is_refused(model):
    keys = {"model": model, "tokens": [b"<unk>", b"<s>", b"</s>", b"a"]}
    with pytest.raises(InvalidModel, match="lacks <0x00>"):
        read_vocabulary(prefixed(keys))
