import random
from itertools import islice
from types import SimpleNamespace

import pytest

from booster_core import GuesserSetup
from booster_defaults.suffix_drafter import SuffixDrafter, SuffixOptions


def drafter(**options):
    return SuffixDrafter(SimpleNamespace(options=SuffixOptions(**options)))


def start(drafter, prompt, tenant="", repeatable=False):
    return drafter.start(GuesserSetup(tenant=tenant, prompt=prompt, repeatable=repeatable))


def guesses(tokens, count=3, known=None, **more):
    guesser = start(known or drafter(), tokens, **more)
    return [token for token, _ in islice(guesser.guess(tokens), count)]


def first_chance(tokens):
    return next(start(drafter(), tokens).guess(tokens))[1]


def test_text_goes_on_as_it_did_before():
    assert guesses([1, 2, 3, 4, 5, 6, 9, 2, 3]) == [4, 5, 6]


def test_one_token_is_no_match():
    assert guesses([1, 2, 3, 4, 9, 2]) == []


def test_the_longest_match_beats_a_later_one():
    assert guesses([1, 2, 3, 7, 0, 2, 3, 8, 1, 2, 3], 1) == [7]


def test_of_equal_matches_the_commonest_sequel_wins():
    assert guesses([1, 2, 7, 10, 1, 2, 7, 11, 1, 2, 8, 12, 1, 2], 1) == [7]


def test_a_pattern_is_continued_past_the_present():
    assert guesses([9, 1, 2, 1, 2], 5) == [1, 2, 1, 2, 1]


def test_a_longer_match_is_surer():
    chances = [first_chance([*range(n), 99, *range(n)]) for n in (2, 4, 16, 64)]
    assert chances == sorted(set(chances))


def test_any_id_is_a_token():
    assert guesses([0, 0xD800, 0, 300_000, 9, 0, 0xD800], 2) == [0, 300_000]


@pytest.mark.parametrize("seed", range(50))
def test_the_first_guess_follows_a_longest_match(seed):
    rng = random.Random(seed)
    tokens = rng.choices(range(rng.choice([2, 3, 5])), k=200)
    for length in range(64, 1, -1):
        ends = [n for n in range(length, 200) if tokens[n - length : n] == tokens[-length:]]
        if ends:
            assert guesses(tokens, 1)[0] in {tokens[n] for n in ends}
            return
    assert guesses(tokens) == []


def test_an_earlier_output_serves_its_own_tenant_and_no_seeded_request():
    known = drafter()
    start(known, [1], "a").finish([1, 2, 3, 4, 5])
    start(known, [1], "a").finish([1, 6, 7])
    assert guesses([9, 2, 3], known=known, tenant="a") == [4, 5]
    assert guesses([9, 2, 3], known=known, tenant="b") == []
    assert guesses([9, 2, 3], known=known, tenant="a", repeatable=True) == []


def test_history_is_bounded_over_all_tenants_and_keeps_the_latest():
    known = drafter(history_tokens=100)
    for n in range(500):
        start(known, [0], str(n % 50)).finish([0, *range(n, n + 30)])
    assert sum(len(known.history(str(n))) for n in range(50)) == 100
    assert guesses([499, 500], known=known, tenant="49") == [501, 502, 503]


def test_forgetting_drops_those_outputs_and_no_others():
    known = drafter(history_tokens=26)
    for first, label in enumerate("abca"):
        tokens = list(range(10 * first, 10 * first + 7))
        setup = GuesserSetup(tenant="", prompt=tokens[:1], repeatable=False, labels={label})
        known.start(setup).finish(tokens)
    known.forget({"a", "c"})
    found = [guesses([10 * n + 4, 10 * n + 5], known=known) for n in range(4)]
    assert found == [[], [16], [], []]
    assert len(known.history("")) == 8
