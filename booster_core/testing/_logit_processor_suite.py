"""Tests that a logit processor keeps the contract of `LogitProcessor`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from .. import LogitProcessor, LogitProcessorSetup, Vocabulary
from .._hooks.registry import Offer
from ._sampler_suite import _logits
from ._suite import Suite, fail, require, unfailing

_STEPS = 40


@dataclass(frozen=True)
class _Answers:
    """Runs a processor on random logits, and on a text that often repeats itself."""

    processor: LogitProcessor
    options: Any
    size: int

    def rows(
        self, shape: str, seed: int = 0, forced: int = 0, prompt_tokens: int = 12
    ) -> Iterator[bytes]:
        """Yield each adjusted row of one answer, as bytes."""
        rng = np.random.default_rng([seed, 1])
        favoured = rng.choice(self.size, min(self.size, 4), replace=False).tolist()
        prompt = rng.choice(favoured, prompt_tokens).tolist()
        setup = LogitProcessorSetup(
            options=self.options,
            prompt=list(prompt),
            max_tokens=_STEPS * (1 + forced),
            rng=np.random.default_rng(seed),
        )
        with unfailing("start", "It must accept the suite's `options`, with any prompt."):
            adjust = self.processor.start(setup)
        if not callable(adjust):
            fail(
                f"start returned {adjust!r}. Give the suite `options` that turn the processor on, "
                "and return a function that adjusts a row."
            )
        output: list[int] = []
        for _ in range(_STEPS):
            original = _logits(shape, self.size, favoured, rng)
            logits, shown = original.copy(), list(output)
            where = f"With {shape} logits and {len(output)} tokens out"
            with unfailing(f"{where}, the adjuster", "It must take any row that has a number."):
                returned: object = adjust(logits, shown)
            require(returned is None, f"{where}, it returned a value. Change the row in place.")
            require(
                (logits[original == -np.inf] == -np.inf).all(),
                f"{where}, it changed a logit that was -inf. That is how grammars forbid tokens, "
                "so leave those as they are.",
            )
            require(
                (logits < np.inf).all(),
                f"{where}, it made a logit NaN or inf. Each must be a number or -inf.",
            )
            require(
                np.isfinite(logits).any(),
                f"{where}, it forbade every token. Leave one, even if a grammar allows only few.",
            )
            require(
                (shown, setup.prompt) == (output, prompt),
                "The output and the prompt are the core's own lists. Copy one to change it.",
            )
            output += rng.choice(favoured, 1 + forced).tolist()
            yield logits.tobytes()


class LogitProcessorSuite(Suite):
    """Gives the processor made-up logits. Its `options` must turn the processor on."""

    _kind = "logit_processor"

    @pytest.fixture
    def processor(self, _vocabulary: Vocabulary, _offer: Offer) -> LogitProcessor:
        """A newly made logit processor, for tests of your own."""
        processor = _offer.factory(_vocabulary)
        if not isinstance(processor, LogitProcessor):
            fail(f"The factory must return a LogitProcessor, not {type(processor).__name__}.")
        return processor

    @pytest.fixture
    def _answers(
        self, processor: LogitProcessor, _vocabulary: Vocabulary, _offer: Offer
    ) -> _Answers:
        return _Answers(processor, _offer.parse_options(self.options), len(_vocabulary.pieces))

    def test_a_request_can_reach_it(self, _offer: Offer) -> None:
        if not (_offer.options and self.options):
            fail(
                "A processor runs only for a request that sets one of its options. Register a "
                "pydantic model as `options`, and give the suite `options` that turn it on."
            )

    @pytest.mark.parametrize("shape", ["usual", "negative", "huge", "equal"])
    def test_it_leaves_a_row_that_can_be_sampled(self, _answers: _Answers, shape: str) -> None:
        list(_answers.rows(shape))

    @pytest.mark.parametrize("shape", ["half masked", "all but two masked", "all but one masked"])
    def test_it_respects_forbidden_tokens(self, _answers: _Answers, shape: str) -> None:
        list(_answers.rows(shape))

    def test_the_output_may_grow_by_several_tokens(self, _answers: _Answers) -> None:
        list(_answers.rows("usual", forced=3))

    def test_the_prompt_may_be_one_token(self, _answers: _Answers) -> None:
        list(_answers.rows("usual", prompt_tokens=1))

    def test_a_seed_repeats_an_answer(self, _answers: _Answers) -> None:
        first, _, again = (list(_answers.rows("close", seed)) for seed in (1, 2, 1))
        require(
            first == again,
            "The same seed gave two answers. Draw only from setup.rng, and carry nothing over from "
            "one answer to the next.",
        )

    def test_answers_at_the_same_time_are_independent(self, _answers: _Answers) -> None:
        alone = [list(_answers.rows("close", seed)) for seed in (1, 2)]
        together = zip(_answers.rows("close", 1), _answers.rows("close", 2), strict=True)
        require(
            list(together) == list(zip(*alone, strict=True)),
            "Two answers changed when they took turns. One LogitProcessor serves all of a model's "
            "answers, so keep an answer's state in what `start` returns, and not on self.",
        )
