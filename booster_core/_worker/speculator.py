"""Speculative decoding: chooses each step's drafts, so that the most tokens come out per second.

Drafters propose tokens. Each token's chance of acceptance is weighed against what it adds to the
step's time. All times here are counted in baseline steps, which are decode steps without drafts.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from .._contracts.backend import Backend
from .._contracts.drafter import Drafter, Guesser, GuesserSetup
from .draft_estimates import AcceptanceRate, DraftCosts
from .prefix_cache import common_prefix

logger = logging.getLogger(__name__)

_MIN_SPEEDUP = 1.02  # that drafts must promise, since their costs and chances are estimates
_MAX_SLOWDOWN = 1.05  # of one sequence by another's drafts
_CONFIDENT_CHANCE = 0.6  # after a first token with this chance, no later drafter is asked
# A drafter's own time comes out of a credit. This share of the model's time is added to it, and
# so is the time that its drafts save.
_CREDIT_SHARE = 0.02
_FIRST_CREDIT_STEPS = 32  # enough for a draft model to prefill a long prompt and show its worth
_MAX_CREDIT_STEPS = 128


@dataclass(eq=False)
class _DrafterRecord:
    """How one drafter has done over all sequences."""

    name: str
    drafter: Drafter
    acceptance: AcceptanceRate = field(default_factory=AcceptanceRate)
    credit_steps: float = _FIRST_CREDIT_STEPS
    steps_per_token: float = 0.0
    failed: bool = False

    def add_credit(self, steps: float) -> None:
        self.credit_steps = min(self.credit_steps + steps, _MAX_CREDIT_STEPS)

    def fail(self) -> None:
        logger.exception("the drafter %s failed, and is no longer used", self.name)
        self.failed = True


@dataclass(eq=False)
class Draft:
    """One drafter's proposal for one step of one sequence."""

    record: _DrafterRecord
    acceptance: AcceptanceRate
    tokens: list[int] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    """The chance that the drafter gave each token."""
    chances: list[float] = field(default_factory=list)
    """The measured chance that each token is accepted, together with all before it."""
    num_scheduled: int = 0


@dataclass(eq=False)
class DecodeState:
    """A sequence that is decoding, with its drafters and its draft for this step."""

    tokens: Sequence[int]
    max_length: int
    repeatable: bool
    guessers: list[tuple[_DrafterRecord, Guesser, AcceptanceRate]] = field(default_factory=list)
    draft: Draft | None = None


