"""Each processor against llama.cpp's own sampler, and where it differs on purpose."""

import ctypes
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

from booster_backend_llamacpp._native import llama
from booster_core import InvalidRequest, LogitProcessorSetup, Vocabulary, parse_request
from booster_logits_extras._dry import MAX_PENALTY, Dry, DryOptions
from booster_logits_extras._top_n_sigma import TopNSigma, TopNSigmaOptions
from booster_logits_extras._xtc import Xtc, XtcOptions
from support.assets import llama_cpp_models
from support.vocabularies import vocabulary

TOKEN_DATA = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
TEXT = 'The cat sat on the mat. The cat sat on the hat: "the cat sat on"\nthe mat. User: a a a a a'
SIZE = 4000
PLAIN = Vocabulary(pieces=[b"x"] * SIZE, encode=lambda text: [])


@cache
def dry():
    return Dry(vocabulary("gpt-2"))


@pytest.fixture(scope="module")
def native_vocabulary():
    params = llama.llama_model_default_params()
    params.vocab_only = True
    path = llama_cpp_models() / "ggml-vocab-gpt-2.gguf"
    return llama.llama_model_get_vocab(llama.llama_model_load_from_file(bytes(path), params))


@contextmanager
def freed(sampler):
    yield sampler
    llama.llama_sampler_free(sampler)


def native(sampler, logits):
    """The row after llama.cpp's sampler, with -inf for the tokens that it dropped."""
    data = np.zeros(len(logits), TOKEN_DATA)
    data["id"], data["logit"] = np.arange(len(logits)), logits
    pointer = data.ctypes.data_as(llama.llama_token_data_p)
    array = llama.llama_token_data_array(data=pointer, size=len(data), selected=-1, sorted=False)
    llama.llama_sampler_apply(sampler, ctypes.byref(array))
    kept = np.frombuffer(ctypes.string_at(array.data, array.size * data.itemsize), TOKEN_DATA)
    row = np.full_like(logits, -np.inf)
    row[kept["id"]] = kept["logit"]
    return row


def start(processor, options, prompt=(0,), max_tokens=1):
    rng = np.random.default_rng(0)
    return processor.start(
        LogitProcessorSetup(options=options, prompt=prompt, max_tokens=max_tokens, rng=rng)
    )


def adjusted(adjust, logits, output=()):
    logits = logits.copy()
    adjust(logits, output)
    return logits


def rows():
    rng = np.random.default_rng(0)
    for offset in (0, -15, 300):
        for forbidden_share in (0, 0.01, 0.5, 0.99):
            for lead in (9, 11, 16, 17, 18):
                row = rng.normal(offset, 2, SIZE).astype(np.float32)
                row[rng.random(SIZE) < forbidden_share] = -np.inf
                row[rng.choice(SIZE, 5)] = rng.normal(offset + lead, 1, 5)
                yield row


@pytest.mark.parametrize("n", [0.3, 1, 4])
def test_top_n_sigma_keeps_what_llama_cpp_keeps(n):
    adjust = start(TopNSigma(PLAIN), TopNSigmaOptions(top_n_sigma=n))
    with freed(llama.llama_sampler_init_top_n_sigma(n)) as sampler:
        for row in rows():
            ours, theirs = adjusted(adjust, row), native(sampler, row)
            cutoff = row.max() - n * row[row > -np.inf].std(dtype=np.float64)
            assert np.abs(row[ours != theirs] - cutoff).max(initial=0) < 1e-3  # only by rounding


@pytest.mark.parametrize("threshold", [0.001, 0.1, 0.3])
def test_xtc_keeps_what_llama_cpp_keeps(threshold):
    adjust = start(Xtc(PLAIN), XtcOptions(xtc_probability=1, xtc_threshold=threshold))
    num_changed = 0
    with freed(llama.llama_sampler_init_xtc(1, threshold, 0, 0)) as sampler:
        for row in rows():
            ours = adjusted(adjust, row)
            np.testing.assert_array_equal(ours, native(sampler, row))
            num_changed += (ours != row).any()
    assert num_changed


def test_xtc_counts_a_long_tail_against_a_token_at_the_threshold():
    adjust = start(Xtc(PLAIN), XtcOptions(xtc_probability=1, xtc_threshold=0.495))
    for tail, is_excluded in [(-30, True), (-11.5, False)]:
        row = np.array([0.001, 0, *[tail] * (SIZE - 2)], np.float32)
        assert (adjusted(adjust, row)[0] == -np.inf) == is_excluded


