"""Tests that a sampler keeps the contract of `Sampler`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pytest

from .. import InvalidRequest, Logits, Sampler, SamplerSetup, Sampling, Vocabulary
from .._hooks.registry import Offer
from ._suite import Suite, fail, require, unfailing

_STEPS = 40


class _Values(NamedTuple):
    """The values to try for one field of Sampling. A sampler may refuse only the extremes."""

    off: float
    strong: float
    extremes: tuple[float, ...]


_VALUES = {
    "temperature": _Values(1, 0.05, (0, 2)),
    "top_k": _Values(0, 2, (1, -1, 10**9)),
    "top_p": _Values(1, 0.2, (0,)),
    "min_p": _Values(0, 0.95, (1,)),
    "typical_p": _Values(1, 0.2, (0,)),
    "repetition_penalty": _Values(1, 3, (0.01, 100)),
    "repetition_window": _Values(0, 64, (1, -1)),
    "presence_penalty": _Values(0, 2, (-2,)),
    "frequency_penalty": _Values(0, 2, (-2,)),
}
# A repetition window means nothing without a penalty, and the other way round.
_PARTNERS = {"repetition_window": "repetition_penalty", "repetition_penalty": "repetition_window"}


@dataclass(frozen=True)
class _Answers:
    """Runs a sampler on random logits, which follow from a seed."""

    sampler: Sampler
    options: Any
    size: int

    def steps(
        self, shape: str, seed: int = 0, fields: Mapping[str, float] | None = None, forced: int = 0
    ) -> Iterator[int]:
        """Yield the picks of one answer. Each is followed by `forced` tokens, as by a grammar."""
        favoured = np.random.default_rng(0).choice(self.size, min(self.size, 12), replace=False)
        prompt, asked = favoured[:5].tolist(), fields or "no settings"
        setup = SamplerSetup(
            sampling=Sampling.model_validate(fields or {}),
            options=self.options,
            prompt=prompt,
            max_tokens=_STEPS * (1 + forced),
            rng=np.random.default_rng(seed),
        )
        try:
            with unfailing(f"start, with {asked},", "Refuse with InvalidRequest.", InvalidRequest):
                pick = self.sampler.start(setup)
        except InvalidRequest as error:
            require(
                any(value in _VALUES[name].extremes for name, value in (fields or {}).items()),
                f"start refused {asked}: {error}. Refuse only the extreme values of a setting.",
            )
            return
        require(callable(pick), f"start must return a function that picks, not {pick!r}.")
        rng, output = np.random.default_rng([seed, 1]), list[int]()
        for _ in range(_STEPS):
            logits = _logits(shape, self.size, favoured.tolist(), rng)
            allowed, shown = np.isfinite(logits), list(output)
            where = f"With {shape} logits, {asked} and {len(output)} tokens out"
            with unfailing(f"{where}, the picker", "It must pick from any row that has a number."):
                token = pick(logits, shown)
            require(
                isinstance(token, int | np.integer) and 0 <= token < self.size,
                f"{where}, it picked {token!r}. Return an int from 0 to {self.size - 1}.",
            )
            require(
                allowed[token],
                f"{where}, it picked a token whose logit was -inf. That is how grammars forbid "
                "tokens, so never pick one, even if few are left.",
            )
            require(
                (shown, prompt) == (output, favoured[:5].tolist()),
                "The output and the prompt are the core's own lists. Copy one to change it.",
            )
            output += [int(token), *rng.choice(favoured, forced).tolist()]
            yield int(token)


def _logits(shape: str, size: int, favoured: Sequence[int], rng: np.random.Generator) -> Logits:
    logits = rng.standard_normal(size, np.float32)
    logits[favoured] = 12 + rng.normal(0, 0.2 if shape == "close" else 2, len(favoured))
    match shape:
        case "negative":
            logits -= 200
        case "huge":
            logits *= 1000
        case "equal":
            logits[:] = 0
        case "half masked":
            logits[rng.permutation(size)[: size // 2]] = -np.inf
        case "all but one masked":
            logits[rng.permutation(size)[1:]] = -np.inf
        case "all but two masked":
            logits[rng.permutation(size)[2:]] = -np.inf
    return logits


class SamplerSuite(Suite):
    """Gives the sampler made-up logits, over the vocabulary of `model`."""

    _kind = "sampler"

    @pytest.fixture
    def sampler(self, _vocabulary: Vocabulary, _offer: Offer) -> Sampler:
        """A newly made sampler, for tests of your own."""
        sampler = _offer.factory(_vocabulary)
        if not isinstance(sampler, Sampler):
            fail(f"The factory must return a Sampler, not {type(sampler).__name__}.")
        return sampler

    @pytest.fixture
    def _answers(self, sampler: Sampler, _vocabulary: Vocabulary, _offer: Offer) -> _Answers:
        return _Answers(sampler, _offer.parse_options(self.options), len(_vocabulary.pieces))

    def test_it_honours_only_fields_of_sampling(self, sampler: Sampler) -> None:
        unknown = sorted(set(sampler.honours) - set(Sampling.model_fields))
        require(not unknown, f"`honours` has {unknown}. List only these: {', '.join(_VALUES)}.")

    @pytest.mark.parametrize("shape", ["usual", "negative", "huge", "equal"])
    def test_it_picks_a_token_of_the_vocabulary(self, _answers: _Answers, shape: str) -> None:
        list(_answers.steps(shape))

    @pytest.mark.parametrize("shape", ["half masked", "all but two masked", "all but one masked"])
    def test_it_never_picks_a_forbidden_token(self, _answers: _Answers, shape: str) -> None:
        list(_answers.steps(shape))

    def test_it_copes_with_the_whole_range_of_what_it_honours(self, _answers: _Answers) -> None:
        requests: list[dict[str, float]] = [{}]
        for field, (off, strong, extremes) in _VALUES.items():
            if field in _answers.sampler.honours:
                requests += [{field: value} for value in (off, strong, *extremes)]
        for fields in requests:
            for shape in ("half masked", "all but two masked"):
                list(islice(_answers.steps(shape, 1, fields), 10))

    def test_the_output_may_grow_by_several_tokens(self, _answers: _Answers) -> None:
        list(_answers.steps("usual", forced=3))

    def test_a_seed_repeats_an_answer(self, _answers: _Answers) -> None:
        first, _, again = (list(_answers.steps("close", seed)) for seed in (1, 2, 1))
        require(
            first == again,
            "The same seed gave two answers. Draw only from setup.rng, and carry nothing over from "
            "one answer to the next.",
        )

    def test_answers_at_the_same_time_are_independent(self, _answers: _Answers) -> None:
        alone = [list(_answers.steps("close", seed)) for seed in (1, 2)]
        together = zip(_answers.steps("close", 1), _answers.steps("close", 2), strict=True)
        require(
            list(together) == list(zip(*alone, strict=True)),
            "Two answers changed when they took turns. One Sampler serves all of a model's "
            "answers, so keep an answer's state in what `start` returns, and not on self.",
        )

    @pytest.mark.parametrize("field", list(_VALUES))
    def test_a_setting_has_an_effect_just_if_it_is_honoured(
        self, _answers: _Answers, field: str
    ) -> None:
        honours = _answers.sampler.honours
        partner = _PARTNERS.get(field)
        beside = {partner: _VALUES[partner].strong} if partner in honours else {}
        off = beside | {field: _VALUES[field].off}
        on = beside | {field: _VALUES[field].strong}
        has_effect = any(
            list(_answers.steps(shape, seed, off)) != list(_answers.steps(shape, seed, on))
            for seed, shape in enumerate(["close", "usual", "close", "usual"])
        )
        require(
            has_effect or field not in honours,
            f"`honours` has {field}, but {off} and {on} give the same answers. Obey "
            f"setup.sampling.{field}, or leave it out, so that a request which sets it is refused.",
        )
        require(
            field in honours or not has_effect,
            f"{field} changes its answers, but `honours` lacks it. Add it, or the core refuses "
            "the requests that set it.",
        )
