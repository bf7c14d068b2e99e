"""What an Engine yields: one Started, then for each choice any Text and one Finished.

Later versions add kinds of event, so skip those that you do not know.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class Started:
    """The request passed every check and left the queue."""

    model: str
    prompt_tokens: int
    dropped_messages: int = 0
    """How many of the oldest messages were left out to fit. System messages never are."""
    load_s: float = 0.0
    """How long the request waited for its model to load."""


@dataclass(frozen=True, kw_only=True)
class Logprob:
    """A token's log probability under the model, before any sampling setting."""

    token: int
    piece: bytes
    logprob: float
    top: tuple["Logprob", ...] = ()


@dataclass(frozen=True, kw_only=True)
class Text:
    """Whole characters, never part of a stop string."""

    choice: int
    text: str
    logprobs: tuple[Logprob, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    """Of the prompt tokens, those that were not computed again."""
    output_tokens: int
    queue_s: float
    prompt_s: float
    output_s: float


@dataclass(frozen=True, kw_only=True)
class Finished:
    choice: int
    reason: Literal["stop", "length"]
    usage: Usage
    stop: str | None = None
    """The request's stop string that ended the text, if one did."""
    tokens: tuple[int, ...] = ()
    """With `return_tokens`, the ids of the prompt and the answer."""


Event = Started | Text | Finished


@dataclass(frozen=True, kw_only=True)
class Choice:
    text: str
    reason: Literal["stop", "length"]
    logprobs: tuple[Logprob, ...]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """All events of one request, gathered. `usage` counts the prompt once and every output."""

    model: str
    choices: tuple[Choice, ...]
    usage: Usage
    dropped_messages: int = 0

    @property
    def text(self) -> str:
        return self.choices[0].text

    @classmethod
    def gather(cls, events: Iterable[Event]) -> Self:
        model, dropped = "", 0
        texts: dict[int, list[Text]] = {}
        ends: list[Finished] = []
        for event in events:
            match event:
                case Started():
                    model, dropped = event.model, event.dropped_messages
                case Text():
                    texts.setdefault(event.choice, []).append(event)
                case Finished():
                    ends.append(event)
        ends.sort(key=lambda end: end.choice)
        choices = tuple(
            Choice(
                text="".join(part.text for part in texts.get(end.choice, [])),
                reason=end.reason,
                logprobs=tuple(p for part in texts.get(end.choice, []) for p in part.logprobs),
            )
            for end in ends
        )
        first = ends[0].usage
        usage = Usage(
            prompt_tokens=first.prompt_tokens,
            cached_tokens=min(end.usage.cached_tokens for end in ends),
            output_tokens=sum(end.usage.output_tokens for end in ends),
            queue_s=first.queue_s,
            prompt_s=first.prompt_s,
            output_s=max(end.usage.output_s for end in ends),
        )
        return cls(model=model, choices=choices, usage=usage, dropped_messages=dropped)
