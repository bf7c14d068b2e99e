"""The standard sampler with its steps in a given order."""

import numpy as np
import pytest

from booster_core import SamplerSetup, Sampling, Vocabulary
from booster_defaults.chain import StandardOptions
from booster_defaults.standard_sampler import StandardSampler

PIECES = [b"<end>", b"foo", b"foobar", b"b", b"c", b"d", b"e", b"g"]
END = frozenset({0})


def picks(chain, shares, prompt=(), **settings):
    """The tokens that come up in many draws."""
    vocabulary = Vocabulary(pieces=PIECES, encode=list, end_tokens=END, control_tokens=END)
    setup = SamplerSetup(
        sampling=Sampling(**settings),
        options=StandardOptions(chain=chain),
        prompt=prompt,
        max_tokens=1,
        rng=np.random.default_rng(0),
    )
    pick = StandardSampler(vocabulary).start(setup)
    with np.errstate(divide="ignore"):
        logits = np.log(np.array(shares, np.float32))
    return {pick(logits.copy(), []) for _ in range(200)}


SHARES = [0, 0.5, 0.3, 0.2, 0, 0, 0]


@pytest.mark.parametrize(
    ("step", "settings", "kept"),
    [
        ("temperature", {"temperature": 0}, {1}),
        ("top_k", {"top_k": 2}, {1, 2}),
        ("top_p", {"top_p": 0.7}, {1, 2}),
        ("min_p", {"min_p": 0.7}, {1}),
        ("typical_p", {"typical_p": 0.2}, {2}),
        ("penalties", {"repetition_penalty": 100, "prompt": [1]}, {2, 3}),
    ],
)
def test_a_step_applies_only_if_it_is_listed(step, settings, kept):
    assert picks([step], SHARES, **settings) == kept
    assert picks([], SHARES, **settings) == {1, 2, 3}


def test_the_order_counts():
    settings = {"temperature": 0.5, "min_p": 0.5}
    assert picks(["min_p", "temperature"], SHARES, **settings) == {1, 2}
    assert picks(["temperature", "min_p"], SHARES, **settings) == {1}


@pytest.mark.parametrize(
    ("shares", "kept"),
    [
        ([0.15, 0, 0, 0.65, 0.2, 0, 0], {0}),
        ([0, 0, 0, 0.45, 0.4, 0.15, 0], {3, 4}),
        ([0, 0, 0, 0.7, 0.25, 0.05, 0], {3}),
        ([0, 0.3, 0.4, 0.3, 0, 0, 0], {2}),
    ],
    ids=["an end is preferred", "the unlikely go", "a far second goes", "prefixes are pooled"],
)
def test_the_infill_step_keeps_what_is_likely(shares, kept):
    assert picks(["infill"], shares) == kept


def test_the_infill_step_ends_an_unsure_answer_unless_that_is_ruled_out():
    assert picks(["top_k", "infill"], [1e-6, 0, *[1 / 6] * 6], top_k=6) == {0}
    assert picks(["top_k", "infill"], [0, 0, *[1 / 6] * 6], top_k=6) == {2, 3, 4, 5, 6, 7}
