"""Recognises the markup that begins a part of a model's turn: reasoning, an answer or calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .output_format import ReasoningTags

_MOST_LEADING_SPACES = 3


@dataclass(frozen=True)
class Start:
    """What a text was found to begin with."""

    part: Literal["reasoning", "answer", "calls", "unmarked", "unknown"]
    """`unmarked` is an answer with no header. `unknown` means that more text must come."""
    rest: str
    """What follows the markup."""
    markup: str = ""
    """The tag, header or trigger, as the format declares it."""
    has_skipped: bool = False


@dataclass(frozen=True)
class Framing:
    """The markup that one request's answers may use."""

    reasoning: Sequence[ReasoningTags] = ()
    headers: Sequence[str] = ()
    triggers: Sequence[str] = ()
    separators: Sequence[str] = ()
    """They end an answer, and are skipped between two parts."""
    skipped: Sequence[str] = ()
    """What else is skipped between two parts."""
    reasons_again: bool = False
    """Whether reasoning may also begin later in the turn than at its start."""

    def inline_triggers(self) -> dict[str, str]:
        """The texts that begin a call in the middle of a part, and the trigger in each.

        Where parts have headers, a trigger that begins with a word counts only between two parts.
        The line breaks before a call belong to it, as templates write them again.
        """
        return {
            lead + trigger: trigger
            for trigger in self.triggers
            if not (self.headers and trigger.lstrip()[0].isalnum())
            for lead in ("", "\n", "\n\n")
        }

    def tags_of(self, start: str) -> ReasoningTags:
        return next(tags for tags in self.reasoning if tags.start == start)

    def may_be_skipped(self, text: str) -> bool:
        return any(one.startswith(text) for one in (*self.separators, *self.skipped))

    def read(self, text: str, *, may_reason: bool, last: bool = False) -> Start:
        """`last` says that no more text will come."""
        starts: list[tuple[Literal["reasoning", "answer", "calls"], str]] = []
        starts += [("reasoning", tags.start) for tags in self.reasoning if may_reason]
        starts += [("answer", header) for header in self.headers]
        starts += [("calls", trigger) for trigger in self.triggers]
        skippable = [*self.separators, *self.skipped]
        all_markup = [*skippable, *(markup.lstrip() for _, markup in starts)]
        has_skipped = False
        while True:
            begun = text.lstrip()
            for part, markup in starts:
                if begun.startswith(markup.lstrip()):
                    return Start(part, begun.removeprefix(markup.lstrip()), markup, has_skipped)
            may_grow = any(one.startswith(begun) and one != begun for one in all_markup)
            if may_grow and not last and len(text) - len(begun) <= _MOST_LEADING_SPACES:
                return Start("unknown", text, has_skipped=has_skipped)
            found = max((one for one in skippable if begun.startswith(one)), key=len, default="")
            if not found:
                return Start("unmarked", text, has_skipped=has_skipped)
            text, has_skipped = begun.removeprefix(found).lstrip(), True
