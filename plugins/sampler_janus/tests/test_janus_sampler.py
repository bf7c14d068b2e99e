import math
from collections import Counter

import numpy as np
import pytest
from pydantic import ValidationError

from booster_core import BoosterError, SamplerSetup, Sampling, Vocabulary
from booster_sampler_janus._classes import TokenClasses
from booster_sampler_janus._sampler import JanusSampler, Options

END = "<end>"
WORDS = ["слово", "λόγος", "كلمة", "שלום", "शब्द", "শব্দ", "சொல்", "բառ", "სიტყვა", "단어", "ቃል"]


def vocabulary_of(texts, **fields):
    pieces = [text if isinstance(text, bytes) else text.encode() for text in texts]
    ends = frozenset(token for token, text in enumerate(texts) if text == END)
    return Vocabulary(pieces=pieces, encode=list, end_tokens=ends, **fields)


def each_byte(text):
    return [bytes([byte]) for byte in text.encode()]


def shares(logits, output=(), *, draws=200, options=None, seed=0, **sampling):
    """How often each text is picked. `logits` maps texts to theirs; all else is masked."""
    texts = list(dict.fromkeys([*logits, *output]))
    pick = JanusSampler(vocabulary_of(texts)).start(
        SamplerSetup(
            sampling=Sampling(**sampling),
            options=Options(**options or {}),
            prompt=[0] * 50,
            max_tokens=10,
            rng=np.random.default_rng(seed),
        )
    )
    row = np.array([logits.get(text, -np.inf) for text in texts], np.float32)
    tokens = [texts.index(text) for text in output]
    counts = Counter(texts[pick(row.copy(), tokens)] for _ in range(draws))
    return {text: count / draws for text, count in counts.items()}


def picked(*arguments, **settings):
    return set(shares(*arguments, **settings))


def factor(text, output, **options):
    """What the logit of `text` is multiplied by after `output`."""
    texts = list(dict.fromkeys([text, *output]))
    logits = np.full(len(texts), -np.inf, np.float32)
    logits[0] = 1
    tokens = [texts.index(text) for text in output]
    JanusSampler(vocabulary_of(texts)).candidates(logits, tokens, Options(**options), 10)
    return pytest.approx(float(logits[0]), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        *((text, 0.1) for text in ["\n", "\n\n", " ", ",", ".", "।"]),
        *((text, 0.2) for text in ["  ", "    "]),
        *((text, 0.2) for text in ["7", " 2024", " *", " =", " -", " +", "{", " ]", "```"]),
        *((text, 0.3) for text in [" —", "-", ":", ";", "(", ")"]),
        *((text, 0.2) for text in ["a", "я", "ب", b"\xd0", b"\xb0", b" \xd0"]),
        *((text, 0.2 + 0.35 * 2 / 19) for text in ["ing", "ого"]),
        *((text, 0.55) for text in ["a" * 20, "a" * 30]),
        *((text, 0.3) for text in [" the", " The", " и"]),
        *((text, 1) for text in ["The", "Я", "   ", "\n\n\n", "=", "x1", "_id", "?", ""]),
    ],
    ids=ascii,
)
def test_a_repeat_costs_what_its_class_says(text, weight):
    assert factor(text, [text, "!"]) == 1 - 0.03 * weight


def latin_words(count):
    return [" " + "".join(chr(ord("a") + int(digit)) for digit in str(n)) for n in range(count)]


def test_word_starts_fall_into_tiers_by_id():
    weights = TokenClasses(vocabulary_of(latin_words(2001))).weights
    edges = weights[[99, 100, 499, 500, 1999, 2000]]
    assert edges == pytest.approx([0.3, 0.4, 0.4, 0.5, 0.5, 1])


def test_scores_tell_frequency_where_there_are_any():
    weights = TokenClasses(vocabulary_of(latin_words(2001), scores=range(2001))).weights
    assert weights[[0, 2000]] == pytest.approx([1, 0.3])


def test_each_script_has_its_own_common_words():
    assert TokenClasses(vocabulary_of([*latin_words(2001), " и"])).weights[-1] == pytest.approx(0.3)


def test_a_control_token_is_not_classed_by_its_text():
    assert TokenClasses(vocabulary_of(["pad"], control_tokens=frozenset({0}))).weights[0] == 1


def test_each_occurrence_costs():
    assert factor("A", ["A", "B", "A", "A"], scale=0.9) == 0.9**3


@pytest.mark.parametrize(("depth", "count"), [(0, 0), (2, 1), (3, 2), (1000, 3)])
def test_only_the_last_tokens_cost(depth, count):
    assert factor("A", ["A", "A", "B", "A"], depth=depth) == 0.97**count


def test_the_prompt_costs_nothing():
    assert picked({"A": 20, "B": 19.9}, temperature=0) == {"A"}


def test_the_end_gains_as_the_answer_grows():
    assert factor(END, ["A"] * 5) == 1 + 0.05 * math.log(1.5)


@pytest.mark.parametrize("best", ["12", "ing", b"\xd0", END], ids=ascii)
def test_the_cutoff_is_hi_where_a_slip_does_damage(best):
    assert picked({best: 20, "A": 19.81, "B": 19.79}) == {best, "A"}


@pytest.mark.parametrize("best", [" the", ",", "(", "    ", "The"])
def test_the_cutoff_is_lo_elsewhere(best):
    assert picked({best: 20, "A": 19.21, "B": 19.19}) == {best, "A"}


