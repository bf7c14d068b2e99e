"""Gathers guesses from the drafters, and keeps their accounts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .._contracts.drafter import Drafter, Guesser, GuesserSetup
from .acceptance import Acceptance

logger = logging.getLogger(__name__)

# A drafter may spend this share of the model's time in vain, and what it has saved beyond that.
ALLOWANCE = 0.02
_FIRST_CREDIT_STEPS = 32  # enough for a draft model to read a long prompt and show its worth
_MOST_CREDIT_STEPS = 128
_GOOD_ENOUGH = 0.6  # no later drafter is asked


@dataclass(eq=False)
class Account:
    """One drafter's record. Time is counted in steps without drafts."""

    name: str
    drafter: Drafter
    acceptance: Acceptance = field(default_factory=Acceptance)
    credit: float = _FIRST_CREDIT_STEPS
    guess_cost: float = 0.0
    """What one guess takes."""
    failed: bool = False

    def add(self, steps: float) -> None:
        self.credit = min(self.credit + steps, _MOST_CREDIT_STEPS)

    def fail(self) -> None:
        logger.exception("the drafter %s failed, and is no longer used", self.name)
        self.failed = True


@dataclass(eq=False)
class Draft:
    account: Account
    acceptance: Acceptance
    tokens: list[int] = field(default_factory=list)
    stated: list[float] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)
    """For each token, that it and all before it are right."""
    taken: int = 0
    """How many go into the batch."""


class Guesses:
    """The drafters at work on one answer."""

    def __init__(
        self,
        accounts: Sequence[Account],
        setup: GuesserSetup,
        vocabulary: int,
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self.repeatable = setup.repeatable
        self._vocabulary = vocabulary
        self._guessers: list[tuple[Account, Guesser, Acceptance]] = []
        for account in accounts:
            try:
                if not account.failed and (guesser := account.drafter.start(setup)):
                    own = Acceptance(None if setup.repeatable else account.acceptance)
                    self._guessers.append((account, guesser, own))
            except Exception:
                account.fail()

    def draft(
        self, tokens: Sequence[int], longest: int, least_chance: float, step_s: float
    ) -> Draft | None:
        """The best drafter's guesses, up to the first that is too unlikely to pay."""
        best = None
        for account, guesser, acceptance in self._guessers:
            if account.failed or (account.credit <= 0 and not self.repeatable):
                continue
            draft = Draft(account, acceptance)
            began = self._clock()
            try:
                self._fill(draft, guesser.guess(tokens), longest, least_chance)
            except Exception:
                account.fail()
                continue
            if step_s:
                account.add(-(spent := (self._clock() - began) / step_s))
                if draft.tokens:
                    account.guess_cost += (spent / len(draft.tokens) - account.guess_cost) / 8
            if draft.tokens and (best is None or sum(draft.chances) > sum(best.chances)):
                best = draft
                if draft.chances[0] >= _GOOD_ENOUGH:
                    break
        return best

    def finish(self, tokens: Sequence[int]) -> None:
        for account, guesser, _ in self._guessers:
            try:
                if not account.failed:
                    guesser.finish(tokens)
            except Exception:
                account.fail()

    def _fill(
        self, draft: Draft, guesses: Iterator[tuple[int, float]], longest: int, least_chance: float
    ) -> None:
        chance, guess_cost = 1.0, 0 if self.repeatable else draft.account.guess_cost
        for token, stated in guesses:
            if not (0 <= token < self._vocabulary and 0 <= stated <= 1):
                raise ValueError(f"it guessed the token {token} with the chance {stated}")
            chance *= draft.acceptance.chance(stated)
            draft.tokens.append(int(token))
            draft.stated.append(stated)
            draft.chances.append(chance)
            if len(draft.tokens) >= longest or chance <= least_chance + guess_cost:
                break
