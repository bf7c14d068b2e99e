"""Chooses each step's drafts, so that the most tokens come out in a given time."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

from .._contracts.backend import Backend
from .._contracts.drafter import Drafter, GuesserSetup
from .guesses import ALLOWANCE, Account, Draft, Guesses
from .prices import Prices
from .slot import common_prefix

# Drafts must promise this much, since their costs and chances are estimates.
_LEAST_GAIN = 1.02
# One stream's drafts may slow another stream by no more than this.
_MOST_DELAY = 1.05


@dataclass(eq=False)
class Stream:
    """An answer that is being written."""

    tokens: Sequence[int]
    max_length: int
    guesses: Guesses
    draft: Draft | None = None

    @property
    def drafted(self) -> list[int]:
        return self.draft.tokens[: self.draft.taken] if self.draft else []


class Speculator:
    def __init__(
        self, backend: Backend, drafters: Mapping[str, Drafter], clock: Callable[[], float]
    ) -> None:
        self._clock = clock
        self._longest = backend.limits.draft_tokens
        self._vocabulary = len(backend.vocabulary.pieces)
        self._accounts = [Account(name, drafter) for name, drafter in drafters.items()]
        self._prices = Prices(backend.limits.draft_cost)
        self.drafted_tokens = self.accepted_tokens = 0

    def follow(
        self, tokens: Sequence[int], max_length: int, setup: GuesserSetup, *, has_media: bool
    ) -> Stream:
        accounts = [] if has_media else self._accounts  # drafters know only tokens
        return Stream(tokens, max_length, Guesses(accounts, setup, self._vocabulary, self._clock))

    def forget(self, labels: Set[str]) -> None:
        for account in self._accounts:
            try:
                account.drafter.forget(labels)
            except Exception:
                account.fail()

    def plan(self, streams: Sequence[Stream], room: int) -> None:
        """Give the streams, which are the whole batch, up to `room` drafted tokens in all."""
        if not (self._accounts and self._longest):
            return
        count, depth = len(streams), sum(len(stream.tokens) for stream in streams)
        if all(stream.guesses.repeatable for stream in streams):
            prices = self._prices.assumed(count)
        elif self._prices.needs_yardstick(count, depth):
            return
        else:
            prices = self._prices.measured(count, depth)
        room = min(room, 2 ** (len(prices) - 1) - 1)
        # A step yields one token for each stream, so a guess must beat that share of its price.
        least_chance = min(prices) * count
        # If even one drafted token would delay the others too much, all need a draft or none.
        all_or_none = 1 + prices[1] > _MOST_DELAY
        offers = []
        for stream in streams:
            longest = min(self._longest, room, stream.max_length - len(stream.tokens) - 1)
            if longest > 0 and least_chance < 1:
                stream.draft = stream.guesses.draft(
                    stream.tokens, longest, least_chance, self._prices.plain_s
                )
            if stream.draft and stream.draft.chances[0] > least_chance:
                offers += [(chance, stream.draft) for chance in stream.draft.chances]
            elif all_or_none:
                return
        offers = sorted((o for o in offers if o[0] > least_chance), key=lambda o: -o[0])[:room]
        for _, draft in offers[: _best_count(offers, count, prices)]:
            draft.taken += 1

    def record_prompt(self, took_s: float) -> None:
        """A draft model has to read the prompt too, so its allowance covers that time."""
        for account in self._accounts if self._prices.plain_s else ():
            account.add(ALLOWANCE * took_s / self._prices.plain_s)

    def record(self, streams: Sequence[Stream], lengths: Sequence[int], took_s: float) -> None:
        """Learn from a step of streams alone, before which they had those lengths."""
        count, depth = len(streams), sum(lengths)
        drafted = sum(stream.draft.taken for stream in streams if stream.draft)
        price = self._prices.record(count, depth, drafted, took_s)
        for account in self._accounts:
            account.add(ALLOWANCE)
        for stream, length in zip(streams, lengths, strict=True):
            if draft := stream.draft:
                stream.draft = None
                # The first guess that was not taken is put to the test too, at no cost.
                sampled = stream.tokens[length:]
                for guess, stated, token in zip(draft.tokens, draft.stated, sampled, strict=False):
                    draft.acceptance.record(stated, right=guess == token)
                    if guess != token:
                        break
                accepted = common_prefix(draft.tokens[: draft.taken], sampled[:-1])
                self.drafted_tokens += draft.taken
                self.accepted_tokens += accepted
                if draft.account.guess_cost > ALLOWANCE or accepted / count > price * draft.taken:
                    draft.account.add(accepted / count - price * draft.taken)


def _best_count(offers: Sequence[tuple[float, Draft]], streams: int, prices: list[float]) -> int:
    """How many of the guesses, likeliest first, give the most tokens for the step's time."""
    best, best_rate, expected = 0, streams * _LEAST_GAIN, float(streams)
    gains: dict[Draft, float] = {}
    for count, (chance, draft) in enumerate(offers, 1):
        expected += chance
        gains[draft] = gains.get(draft, 0) + chance
        cost = 1 + count * prices[count.bit_length()]
        least = 1 + (min(gains.values()) if len(gains) == streams else 0)
        if expected / cost > best_rate and cost <= least * _MOST_DELAY:
            best, best_rate = count, expected / cost
    return best
