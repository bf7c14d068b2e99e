import numpy as np
import pytest
import torch
import transformers

from booster_core import BoosterError, SamplerSetup, Sampling, Vocabulary
from booster_defaults.standard_sampler import StandardSampler, _weigh
from booster_defaults.truncation import truncate


def picker(size, prompt=(), **settings):
    sampler = StandardSampler(Vocabulary(pieces=[b"x"] * size, encode=list))
    setup = SamplerSetup(
        sampling=Sampling(**settings),
        options=None,
        prompt=list(prompt),
        max_tokens=100,
        rng=np.random.default_rng(0),
    )
    pick = sampler.start(setup)
    return lambda logits, output=(): pick(np.array(logits, np.float32), list(output))


def reference(logits, sampling):
    scores = torch.tensor(logits, dtype=torch.float64)[None]
    for warper, value in (
        (transformers.TemperatureLogitsWarper, sampling.temperature),
        (transformers.TopKLogitsWarper, sampling.top_k),
        (transformers.TopPLogitsWarper, sampling.top_p),
        (transformers.MinPLogitsWarper, sampling.min_p),
        (transformers.TypicalLogitsWarper, sampling.typical_p),
    ):
        if value:
            scores = warper(value)(None, scores)
    return scores.softmax(-1)[0].numpy()


@pytest.mark.parametrize("seed", range(150))
def test_the_distribution_is_that_of_transformers(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([50, 3000, 50_000]))
    logits = (rng.standard_normal(size) * rng.choice([0.3, 2, 6]) + rng.choice([-30, 10])).astype(
        np.float32
    )
    logits[rng.random(size) < rng.choice([0, 0.5])] = -np.inf
    choices = {
        "temperature": [0.2, 0.8, 2.0],
        "top_k": [None, None, 1, 40, 1000],
        "top_p": [None, 0.1, 0.95],
        "min_p": [None, None, 0.05],
        "typical_p": [None, None, 0.3, 0.9],
    }
    sampling = Sampling(
        **{name: values[rng.integers(len(values))] for name, values in choices.items()}
    )
    tokens, weights = truncate(*_weigh(logits.copy(), int(logits.argmax()), sampling), sampling)
    ours = np.zeros(size)
    ours[slice(None) if tokens is None else tokens] = weights / weights.sum()
    assert np.abs(ours - reference(logits, sampling)).sum() < 1e-3


@pytest.mark.parametrize("size", [4, 20_000])
def test_tokens_are_drawn_in_proportion(size):
    logits = np.full(size, -np.inf)
    likely = [0, size // 2, size - 1]
    logits[likely] = np.log([0.5, 0.3, 0.2])
    pick = picker(size, temperature=1, top_p=1)
    counts = np.bincount([pick(logits) for _ in range(3000)], minlength=size)
    assert counts[likely].sum() == 3000
    assert counts[likely] / 3000 == pytest.approx([0.5, 0.3, 0.2], abs=0.03)


@pytest.mark.parametrize(
    "settings",
    [{"temperature": 0}, {"temperature": 1e-40}, {"top_k": 1}, {"top_p": 0}, {"min_p": 1}],
)
def test_the_edges_of_each_range_pick_the_best_token(settings):
    pick = picker(3, **settings)
    assert {pick([1, 1.1, 1]) for _ in range(50)} == {1}


@pytest.mark.parametrize(
    ("top_p", "expected"), [(0.3, [1, 0, 0, 0]), (0.6, [4, 3, 0, 0]), (0.8, [4, 3, 2, 0])]
)
def test_top_p_draws_only_from_its_nucleus_and_in_proportion(top_p, expected):
    pick = picker(4, temperature=1, top_p=top_p)
    counts = np.bincount([pick(np.log([0.4, 0.3, 0.2, 0.1])) for _ in range(4000)], minlength=4)
    assert (counts > 0).tolist() == [share > 0 for share in expected]
    assert counts / 4000 == pytest.approx(np.divide(expected, sum(expected)), abs=0.025)


def test_the_mass_of_a_long_light_tail_counts_towards_top_p():
    # Of the first two alone, the best has 0.526. Only with the tail is the second needed.
    logits = np.log([0.498, 0.448, *[0.054 / 1000] * 1000])
    pick = picker(len(logits), temperature=1, top_p=0.5)
    counts = np.bincount([pick(logits) for _ in range(4000)])
    assert counts / 4000 == pytest.approx([0.526, 0.474], abs=0.025)


def test_equal_logits_do_not_trap_the_search():
    pick = picker(50_000, top_p=0.5, typical_p=0.5)
    assert len({pick(np.zeros(50_000)) for _ in range(20)}) > 15


@pytest.mark.parametrize("logits", [[2, 1.5], [-1, -1.5]])
def test_the_repetition_penalty_lowers_a_prompt_token_of_either_sign(logits):
    assert picker(2, [0], temperature=0, repetition_penalty=2)(logits) == 1


@pytest.mark.parametrize(("window", "expected"), [(2, 0), (3, 1), (-1, 1), (0, 0)])
def test_the_repetition_penalty_sees_only_its_window(window, expected):
    pick = picker(3, [0], temperature=0, repetition_penalty=2, repetition_window=window)
    pick([0, 0, 9], [2])
    assert pick([2, 1.5, 0], [2, 2]) == expected


@pytest.mark.parametrize(
    ("penalty", "expected"), [("presence_penalty", 0), ("frequency_penalty", 1)]
)
def test_presence_counts_once_and_frequency_each_time(penalty, expected):
    assert picker(2, temperature=0, **{penalty: 1})([2.5, 0], [0, 0, 0]) == expected


@pytest.mark.parametrize(("output", "expected"), [([], 0), ([0], 1)])
def test_presence_sees_the_output_and_not_the_prompt(output, expected):
    assert picker(2, [0], temperature=0, presence_penalty=2)([1, 0], output) == expected


def test_logits_that_are_not_numbers_are_an_error():
    with pytest.raises(BoosterError, match="not a number"):
        picker(2)([1, np.nan])