class Speculator:
    """Asks the drafters, and learns from each step. A drafter that raises is no longer used."""

    def __init__(
        self, backend: Backend, drafters: Mapping[str, Drafter], clock: Callable[[], float]
    ) -> None:
        self._clock = clock
        self._max_draft_tokens = backend.limits.draft_tokens
        self._vocabulary_size = len(backend.vocabulary.pieces)
        self._records = [_DrafterRecord(name, drafter) for name, drafter in drafters.items()]
        self._costs = DraftCosts(backend.limits.draft_cost)
        self.drafted_tokens = self.accepted_tokens = 0

    def start(
        self, tokens: Sequence[int], max_length: int, setup: GuesserSetup, *, has_media: bool
    ) -> DecodeState:
        state = DecodeState(tokens, max_length, setup.repeatable)
        if has_media:  # drafters know only tokens
            return state
        for record in self._records:
            try:
                if not record.failed and (guesser := record.drafter.start(setup)):
                    acceptance = AcceptanceRate(None if setup.repeatable else record.acceptance)
                    state.guessers.append((record, guesser, acceptance))
            except Exception:
                record.fail()
        return state

    def finish(self, state: DecodeState, erased_labels: Set[str]) -> None:
        for record, guesser, _ in state.guessers:
            try:
                if not record.failed:
                    guesser.finish(state.tokens)
            except Exception:
                record.fail()
        if erased_labels:
            self.forget(erased_labels)

    def forget(self, labels: Set[str]) -> None:
        for record in self._records:
            try:
                record.drafter.forget(labels)
            except Exception:
                record.fail()

    def propose(self, states: Sequence[DecodeState], budget: int) -> None:
        """Give the sequences, which are the whole batch, up to `budget` draft tokens in all."""
        has_credit = any(record.credit_steps > 0 for record in self._records)
        may_ask = has_credit or any(state.repeatable and state.guessers for state in states)
        if not (may_ask and self._max_draft_tokens):
            return
        batch_size = len(states)
        kv_tokens = sum(len(state.tokens) for state in states)
        if all(state.repeatable for state in states):
            costs = self._costs.assumed(batch_size)
        elif self._costs.needs_baseline(batch_size, kv_tokens):
            return
        else:
            costs = self._costs.measured(batch_size, kv_tokens)
        budget = min(budget, 2 ** (len(costs) - 1) - 1)
        # A step yields one token for each sequence anyway, so a draft token must beat that rate.
        min_chance = min(costs) * batch_size
        if min_chance >= 1:
            return
        # If even one draft token would delay the others too much, all need a draft or none.
        all_or_none = 1 + costs[1] > _MAX_SLOWDOWN

        candidates = []
        for state in states:
            longest = min(self._max_draft_tokens, budget, state.max_length - len(state.tokens) - 1)
            draft = state.draft = self._best_draft(state, longest, min_chance)
            if draft and draft.chances[0] > min_chance:
                candidates += [(chance, draft) for chance in draft.chances if chance > min_chance]
            elif all_or_none:
                return
        candidates.sort(key=lambda candidate: -candidate[0])
        for _, draft in candidates[: _best_count(candidates[:budget], batch_size, costs)]:
            draft.num_scheduled += 1

    def _best_draft(self, state: DecodeState, longest: int, min_chance: float) -> Draft | None:
        if longest <= 0:
            return None
        best = None
        baseline_s = self._costs.baseline_s
        for record, guesser, acceptance in state.guessers:
            if record.failed or (record.credit_steps <= 0 and not state.repeatable):
                continue
            draft = Draft(record, acceptance)
            own_cost = 0 if state.repeatable else record.steps_per_token
            began = self._clock()
            try:
                self._fill(draft, guesser.guess(state.tokens), longest, min_chance + own_cost)
            except Exception:
                record.fail()
                continue
            if baseline_s:
                steps = (self._clock() - began) / baseline_s
                record.add_credit(-steps)
                if draft.tokens:  # a moving average
                    per_token = steps / len(draft.tokens)
                    record.steps_per_token += (per_token - record.steps_per_token) / 8
            if draft.tokens and (best is None or sum(draft.chances) > sum(best.chances)):
                best = draft
                if draft.chances[0] >= _CONFIDENT_CHANCE:
                    break
        return best

    def _fill(
        self, draft: Draft, guesses: Iterator[tuple[int, float]], longest: int, min_chance: float
    ) -> None:
        """Take guesses up to and including the first that is too unlikely to pay."""
        chance = 1.0
        for token, confidence in guesses:
            if not (0 <= token < self._vocabulary_size and 0 <= confidence <= 1):
                raise ValueError(f"it guessed the token {token} with the chance {confidence}")
            chance *= draft.acceptance.chance(confidence)
            draft.tokens.append(int(token))
            draft.confidences.append(confidence)
            draft.chances.append(chance)
            if len(draft.tokens) >= longest or chance <= min_chance:
                break

    def record_prefill(self, took_s: float) -> None:
        """A draft model has to prefill the prompt too, so prefill steps earn credit as well."""
        if self._costs.baseline_s:
            for record in self._records:
                record.add_credit(_CREDIT_SHARE * took_s / self._costs.baseline_s)

    def record_decode(
        self, states: Sequence[DecodeState], lengths: Sequence[int], took_s: float
    ) -> None:
        """Learn from a step without prefill, before which the sequences had those lengths."""
        num_drafted = sum(state.draft.num_scheduled for state in states if state.draft)
        cost = self._costs.record(len(states), sum(lengths), num_drafted, took_s)
        self.drafted_tokens += num_drafted
        for record in self._records:
            record.add_credit(_CREDIT_SHARE)
        for state, length in zip(states, lengths, strict=True):
            draft, state.draft = state.draft, None
            if not draft:
                continue
            # The first guess that was not scheduled is compared with its sample too, at no cost.
            sampled = state.tokens[length:]
            num_right = common_prefix(draft.tokens, sampled)
            for at in range(min(num_right + 1, len(draft.tokens), len(sampled))):
                draft.acceptance.record(draft.confidences[at], accepted=at < num_right)
            num_accepted = common_prefix(draft.tokens[: draft.num_scheduled], sampled[:-1])
            self.accepted_tokens += num_accepted
            # A drafter that takes next to no time is not charged for drafts that did not pay.
            saved_steps = num_accepted / len(states) - cost * draft.num_scheduled
            if saved_steps > 0 or draft.record.steps_per_token > _CREDIT_SHARE:
                draft.record.add_credit(saved_steps)


def _best_count(
    candidates: Sequence[tuple[float, Draft]], batch_size: int, costs: list[float]
) -> int:
    """How many of the draft tokens, likeliest first, give the most output for the step's time."""
    best_count, best_rate = 0, batch_size * _MIN_SPEEDUP
    expected_tokens = float(batch_size)
    gains: dict[Draft, float] = {}
    for count, (chance, draft) in enumerate(candidates, 1):
        expected_tokens += chance
        gains[draft] = gains.get(draft, 0) + chance
        step_time = 1 + count * costs[count.bit_length()]
        least_gain = min(gains.values()) if len(gains) == batch_size else 0
        is_fair = step_time <= (1 + least_gain) * _MAX_SLOWDOWN
        if is_fair and expected_tokens / step_time > best_rate:
            best_count, best_rate = count, expected_tokens / step_time
    return best_count