@pytest.mark.parametrize("word", WORDS, ids=ascii)
@pytest.mark.parametrize("spell", [list, each_byte])
class TestAlphabets:
    def test_continuations_in_other_scripts_are_halved(self, word, spell):
        others = ["ing", "語", b"\xe8", *(other for other in WORDS if other != word)]
        assert [factor(other, spell(word)) for other in others] == [0.5] * len(others)

    def test_its_own_continuations_are_not_halved(self, word, spell):
        own = [word, word.encode()[:1], word.encode()[1:2]]
        assert [factor(text, spell(word), depth=0) for text in own] == [1, 1, 1]

    def test_its_own_continuations_take_a_fifth_of_the_penalty(self, word, spell):
        assert factor(word[0], [word[0], *spell(word[1:])]) == 1 - 0.03 * 0.2 / 5

    def test_the_rule_ends_with_the_word(self, word, spell):
        assert factor("ing", spell(word + ",")) == 1


@pytest.mark.parametrize("text", [" the", "The", "12", b" \xce", b"\xe2\x80", b"\xf0"], ids=ascii)
def test_new_words_and_symbols_may_follow_any_alphabet(text):
    assert factor(text, ["да"]) == 1


def test_a_rival_in_another_script_is_dropped():
    assert picked({"ет": 2, "et": 1.999, "ит": 1.99}, ["да"]) == {"ет", "ит"}


def test_a_best_token_in_another_script_is_overtaken():
    assert picked({"et": 20, "ет": 11}, ["да"]) == {"ет"}


def test_half_a_letter_tells_its_alphabet():
    assert factor("ing", [" ", b"\xd0"]) == 0.5


def test_an_accent_does_not_hide_the_alphabet():
    assert factor("ing", each_byte("да\N{COMBINING ACUTE ACCENT}")) == 0.5


def test_a_bengali_sentence_can_end_with_a_danda_spelt_in_bytes():
    assert factor("।".encode()[:2], ["শব্দ"]) == 1


@pytest.mark.parametrize("word", ["漢字", "ひらがな", "カタカナ", "ภาษา", "python"], ids=ascii)
@pytest.mark.parametrize("spell", [list, each_byte])
def test_scripts_that_mix_are_left_alone(word, spell):
    assert [factor(text, spell(word)) for text in ["語", "です", "ソフト", "ing"]] == [1] * 4


@pytest.mark.parametrize("top", [0, -0.001, -5, -1000])
class TestWithNoPositiveLogit:
    def test_a_penalty_lowers(self, top):
        assert picked({"A": top, "B": top - 0.1}, ["A"], temperature=0) == {"B"}

    def test_the_boost_raises(self, top):
        assert picked({"A": top, END: top - 0.1}, ["B"] * 5, temperature=0) == {END}

    def test_another_script_is_lowered(self, top):
        assert picked({"et": top, "ет": top - 3}, ["да"]) == {"ет"}

    def test_the_best_and_its_close_rivals_are_kept(self, top):
        assert picked({"A": top, "B": top - 0.7, "C": top - 0.9}) == {"A", "B"}


def test_a_lone_positive_logit_far_into_the_vocabulary_keeps_its_scale():
    logits = dict.fromkeys(map(str, range(5000)), -1) | {"A": 1, "B": 0.9}
    assert picked(logits) == {"A"}


def test_a_penalty_does_not_bring_a_negative_logit_into_play():
    assert picked({"A": 0.01, "B": -0.01}, ["B"] * 200, options={"scale": 0.1}) == {"A"}


@pytest.mark.parametrize("logit", [20, 0, -1e30])
def test_masked_tokens_stay_masked_even_if_the_last_one_is_penalised_to_nothing(logit):
    logits = {END: -np.inf, "ing": -np.inf, "A": logit}
    assert picked(logits, ["ing", *["A"] * 150, "да"], options={"scale": 0.1}) == {"A"}


@pytest.mark.parametrize("logits", [(1, np.nan), (np.nan, 1), (1, np.inf), (-np.inf, -np.inf)])
def test_output_that_is_not_a_number_is_an_error(logits):
    with pytest.raises(BoosterError, match="not a number"):
        picked(dict(zip("AB", logits, strict=True)))


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        ({}, [4, 3, 2, 1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 0}, [1]),
        ({"top_p": 0.65}, [4, 3]),
        ({"top_p": 0.75}, [4, 3, 2]),
        ({"top_p": 0.75, "temperature": 0.5}, [16, 9]),
        ({"top_p": 0}, [1]),
    ],
    ids=str,
)
def test_the_draw_is_from_the_softmax_of_the_kept_tokens(sampling, weights):
    logits = {text: 50 + math.log(4 - at) for at, text in enumerate("ABCD")} | {"E": 49}
    expected = {text: weight / sum(weights) for text, weight in zip("ABCD", weights, strict=False)}
    assert shares(logits, draws=3000, **sampling) == pytest.approx(expected, abs=0.025)


def test_the_seed_decides_the_draws():
    first, again, other = (shares(dict.fromkeys("ABCD", 20), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_options_may_be_strings():
    assert Options(depth="50", scale="0.9") == Options(depth=50, scale=0.9)


@pytest.mark.parametrize(
    "options",
    [{"depth": -1}, {"depth": True}, {"scale": 0}, {"hi": 1.1}, {"lo": 0}, {"lo": "nan"}, {"l": 1}],
    ids=str,
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(ValidationError):
        Options(**options)
