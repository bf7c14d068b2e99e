"""Prompt lookup, as in SuffixDecoding: guesses that text goes on as it did after the same tokens.

It looks in the prompt, the output so far, and the tenant's earlier outputs. Tokens are held as the
characters of a string, so that one native search finds a match, and no index takes memory.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from pydantic import Field

from booster_core import Drafter, DrafterSetup, Guesser, GuesserSetup, Int
from booster_core._contracts.validation import Data

_MIN_MATCH, _MAX_MATCH = 2, 64
_MAX_DRAFT = 64
_MAX_VOTERS = 8
_BREAK = "\0"  # between two outputs; a token is its id plus one


class SuffixOptions(Data):
    """How much earlier output is kept, all tenants together."""

    history_tokens: Int = Field(default=131072, ge=0, le=2**22)


@dataclass
class _History:
    """One tenant's earlier outputs."""

    text: str = ""
    outputs: deque[tuple[int, frozenset[str]]] = field(default_factory=deque)
    """The length and the labels of each, oldest first."""

    def drop_oldest(self, count: int) -> None:
        self.text = self.text[count:]
        while count > 0 and self.outputs:
            length, labels = self.outputs.popleft()
            if length > count:
                self.outputs.appendleft((length - count, labels))
            count -= length

    def forget(self, erased: Set[str]) -> None:
        kept, at = [], 0
        for length, labels in self.outputs:
            if not labels & erased:
                kept.append((self.text[at : at + length], labels))
            at += length
        self.text = "".join(text for text, _ in kept)
        self.outputs = deque((len(text), labels) for text, labels in kept)


class SuffixDrafter(Drafter):
    """Keeps the earlier outputs, and trims those of the least recently active tenant first."""

    def __init__(self, setup: DrafterSetup) -> None:
        self._max_tokens = setup.options.history_tokens
        self._histories: OrderedDict[str, _History] = OrderedDict()  # least recently used first
        self._held_tokens = 0

    def start(self, setup: GuesserSetup) -> Guesser:
        return _SuffixGuesser(self, setup)

    def forget(self, labels: Set[str]) -> None:
        for history in self._histories.values():
            history.forget(labels)
        self._held_tokens = sum(len(history.text) for history in self._histories.values())

    def history(self, tenant: str) -> str:
        return history.text if (history := self._histories.get(tenant)) else ""

    def remember(self, tenant: str, text: str, labels: frozenset[str]) -> None:
        history = self._histories.setdefault(tenant, _History())
        history.text += text + _BREAK
        history.outputs.append((len(text) + 1, labels))
        self._histories.move_to_end(tenant)
        self._held_tokens += len(text) + 1
        while (excess := self._held_tokens - self._max_tokens) > 0:
            oldest, history = next(iter(self._histories.items()))
            self._held_tokens -= min(excess, len(history.text))
            history.drop_oldest(excess)
            if not history.text:
                del self._histories[oldest]


class _SuffixGuesser(Guesser):
    """Lets the continuations of the longest matches vote on each token."""

    def __init__(self, drafter: SuffixDrafter, setup: GuesserSetup) -> None:
        self._drafter = drafter
        self._tenant, self._labels = setup.tenant, setup.labels
        self._repeatable = setup.repeatable
        self._prompt_length = len(setup.prompt)
        self._text = ""

    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        self._text = text = self._text + _as_text(tokens[len(self._text) :])
        history = "" if self._repeatable else self._drafter.history(self._tenant)
        length, continuations = _longest_matches(text, history)
        for at in range(_MAX_DRAFT):
            votes = [each[at] for each in continuations if len(each) > at]
            if not votes:
                return
            choice, count = Counter(votes).most_common(1)[0] if len(votes) > 1 else (votes[0], 1)
            # A longer match, and more votes, make the guess surer.
            evidence = ((length + at + count - 1) / 4) ** 1.5
            yield ord(choice) - 1, count / len(votes) * evidence / (1 + evidence)
            continuations = [each for each in continuations if each[at : at + 1] == choice]

    def finish(self, tokens: Sequence[int]) -> None:
        if len(tokens) > self._prompt_length + 1:
            # The prompt's end is kept too, so that the answer's beginning can be found.
            output = tokens[max(self._prompt_length - 16, 0) :]
            self._drafter.remember(self._tenant, _as_text(output), self._labels)


def _as_text(tokens: Sequence[int]) -> str:
    return "".join([chr(token + 1) for token in tokens])


def _longest_matches(text: str, history: str) -> tuple[int, list[str]]:
    """The longest suffix of `text` that occurred before, and what followed it the last few times.

    Each source is read once, backwards.
    """
    length = _MIN_MATCH
    longest = min(len(text), _MAX_MATCH)
    continuations: list[str] = []
    for source, end in ((text, len(text) - 1), (history, len(history))):
        while True:
            # Once there are enough voters, only a longer match is of use.
            wanted = length + 1 if len(continuations) == _MAX_VOTERS else length
            start = source.rfind(text[-wanted:], 0, end) if wanted <= longest else -1
            if start < 0:
                break
            end = start + wanted
            for step in (32, 16, 8, 4, 2, 1):  # extend the match by binary search
                if wanted + step <= longest and source.endswith(text[-(wanted + step) :], 0, end):
                    wanted += step
            if wanted > length:
                length, continuations = wanted, []
            following = source[end : end + _MAX_DRAFT]
            if source is text:  # a match that runs into the present is a pattern that repeats
                continuations.append((following * _MAX_DRAFT)[:_MAX_DRAFT])
            else:
                continuations.append(following.split(_BREAK)[0])
            end -= 1
    return length, continuations
