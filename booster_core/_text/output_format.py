"""The one description of a model's output, from which prompts, grammars and the parser work."""

from dataclasses import dataclass
from functools import cached_property

from .._contracts.prompt_format import ArgumentSyntax, CallSyntax, PromptFormat
from . import plain_tools

PARAMETER_TAGS = ArgumentSyntax(
    before_key="<parameter=", before_value=">\n", after_value="\n</parameter>\n"
)
"""What `CallSyntax(arguments="tags")` stands for."""


@dataclass(frozen=True)
class ReasoningTags:
    """A pair of tags, with the white space that the model writes around them."""

    written_start: str
    written_end: str
    gap: str
    """What stands between the closing tag and the next part of the turn."""

    @property
    def start(self) -> str:
        return self.written_start.strip()

    @property
    def end(self) -> str:
        return self.written_end.strip()


@dataclass(frozen=True)
class OutputFormat:
    calls: CallSyntax
    reasoning: tuple[ReasoningTags, ...]
    """The first pair is the usual one."""
    headers: tuple[str, ...] = ()
    separators: tuple[str, ...] = ()

    @classmethod
    def of(cls, prompt_format: PromptFormat) -> "OutputFormat":
        turn = prompt_format.turn
        pairs = [prompt_format.reasoning_tags, *turn.more_reasoning_tags]
        return cls(
            calls=prompt_format.calls or plain_tools.SYNTAX,
            reasoning=tuple(_spaced(pair, turn.after_reasoning) for pair in pairs),
            headers=tuple(turn.answer_headers),
            separators=tuple(turn.separators),
        )

    @cached_property
    def markup(self) -> str:
        """All the text that the format is made of, in which to look for special tokens."""
        calls = self.calls
        patterns = [calls.opening, calls.before_arguments, calls.separator or "", calls.closing]
        texts = [pattern.replace("\\", "") for pattern in patterns]
        texts += [*calls.triggers, *self.headers, *self.separators]
        for tags in self.reasoning:
            texts += [tags.written_start, tags.written_end + tags.gap]
        if pairs := argument_syntax(calls):
            texts += [pairs.before_key, pairs.before_value, pairs.after_value, pairs.separator]
            texts += [pairs.quote, *pairs.before_other_value, *(pairs.wrapper or ())]
        return "\0".join(texts)


def argument_syntax(calls: CallSyntax) -> ArgumentSyntax | None:
    """None where the arguments are a JSON object."""
    if isinstance(calls.arguments, ArgumentSyntax):
        return calls.arguments
    return PARAMETER_TAGS if calls.arguments == "tags" else None


def _spaced(tags: tuple[str, str], gap: str | None) -> ReasoningTags:
    start, end = tags
    if gap is not None:
        return ReasoningTags(start, end, gap)
    if end.startswith("<"):
        return ReasoningTags(f"{start}\n", f"\n{end}", "\n\n")
    return ReasoningTags(start, end, "")