def test_xtc_acts_with_its_probability():
    adjust = start(Xtc(PLAIN), XtcOptions(xtc_probability=0.3))
    row = np.array([20, 19, *[0] * (SIZE - 2)], np.float32)
    assert 250 < sum(adjusted(adjust, row)[0] == -np.inf for _ in range(1000)) < 350


def compare_dry(native_vocabulary, tokens, prompt_tokens, **fields):
    """Feed both the same text, a few tokens at a time."""
    options = DryOptions(**{"dry_multiplier": 0.8, **fields})
    prompt, answer = tokens[:prompt_tokens], tokens[prompt_tokens:]
    adjust = start(dry(), options, prompt, len(answer))
    breakers = [text.encode() for text in options.dry_sequence_breakers]
    sampler = llama.llama_sampler_init_dry(
        *(native_vocabulary, options.dry_multiplier, options.dry_base, options.dry_allowed_length),
        len(tokens) if options.dry_penalty_last_n == -1 else options.dry_penalty_last_n,
        *((ctypes.c_char_p * len(breakers))(*breakers), len(breakers)),
    )
    row = np.zeros(max(tokens) + 1, np.float32)
    rng, length, num_accepted, num_changed = np.random.default_rng(0), 0, 0, 0
    with freed(sampler):
        while length < len(answer):
            for token in tokens[num_accepted : prompt_tokens + length]:
                llama.llama_sampler_accept(sampler, token)
            num_accepted = prompt_tokens + length
            ours = adjusted(adjust, row, answer[:length])
            assert np.allclose(ours, np.maximum(native(sampler, row), -MAX_PENALTY), rtol=1e-4)
            num_changed += ours.any()
            length += rng.choice([1, 2, 30], p=[0.9, 0.09, 0.01])
    assert num_changed


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"dry_penalty_last_n": 9},
        {"dry_allowed_length": 0, "dry_base": 1},
        {"dry_allowed_length": 4, "dry_penalty_last_n": -1, "dry_sequence_breakers": []},
        {"dry_allowed_length": 1, "dry_sequence_breakers": ["User:", "at"]},
    ],
    ids=str,
)
def test_dry_penalises_as_llama_cpp_does(native_vocabulary, fields):
    compare_dry(native_vocabulary, vocabulary("gpt-2").encode(TEXT * 4), 5, **fields)


@pytest.mark.parametrize(
    ("kinds", "fields"),
    [(1, {}), (1, {"dry_base": 1.02}), (2, {}), (3, {"dry_allowed_length": 0}), (40, {})],
    ids=str,
)
def test_dry_penalises_a_long_repetitive_text_as_llama_cpp_does(native_vocabulary, kinds, fields):
    tokens = np.random.default_rng(0).integers(32, 32 + kinds, 20_000).tolist()
    compare_dry(native_vocabulary, tokens, 19_970, dry_penalty_last_n=-1, **fields)


def test_a_breaker_counts_however_it_is_tokenized():
    pieces = [b"a", b"b", b"U", b"se", b"r:x"]
    processor = Dry(Vocabulary(pieces=pieces, encode=lambda text: []))

    def penalty(breakers):
        options = DryOptions(dry_multiplier=1, dry_base=2, dry_sequence_breakers=breakers)
        adjust = start(processor, options, [2, 3, 4, 0, 0, 1, 2, 3, 4, 0, 0])
        return -adjusted(adjust, np.zeros(5, np.float32))[1]

    assert (penalty(["User:"]), penalty(["Usr:"])) == (1, 8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Dry, DryOptions(dry_base=2)),
        (Dry, DryOptions(dry_multiplier=1, dry_penalty_last_n=0)),
        (Xtc, XtcOptions(xtc_threshold=0)),
        (Xtc, XtcOptions(xtc_probability=1, xtc_threshold=0.6)),
        (TopNSigma, TopNSigmaOptions(top_n_sigma=0)),
    ],
)
def test_off_values_start_nothing(kind, options):
    assert start(kind(PLAIN), options) is None


@pytest.mark.parametrize(
    "breakers", [["a"] * 65, ["a" * 41], "a", "[" * 5000, [1], ["\ud800"]], ids=range(6)
)
def test_bad_breakers_are_refused(breakers):
    with pytest.raises(InvalidRequest, match="dry_sequence_breakers"):
        parse_request(DryOptions, {"dry_sequence_breakers": breakers})


def test_breakers_may_be_json_text():
    assert DryOptions(dry_sequence_breakers=r'["\n"]').dry_sequence_breakers == ("\n",)
