"""The standard sampler draws from a shortlist with the chances of the whole row."""

import random
from collections import Counter

import numpy as np
import pytest

from booster_core import BoosterError, SamplerSetup, Sampling, Shortlist, Vocabulary
from booster_core._contracts.sampler import Bias
from booster_defaults.standard_sampler import StandardSampler
from support.fake_backend import shortlist_of

SIZE = 12
PROMPT, OUTPUT = [0, 9], [1, 1, 4, 11]
ROWS = {
    "steep": -1.1 * np.arange(SIZE) + 4,
    "gentle": -0.25 * np.arange(SIZE) + 1,
    "flat": -0.01 * np.arange(SIZE) - 3,
    "tied": np.array([2, 2, 1, 1, 1, 0, 0, 0, 0, -1, -1, -np.inf]),
}
SETTINGS = [
    {"temperature": 0},
    {"top_p": 0},
    {"top_p": 0.3},
    {"top_p": 0.62},
    {},
    {"top_p": 1, "temperature": 1.7},
    {"top_p": 1, "min_p": 0.3},
    {"top_p": 0.8, "min_p": 0.15},
    {"top_k": 3, "top_p": 0.7},
    {"top_k": 4, "top_p": 1},
    {"top_k": 8},
]
LOWERINGS = [
    {},
    {"repetition_penalty": 1.3},
    {"presence_penalty": 0.4, "frequency_penalty": 0.3},
    {"logit_bias": {0: -100, 2: -0.1, 6: -2}},
]


def start(rng, size=SIZE, **settings):
    sampler = StandardSampler(Vocabulary(pieces=[b"x"] * size, encode=list))
    sampling = Sampling(**settings)
    return sampler.start(
        SamplerSetup(sampling=sampling, options=None, prompt=PROMPT, max_tokens=9, rng=rng)
    )


class Drawer:
    """Draws from one row's shortlist again and again, as the core would have it done."""

    def __init__(self, row, length, rng, **settings):
        self.row, self.fetches = np.array(row, np.float32), 0
        self.picker = start(rng, len(row), **settings)
        bias = settings.get("logit_bias", {})
        self.bias = Bias(np.array([*bias], np.intp), np.array([*bias.values()], np.float32))
        temperature = self.picker.shortlist_temperature
        self.shortlist = shortlist_of(self.row, length, temperature, np.random.default_rng(0))

    def whole(self):
        self.fetches += 1
        row = self.row.copy()
        self.bias.apply(row)
        return row

    def __call__(self):
        return self.picker.pick_from(self.shortlist, self.bias, OUTPUT, self.whole)


def chances(row, temperature=0.8, top_k=None, top_p=0.95, min_p=0, **lowering):
    """What docs/sampling.md says, in the plainest way."""
    row = np.array(row, np.float64)
    for token, bias in lowering.get("logit_bias", {}).items():
        row[token] += bias
    for token in {*PROMPT, *OUTPUT}:
        row[token] *= lowering.get("repetition_penalty", 1) ** (-1 if row[token] > 0 else 1)
    for token, count in Counter(OUTPUT).items():
        row[token] -= lowering.get("presence_penalty", 0)
        row[token] -= lowering.get("frequency_penalty", 0) * count
    row[np.argsort(-row, kind="stable")[(top_k if temperature else 1) or len(row) :]] = -np.inf
    weights = np.exp((row - row.max()) / (temperature or 1))
    heavier = np.array([weights[weights > weight].sum() for weight in weights])
    weights *= ((heavier < top_p * weights.sum()) | (heavier == 0)) & (weights >= min_p)
    return weights / weights.sum()


class Branch:
    """A uniform random number of which only the outcome of one comparison is ever used.

    The sampler scales it, and then compares it with a number or searches a cumulative sum for it.
    """

    def __init__(self, tree, scale=1.0):
        self.tree, self.scale = tree, scale

    def __rsub__(self, one):
        return self

    def __mul__(self, scale):
        return Branch(self.tree, self.scale * scale)

    def __ge__(self, bound):
        return bool(self.among([min(bound, self.scale)]))

    def among(self, cumulative):
        widths = np.diff([0, *cumulative, self.scale])
        return self.tree.choose(widths / self.scale) if self.scale else 0


