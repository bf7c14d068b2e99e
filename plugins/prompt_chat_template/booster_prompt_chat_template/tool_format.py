"""Settles how a model calls tools, and makes up for what its template leaves out of that."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from booster_core._contracts.conversation import Message, ToolCall
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.prompt_format import CallSyntax, Chat
from booster_core._text.plain_tools import with_instructions
from booster_core._text.tokenizer import PLACE

from . import known, probes
from .calls import (
    WrittenCalls,
    as_syntax,
    find_calls,
    fixed_start,
    is_written_in,
    with_leading_space,
)
from .diffs import TAG
from .renderer import Renderer
from .turns import Turn

_TOOL_LIST = "You can call these tools:\n{tools}\n\nTo call one, write:\n{example}"


@dataclass(frozen=True)
class _TextBeforeCalls:
    """Where and how to write a turn's text, for a template that drops or misplaces it."""

    opening: str
    """The calls begin at the last such text before the first tool's name."""
    header: str
    closer: str


@dataclass(frozen=True)
class ToolFormat:
    renderer: Renderer
    syntax: CallSyntax
    write_calls: Callable[[Sequence[ToolCall]], str] | None = None
    """For a template that writes no calls."""
    example: str | None = None
    """A call, for a template that shows no tools."""
    text_before_calls: _TextBeforeCalls | None = None

    def prepare(self, chat: Chat) -> Chat:
        """The chat with its tools or its calls as text, if the template would not show them."""
        messages = list(chat.messages)
        if self.write_calls:
            messages = [_with_calls_as_text(message, self.write_calls) for message in messages]
        if self.example and chat.tools:
            functions = [tool["function"] for tool in self.renderer.dialect.tools(chat.tools) or ()]
            tools = "\n".join(json.dumps(one, ensure_ascii=False) for one in functions)
            text = _TOOL_LIST.format(tools=tools, example=self.example)
            messages = with_instructions(messages, text, takes_system=True)
        return replace(chat, messages=messages)

    def render(self, chat: Chat) -> str:
        if not (placement := self.text_before_calls):
            return self.renderer.render(chat)
        # The turn's text is taken out, and its first call is marked so that it can be found.
        messages, texts = [], dict[str, str]()
        for at, message in enumerate(chat.messages):
            if message.tool_calls and message.content.strip():
                first, *others = message.tool_calls
                texts[str(at)] = placement.header + message.content + placement.closer
                first = first.model_copy(update={"name": f"{PLACE}{at}{PLACE}{first.name}"})
                message = message.model_copy(update={"content": "", "tool_calls": (first, *others)})
            messages.append(message)
        pieces = self.renderer.render(replace(chat, messages=messages)).split(PLACE)
        for at in range(1, len(pieces), 2):
            text, lead = texts.pop(pieces[at], ""), pieces[at - 1]
            start = lead.rfind(placement.opening) if placement.opening in lead else len(lead)
            pieces[at - 1 : at + 1] = [lead[:start] + text + lead[start:], ""]
        return "".join(pieces)


def learn_tool_format(
    renderer: Renderer,
    turn: Turn,
    special_tokens: Collection[str],
    end_tokens: Collection[str],
    wanted: str | None,
) -> ToolFormat | None:
    """None where the generic format must do. `wanted` is the user's choice of syntax, if any."""
    if wanted == "generic":
        return None
    looped = renderer.probe(probes.loop(probes.calling()))
    shows_tools, shows_results = probes.DESCRIPTION in looped, probes.RESULT in looped
    if wanted and not (shows_tools and shows_results):
        problem = "the chat template does not show tools and their results"
        raise InvalidSettings(f"{problem}, so {wanted} cannot be used; use generic")
    if not shows_results:
        return None
    written = find_calls(renderer, turn, end_tokens)
    if written is None:
        unwritten = _unwritten(renderer, looped, special_tokens) if shows_tools else None
        if wanted and not (unwritten and unwritten.syntax.name == wanted):
            return ToolFormat(_for_syntax(renderer, known.SYNTAXES[wanted]), known.SYNTAXES[wanted])
        return unwritten
    if not (syntax := known.SYNTAXES[wanted] if wanted else _syntax(renderer, turn, written)):
        return None
    return ToolFormat(
        _for_syntax(renderer, syntax),
        syntax,
        example=None if shows_tools else _example(written),
        text_before_calls=_text_before_calls(renderer, turn, written),
    )


def _syntax(renderer: Renderer, turn: Turn, written: WrittenCalls) -> CallSyntax | None:
    if turn.header == known.HARMONY_FINAL:
        separator = None if written.separator is None else known.HARMONY_SEPARATOR
        return replace(known.HARMONY, separator=separator)
    for syntax in known.SYNTAXES.values():
        if is_written_in(syntax, turn, written):
            return with_leading_space(syntax, written)
    return as_syntax(renderer, turn, written)


def _unwritten(
    renderer: Renderer, prompt: str, special_tokens: Collection[str]
) -> ToolFormat | None:
    if probes.VALUES[0] in prompt:  # it writes calls after all, in a way that was not understood
        return None
    for signs in (prompt, special_tokens):
        for one in known.UNWRITTEN:
            if one.sign in signs:
                return ToolFormat(renderer, one.syntax, write_calls=one.write)
    return None


def _for_syntax(renderer: Renderer, syntax: CallSyntax) -> Renderer:
    """The dialect in which a history's calls read as the model must write its own."""
    if syntax.name.startswith("mistral"):
        return renderer.with_dialect(ids="nine characters")
    if not isinstance(syntax.arguments, str) and syntax.arguments.unescaped_quotes:
        return renderer.with_dialect(doubles_backslashes=True)
    return renderer


def _example(written: WrittenCalls) -> str:
    words = {probes.NAMES[0]: "TOOL", probes.KEYS[1]: "KEY", probes.VALUES[1]: "VALUE"}
    return re.sub("|".join(words), lambda word: words[word[0]], written.example.strip())


def _text_before_calls(
    renderer: Renderer, turn: Turn, written: WrittenCalls
) -> _TextBeforeCalls | None:
    opening = fixed_start(written.opening)
    if turn.header == known.HARMONY_FINAL:
        return _TextBeforeCalls(opening, known.HARMONY_PREAMBLE, turn.syntax.separators[0])
    shown = renderer.last_turn(probes.calling(text=probes.ANSWER, reasoning=probes.REASONING))
    without_text = renderer.last_turn(probes.calling(reasoning=probes.REASONING))
    lead, has_call, _ = shown.partition(probes.VALUES[0])
    keeps_reasoning = probes.REASONING in lead or probes.REASONING not in without_text
    if has_call and probes.ANSWER in lead and keeps_reasoning:
        return None
    if not turn.header:
        has_own_lines = "\n" in written.example or not TAG.match(opening)
        return _TextBeforeCalls(opening, "", "\n" if has_own_lines and opening[:1].strip() else "")
    closer = next(iter(turn.syntax.separators), turn.reasoning_tags[1])
    return _TextBeforeCalls(opening, turn.header, closer)


def _with_calls_as_text(message: Message, write: Callable[[Sequence[ToolCall]], str]) -> Message:
    if not message.tool_calls:
        return message
    text = "\n".join(filter(None, [message.content, write(message.tool_calls)]))
    return message.model_copy(update={"content": text, "tool_calls": ()})
