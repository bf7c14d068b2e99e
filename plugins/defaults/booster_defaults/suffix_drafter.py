"""Guesses that text goes on as it did where it last read the same, as in SuffixDecoding.

It looks in the prompt, the output so far, and the tenant's earlier outputs. Tokens are held as the
characters of a string, so that one native search finds a match, and no index takes memory.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from pydantic import Field

from booster_core._contracts.data import Data, Int
from booster_core._contracts.drafter import Drafter, DrafterSetup, Guesser, GuesserSetup

_SHORTEST, _LONGEST = 2, 64  # of a match
_AHEAD = 64
_VOTERS = 8
_BREAK = "\0"  # between two outputs; a token is its id plus one


class SuffixOptions(Data):
    history_tokens: Int = Field(default=131072, ge=0, le=2**22)


@dataclass
class _History:
    """One tenant's earlier outputs."""

    text: str = ""
    outputs: deque[tuple[int, frozenset[str]]] = field(default_factory=deque)
    """The length and the labels of each, oldest first."""

    def add(self, text: str, labels: frozenset[str]) -> None:
        self.text += text
        self.outputs.append((len(text), labels))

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
    def __init__(self, setup: DrafterSetup) -> None:
        self._most = setup.options.history_tokens
        self._histories: OrderedDict[str, _History] = OrderedDict()  # least recently used first
        self._held = 0

    def start(self, setup: GuesserSetup) -> Guesser:
        return _SuffixGuesser(self, setup)

    def forget(self, labels: Set[str]) -> None:
        for history in self._histories.values():
            history.forget(labels)
        self._held = sum(len(history.text) for history in self._histories.values())

    def history(self, tenant: str) -> str:
        return history.text if (history := self._histories.get(tenant)) else ""

    def remember(self, tenant: str, text: str, labels: frozenset[str]) -> None:
        self._histories.setdefault(tenant, _History()).add(text + _BREAK, labels)
        self._histories.move_to_end(tenant)
        self._held += len(text) + 1
        while (excess := self._held - self._most) > 0:
            oldest, history = next(iter(self._histories.items()))
            self._held -= min(excess, len(history.text))
            history.drop_oldest(excess)
            if not history.text:
                del self._histories[oldest]


class _SuffixGuesser(Guesser):
    def __init__(self, drafter: SuffixDrafter, setup: GuesserSetup) -> None:
        self._drafter = drafter
        self._tenant, self._labels = setup.tenant, setup.labels
        self._repeatable = setup.repeatable
        self._prompt_length = len(setup.prompt)
        self._text = ""

    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        self._text = text = self._text + _as_text(tokens[len(self._text) :])
        history = "" if self._repeatable else self._drafter.history(self._tenant)
        length, sequels = _longest_matches(text, history)
        for at in range(_AHEAD):
            votes = [sequel[at] for sequel in sequels if len(sequel) > at]
            if not votes:
                return
            choice, count = Counter(votes).most_common(1)[0] if len(votes) > 1 else (votes[0], 1)
            evidence = ((length + at + count - 1) / 4) ** 1.5
            yield ord(choice) - 1, count / len(votes) * evidence / (1 + evidence)
            sequels = [sequel for sequel in sequels if sequel[at : at + 1] == choice]

    def finish(self, tokens: Sequence[int]) -> None:
        if len(tokens) > self._prompt_length + 1:
            # The prompt's end is kept too, so that the answer's beginning can be found.
            output = tokens[max(self._prompt_length - 16, 0) :]
            self._drafter.remember(self._tenant, _as_text(output), self._labels)


def _as_text(tokens: Sequence[int]) -> str:
    return "".join([chr(token + 1) for token in tokens])


def _longest_matches(text: str, history: str) -> tuple[int, list[str]]:
    """The longest suffix of `text` that occurred before, and what followed it the last few times.

    It reads each source once, backwards.
    """
    length, sequels = _SHORTEST, list[str]()
    for source, end in ((text, len(text) - 1), (history, len(history))):
        while (wanted := length + (len(sequels) == _VOTERS)) <= min(len(text), _LONGEST):
            if (start := source.rfind(text[-wanted:], 0, end)) < 0:
                break
            end = start + wanted
            for step in (32, 16, 8, 4, 2, 1):
                longer = wanted + step
                if longer <= min(len(text), _LONGEST) and source.endswith(text[-longer:], 0, end):
                    wanted = longer
            if wanted > length:
                length, sequels = wanted, []
            sequel = source[end : end + _AHEAD]
            # A match that runs into the present is a pattern that repeats.
            sequels.append(
                (sequel * _AHEAD)[:_AHEAD] if source is text else sequel.split(_BREAK)[0]
            )
            end -= 1
    return length, sequels