class Tree:
    """Stands in for the random generator, and walks through every way that a draw can go."""

    def random(self):
        return Branch(self)

    def choose(self, shares):
        if self.depth == len(self.path):
            first, *others = np.flatnonzero(shares > 0).tolist()
            self.open += [[*self.path, other] for other in others]
            self.path.append(first)
        self.depth += 1
        self.chance *= shares[self.path[self.depth - 1]]
        return self.path[self.depth - 1]

    def chances(self, draw):
        found, self.open = np.zeros(SIZE), [[]]
        while self.open:
            self.path, self.depth, self.chance = self.open.pop(), 0, 1.0
            token = draw()
            found[token] += self.chance
        return found


class Branching(np.ndarray):
    def searchsorted(self, branch):
        return branch.among(self.tolist())


@pytest.fixture
def tree(monkeypatch):
    def cumulative(weights):
        return np.cumsum(weights, dtype=np.float64).view(Branching)

    for module in ("drawing", "shortlists"):
        monkeypatch.setattr(f"booster_defaults.{module}.cumulative_sum", cumulative)
    return Tree()


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("lowering", LOWERINGS, ids=lambda each: next(iter(each), "plain"))
def test_every_way_that_a_draw_can_go_adds_up_to_the_whole_rows_chances(tree, row, lowering):
    for settings in SETTINGS:
        expected = chances(ROWS[row], **settings, **lowering)
        for length in (1, 6, SIZE) if row == "tied" else (2, 6):
            found = tree.chances(Drawer(ROWS[row], length, tree, **settings, **lowering))
            assert found == pytest.approx(expected, abs=2e-6), (settings, length)


@pytest.mark.parametrize("error", [-9e-5, 9e-5])
def test_rounding_in_the_total_weight_changes_no_chance(tree, error):
    settings = {"temperature": 0.2, "top_p": 1, "logit_bias": {0: -100, 1: -100}}
    draw = Drawer(ROWS["steep"], 3, tree, **settings)
    total = draw.shortlist.total_weight * (1 + error)
    draw.shortlist = Shortlist(**vars(draw.shortlist) | {"total_weight": total})
    assert tree.chances(draw) == pytest.approx(chances(ROWS["steep"], **settings), abs=2e-6)


def test_a_long_tail_gets_its_share_with_real_random_numbers():
    row = np.random.default_rng(0).standard_normal(5000) * 2
    draw = Drawer(row, 100, np.random.default_rng(1), temperature=1, top_p=0.9)
    by_rank = np.argsort(-row)
    counts = np.bincount([draw() for _ in range(3000)], minlength=5000)[by_rank]
    expected = chances(row, temperature=1, top_p=0.9)[by_rank]
    assert not counts[expected == 0].any()
    assert np.abs(np.cumsum(counts) / 3000 - np.cumsum(expected)).max() < 0.03
    tail = chances(row, temperature=1, top_p=1)[by_rank][100:].sum()
    assert draw.fetches / 3000 == pytest.approx(tail, abs=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0, "seed": 1},
        {"top_k": 40, "repetition_penalty": 1.1},
        {"repetition_penalty": 1.1},
        {"frequency_penalty": 0.5},
        {"top_p": 1, "min_p": 0.05},
        {"logit_bias": {0: -100}},
    ],
    ids=str,
)
def test_usual_settings_seldom_need_the_whole_row(settings):
    zipf = 20 - 1.5 * np.log(np.arange(1, 30_000))
    draw = Drawer(zipf, 700, np.random.default_rng(0), **settings)
    tokens = {draw() for _ in range(200)}
    assert draw.fetches <= 2
    assert len(tokens) > 2 or "seed" in settings


@pytest.mark.parametrize(
    "settings",
    [
        {"seed": 1},
        {"typical_p": 0.5},
        {"temperature": 0, "logit_bias": {3: 1}},
        {"repetition_penalty": 0.9},
        {"presence_penalty": -1},
        {"frequency_penalty": -1},
    ],
    ids=str,
)
def test_what_a_shortlist_cannot_do_asks_for_whole_rows(settings):
    assert start(random.Random(), **settings).shortlist_temperature is None


@pytest.mark.filterwarnings("ignore:invalid value")
def test_an_infinite_logit_is_an_error():
    with pytest.raises(BoosterError, match="not a number"):
        Drawer([1, np.inf, *[0] * 10], 2, np.random.default_rng(0))()
