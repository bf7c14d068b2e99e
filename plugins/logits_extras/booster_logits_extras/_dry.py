"""DRY ("don't repeat yourself") lowers the tokens that would continue a repeat of earlier text.

The penalty is `multiplier * base ** (length - allowed_length)`, for a repeat of `length` tokens.
"""

import json
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from booster_core import (
    Adjuster,
    Float,
    Int,
    LogitProcessor,
    LogitProcessorSetup,
    Logits,
    Vocabulary,
)

from ._breakers import Breakers
from ._repeats import Repeats

MAX_PENALTY = 1e6  # it rules a token out, and is still finite in case a constraint allows no other
_MAX_EXPONENT = 1024
_DEFAULT_BASE = 1.75
_MAX_BREAKER_CHARACTERS = 40
_MAX_BREAKER_BYTES = 4 * _MAX_BREAKER_CHARACTERS


class DryOptions(BaseModel):
    """DRY's request fields. The plugin's README says what each one means."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dry_multiplier: Float = Field(default=0, ge=0, le=100)
    dry_base: Float = Field(default=_DEFAULT_BASE, le=100)
    dry_allowed_length: Int = Field(default=2, ge=0, le=1024)
    dry_penalty_last_n: Int = Field(default=64, ge=-1)
    dry_sequence_breakers: tuple[Annotated[str, Field(max_length=_MAX_BREAKER_CHARACTERS)], ...] = (
        Field(default=("\n", ":", '"', "*"), max_length=64, fail_fast=True)
    )

    @field_validator("dry_base")
    @classmethod
    def _below_one_is_the_default(cls, base: float) -> float:
        return base if base >= 1 else _DEFAULT_BASE  # as in llama-server

    @field_validator("dry_sequence_breakers", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        """Flags and some clients give the list as JSON text."""
        if not isinstance(value, str):
            return value
        try:
            return json.loads(value[:65536])
        except (ValueError, RecursionError):
            raise ValueError(r'should be a list of strings, such as ["\n", ":"]') from None


class Dry(LogitProcessor):
    """DRY for one model's vocabulary. Its requests share the latest sets of breakers."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._breakers_of = lru_cache(16)(partial(Breakers, vocabulary.pieces))

    def start(self, setup: LogitProcessorSetup) -> Adjuster | None:
        options: DryOptions = setup.options
        if not options.dry_multiplier or not options.dry_penalty_last_n:
            return None
        return _DryAdjuster(setup, self._breakers_of(frozenset(options.dry_sequence_breakers)))


class _DryAdjuster:
    """Follows the text of one answer, the prompt included, and penalises its repeats."""

    def __init__(self, setup: LogitProcessorSetup, breakers: Breakers) -> None:
        options: DryOptions = setup.options
        self._breakers = breakers
        self._allowed_length = options.dry_allowed_length
        self._penalties = _penalties_by_length(options)
        self._longest = len(self._penalties) - 1
        window = len(setup.prompt) + setup.max_tokens
        if options.dry_penalty_last_n > 0:
            window = min(window, options.dry_penalty_last_n)
        prompt = setup.prompt[-window:]
        self._repeats = Repeats(window, len(prompt) + setup.max_tokens, self._longest)
        self._num_seen = 0  # of the output
        self._tokens_since_breaker = 0
        self._last_text = b""
        self._extend(prompt)

    def __call__(self, logits: Logits, output: Sequence[int]) -> None:
        self._extend(output[self._num_seen :])
        self._num_seen = len(output)
        if self._tokens_since_breaker < self._allowed_length:
            return
        tokens, lengths = self._repeats.continuations(self._allowed_length)
        if not len(tokens):
            return
        # A longer repeat than the text since the last breaker gets the table's last penalty.
        penalties = self._penalties[: self._tokens_since_breaker + 1].take(lengths, mode="clip")
        penalties[self._breakers.in_token[tokens]] = 0
        np.minimum.at(logits, tokens, logits[tokens] - penalties)  # a token's longest repeat counts

    def _extend(self, tokens: Sequence[int]) -> None:
        self._repeats.extend(tokens)
        # A breaker that is further back than the longest repeat makes no difference.
        for token in tokens[-(self._longest + _MAX_BREAKER_BYTES) :]:
            has_breaker, self._last_text = self._breakers.read(self._last_text, token)
            self._tokens_since_breaker = 0 if has_breaker else self._tokens_since_breaker + 1


def _penalties_by_length(options: DryOptions) -> Logits:
    """The penalty for each length of a repeat, up to the length at which it stops growing."""
    exponent = 0
    if options.dry_base > 1:
        room = math.log(MAX_PENALTY) - math.log(options.dry_multiplier)
        exponent = min(math.ceil(room / math.log(options.dry_base)), _MAX_EXPONENT)
    logs = math.log(options.dry_multiplier) + np.arange(exponent + 1) * math.log(options.dry_base)
    penalties = np.minimum(np.exp(logs), MAX_PENALTY)
    return np.concatenate([np.zeros(options.dry_allowed_length), penalties], dtype=np.float32)
