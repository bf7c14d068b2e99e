"""The markup in a model's output: reasoning tags, answer headers and the syntax of tool calls.

A model's turn is a series of parts, each of which is reasoning, an answer or tool calls. The prompt
format declares their markup, and prompts, grammars and the output parser all work from that.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._contracts.backend import Vocabulary
from .._contracts.prompt_format import ArgumentSyntax, CallSyntax, PromptFormat
from .generic_tools import GENERIC_SYNTAX

_MAX_LEADING_SPACES = 3
_PARAMETER_TAGS = ArgumentSyntax(
    before_key="<parameter=", before_value=">\n", after_value="\n</parameter>\n"
)
_Kind = Literal["reasoning", "answer", "calls", "unmarked", "unknown"]


class ReasoningTags:
    """The tags that enclose reasoning: bare, and with the white space that the model writes."""

    def __init__(self, start: str, end: str, gap: str | None) -> None:
        if gap is None and end.startswith("<"):
            start, end, gap = f"{start}\n", f"\n{end}", "\n\n"
        self.written_start, self.written_end = start, end
        self.start, self.end = start.strip(), end.strip()
        self.gap = gap or ""
        """The text between the closing tag and the next part of the turn."""


@dataclass(frozen=True)
class TurnStart:
    """Where the prompt leaves the model's turn, which is where the output parser starts."""

    place: Literal["raw", "between", "reasoning", "answer"] = "raw"
    """Between two parts, or inside one. The answer to a raw prompt, with no chat, has no parts."""
    may_reason: bool = False
    open_tags: ReasoningTags | None = None
    has_reasoned: bool = False
    """Whether the reasoning that `open_tags` began has text already."""
    text: str = ""
    """The answer so far, if the request continues one."""
    adds_space: bool = False
    """Whether a space before the first token is the tokenizer's, and not the answer's."""


@dataclass(frozen=True)
class PartStart:
    """The part that some output begins: its markup, and the text after that."""

    kind: _Kind
    """`unmarked` is an answer with no header. `unknown` means that more text must come."""
    markup: str
    rest: str
    has_skipped: bool


class OutputFormat:
    """One model's markup, and the special tokens that occur in it."""

    def __init__(self, prompt_format: PromptFormat, vocabulary: Vocabulary) -> None:
        turn = prompt_format.turn
        self.vocabulary = vocabulary
        self.calls = prompt_format.calls or GENERIC_SYNTAX
        self.headers = tuple(turn.answer_headers)
        pairs = [prompt_format.reasoning_tags, *turn.more_reasoning_tags]
        self.reasoning = [ReasoningTags(*pair, turn.after_reasoning) for pair in pairs]

        texts = [*_call_markup(self.calls), *self.headers, *turn.separators]
        for tags in self.reasoning:
            texts += [tags.written_start, tags.written_end + tags.gap]
        self.markup = "\0".join(texts)
        specials = {
            token: vocabulary.pieces[token].decode(errors="replace")
            for token in vocabulary.control_tokens | vocabulary.added_tokens
        }
        self.control_tokens = {specials[token]: token for token in vocabulary.control_tokens}
        self.markup_tokens = {
            text: token
            for token, text in specials.items()
            if text[1:].strip() and text in self.markup
        }
        self.markup_control_ids = vocabulary.control_tokens & set(self.markup_tokens.values())
        longest_first = sorted(self.markup_tokens, key=len, reverse=True)
        self.markup_token_pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

        # An answer may mention a tag such as `<think>`, which then stays text. A control token, or
        # a special token with a bar in it such as Gemma 4's `<channel|>`, is markup anywhere.
        usual = self.reasoning[0]
        has_bar = "|" in usual.end and usual.end in self.markup_tokens
        self.reasons_again = bool(self.headers) or has_bar or usual.end in self.control_tokens
        """Whether reasoning may also begin later in the turn than at its start."""
        ends = [tags.end for tags in self.reasoning]
        separators = [separator.strip() for separator in turn.separators]
        if self.headers:  # the tag that closes reasoning may close any other part too
            separators += ends
        elif self.reasons_again:
            separators += [usual.start, usual.end]
        self.separators = [text for text in separators if text]
        """The texts that end an answer."""
        skipped = separators + [tags.gap.strip() for tags in self.reasoning]
        skipped += [e for e in ends if self.reasons_again or self.markup_token_pattern.match(e)]
        self.skipped = [text for text in skipped if text]
        """The texts that are dropped between two parts."""

    def tags_of(self, start: str) -> ReasoningTags:
        return next(tags for tags in self.reasoning if tags.start == start)

    def find_part(
        self, text: str, triggers: Sequence[str], *, may_reason: bool = False, last: bool = False
    ) -> PartStart:
        """The part that `text` begins. `triggers` begin calls; `last` says that the text ends."""
        starts: list[tuple[_Kind, str]] = []
        starts += [("reasoning", tags.start) for tags in self.reasoning if may_reason]
        starts += [("answer", header) for header in self.headers]
        starts += [("calls", trigger) for trigger in triggers]
        all_markup = [*self.skipped, *(markup.lstrip() for _, markup in starts)]
        has_skipped = False
        while True:
            begun = text.lstrip()
            for kind, markup in starts:
                if begun.startswith(markup.lstrip()):
                    return PartStart(kind, markup, begun.removeprefix(markup.lstrip()), has_skipped)
            may_grow = any(one.startswith(begun) and one != begun for one in all_markup)
            if may_grow and not last and len(text) - len(begun) <= _MAX_LEADING_SPACES:
                return PartStart("unknown", "", text, has_skipped)
            skipped = max(filter(begun.startswith, self.skipped), key=len, default="")
            if not skipped:
                return PartStart("unmarked", "", text, has_skipped)
            text = begun.removeprefix(skipped).lstrip()
            has_skipped = True


def argument_syntax(calls: CallSyntax) -> ArgumentSyntax | None:
    """How the arguments of a call are written, or None if they are a JSON object."""
    if isinstance(calls.arguments, ArgumentSyntax):
        return calls.arguments
    return _PARAMETER_TAGS if calls.arguments == "tags" else None


def _call_markup(calls: CallSyntax) -> list[str]:
    patterns = [calls.opening, calls.before_arguments, calls.separator or "", calls.closing]
    texts = [*(pattern.replace("\\", "") for pattern in patterns), *calls.triggers]
    if pairs := argument_syntax(calls):
        texts += [pairs.before_key, pairs.before_value, pairs.after_value, pairs.separator]
        texts += [pairs.quote, *pairs.before_other_value, *(pairs.wrapper or ())]
    return texts
