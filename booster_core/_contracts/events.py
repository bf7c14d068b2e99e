"""What an Engine yields: one Started, then for each choice its parts and one Finished.

The parts come in this order: any Reasoning, any Text, any ToolCallPart. Any PromptLogprobs come
before all of them.

Later versions add kinds of event, so skip those that you do not know.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from .conversation import Message, ToolCall

Reason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True, kw_only=True)
class Started:
    """The request passed every check and left the queue."""

    model: str
    prompt_tokens: int
    dropped_messages: int = 0
    """How many of the oldest messages were left out to fit. System messages never are."""
    load_s: float = 0.0
    """How long the request waited for its model to load."""
    context: int = 0
    """The most tokens that the prompt and an answer can have together."""
    truncated: bool = False
    """Whether a prompt with `files` was cut to fit."""


@dataclass(frozen=True, kw_only=True)
class Logprob:
    """A token's log probability under the model, before any sampling setting."""

    token: int
    piece: bytes
    logprob: float
    top: tuple["Logprob", ...] = ()
    rank: int | None = None
    """The token's place among all tokens, where 1 is the likeliest."""


@dataclass(frozen=True, kw_only=True)
class PromptLogprobs:
    """The logprobs of the prompt's next tokens. Together these events cover each token once.

    Nothing predicts the prompt's first token, so it has a logprob of 0 and no rank.
    """

    logprobs: tuple[Logprob, ...]


@dataclass(frozen=True, kw_only=True)
class Text:
    """The next piece of an answer's text. It holds whole characters, and no part of a stop."""

    choice: int
    text: str
    logprobs: tuple[Logprob, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reasoning:
    """What the model thinks before it answers, without the tags around it."""

    choice: int
    text: str


@dataclass(frozen=True, kw_only=True)
class ToolCallPart:
    """A piece of a tool call. A call's first part has no arguments, and calls do not interleave."""

    choice: int
    index: int
    """Which of the choice's calls it belongs to, from 0."""
    id: str
    name: str
    arguments: str
    """The next piece of a JSON object."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The token counts and the timings of one choice."""

    prompt_tokens: int
    cached_tokens: int
    """The prompt tokens that came from the prefix cache."""
    output_tokens: int
    queue_s: float
    prompt_s: float
    """The time for prefill, up to the first token."""
    output_s: float
    """The time for decoding."""
    reasoning_tokens: int = 0
    """The output tokens that were reasoning."""


@dataclass(frozen=True, kw_only=True)
class Finished:
    """The last event of a choice."""

    choice: int
    reason: Reason
    """With `length`, the text may fall short of its constraint, and the last call be unfinished."""
    usage: Usage
    stop: str | None = None
    """The request's stop string that ended the text, if one did."""
    tokens: tuple[int, ...] = ()
    """With `return_tokens`, the ids of the prompt and the answer."""
    logprobs: tuple[Logprob, ...] = ()
    """With `logprobs`, those of the last tokens that gave no text, such as the end token."""


Event = Started | PromptLogprobs | Reasoning | Text | ToolCallPart | Finished


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One of a request's `n` answers, whole."""

    text: str
    reason: Reason
    logprobs: tuple[Logprob, ...]
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: str | None = None

    @property
    def message(self) -> Message:
        """The answer as a message, to add to the conversation."""
        return Message(
            role="assistant",
            content=self.text,
            reasoning=self.reasoning,
            tool_calls=self.tool_calls,
        )


@dataclass(frozen=True, kw_only=True)
class Answer:
    """All events of one request, gathered. `usage` counts the prompt once and every output."""

    model: str
    choices: tuple[Choice, ...]
    usage: Usage
    dropped_messages: int = 0
    prompt_logprobs: tuple[Logprob, ...] = ()

    @property
    def text(self) -> str:
        return self.choices[0].text

    @classmethod
    def gather(cls, events: Iterable[Event]) -> Self:
        model, dropped = "", 0
        parts: dict[int, list[Event]] = {}
        ends: list[Finished] = []
        prompt_logprobs: list[Logprob] = []
        for event in events:
            match event:
                case Started():
                    model, dropped = event.model, event.dropped_messages
                case PromptLogprobs():
                    prompt_logprobs += event.logprobs
                case Reasoning() | Text() | ToolCallPart():
                    parts.setdefault(event.choice, []).append(event)
                case Finished():
                    ends.append(event)
        ends.sort(key=lambda end: end.choice)
        choices = tuple(_choice(parts.get(end.choice, []), end) for end in ends)
        usage = replace(
            ends[0].usage,
            cached_tokens=min(end.usage.cached_tokens for end in ends),
            output_tokens=sum(end.usage.output_tokens for end in ends),
            output_s=max(end.usage.output_s for end in ends),
            reasoning_tokens=sum(end.usage.reasoning_tokens for end in ends),
        )
        return cls(
            model=model,
            choices=choices,
            usage=usage,
            dropped_messages=dropped,
            prompt_logprobs=tuple(prompt_logprobs),
        )


def _choice(parts: list[Event], end: Finished) -> Choice:
    texts = [part for part in parts if isinstance(part, Text)]
    calls: dict[tuple[str, str], list[str]] = {}
    for part in parts:
        if isinstance(part, ToolCallPart):
            calls.setdefault((part.id, part.name), []).append(part.arguments)
    return Choice(
        text="".join(part.text for part in texts),
        reason=end.reason,
        logprobs=tuple(logprob for part in texts for logprob in part.logprobs),
        reasoning="".join(part.text for part in parts if isinstance(part, Reasoning)),
        tool_calls=tuple(
            ToolCall(id=call_id, name=name, arguments="".join(pieces))
            for (call_id, name), pieces in calls.items()
        ),
        stop=end.stop,
    )
