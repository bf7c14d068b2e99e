"""Chooses a model's tool format, and writes the parts of it that the template leaves out."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from booster_core import CallSyntax, Chat, InvalidSettings, Message, ToolCall
from booster_core._text.generic_tools import with_instructions
from booster_core._text.tokenizer import BOOKMARK

from . import calls, known, probes
from .calls import RenderedCalls
from .renderer import Renderer
from .turns import TurnFormat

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
    """A model's call syntax, and what its template needs in order to render tool use."""

    renderer: Renderer
    syntax: CallSyntax
    write_calls: Callable[[Sequence[ToolCall]], str] | None = None
    """Writes calls as text, for a template that renders none."""
    example: str | None = None
    """An example of a call, for a template that does not show the tools."""
    text_before_calls: _TextBeforeCalls | None = None

    def with_tools_as_text(self, chat: Chat) -> list[Message]:
        """The messages, with the tools or the calls as text if the template would not show them."""
        messages = list(chat.messages)
        for at, message in enumerate(chat.messages):
            if self.write_calls and message.tool_calls:
                written = self.write_calls(message.tool_calls)
                text = f"{message.content}\n{written}" if message.content else written
                messages[at] = message.model_copy(update={"content": text, "tool_calls": ()})
        if self.example and chat.tools:
            functions = [tool["function"] for tool in self.renderer.style.tools(chat.tools) or ()]
            tools = "\n".join(json.dumps(one, ensure_ascii=False) for one in functions)
            text = _TOOL_LIST.format(tools=tools, example=self.example)
            messages = with_instructions(messages, text, takes_system=True)
        return messages

    def render(self, chat: Chat) -> str:
        placement = self.text_before_calls
        if not placement:
            return self.renderer.render(chat)
        # The turn's text is taken out, and its first call is marked so that it can be found.
        messages = []
        texts: dict[str, str] = {}
        for at, message in enumerate(chat.messages):
            if message.tool_calls and message.content.strip():
                first, *others = message.tool_calls
                texts[str(at)] = placement.header + message.content + placement.closer
                first = first.model_copy(update={"name": f"{BOOKMARK}{at}{BOOKMARK}{first.name}"})
                message = message.model_copy(update={"content": "", "tool_calls": (first, *others)})
            messages.append(message)
        pieces = self.renderer.render(replace(chat, messages=messages)).split(BOOKMARK)
        for at in range(1, len(pieces), 2):
            text, lead = texts.pop(pieces[at], ""), pieces[at - 1]
            start = lead.rfind(placement.opening) if placement.opening in lead else len(lead)
            pieces[at - 1 : at + 1] = [lead[:start] + text + lead[start:], ""]
        return "".join(pieces)


def learn_tool_format(
    renderer: Renderer,
    turn: TurnFormat,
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
    written = calls.find_calls(renderer, turn, end_tokens)
    if written is None:
        unrendered = _unrendered_format(renderer, looped, special_tokens) if shows_tools else None
        if wanted and not (unrendered and unrendered.syntax.name == wanted):
            return ToolFormat(_for_syntax(renderer, known.SYNTAXES[wanted]), known.SYNTAXES[wanted])
        return unrendered
    syntax = known.SYNTAXES[wanted] if wanted else calls.find_syntax(renderer, turn, written)
    if not syntax:
        return None
    words = {probes.NAMES[0]: "TOOL", probes.KEYS[1]: "KEY", probes.VALUES[1]: "VALUE"}
    example = re.sub("|".join(words), lambda word: words[word[0]], written.example.strip())
    return ToolFormat(
        _for_syntax(renderer, syntax),
        syntax,
        example=None if shows_tools else example,
        text_before_calls=_text_before_calls(renderer, turn, written),
    )


def _unrendered_format(
    renderer: Renderer, prompt: str, special_tokens: Collection[str]
) -> ToolFormat | None:
    if probes.VALUES[0] in prompt:  # the template writes calls, in a way that is not understood
        return None
    for signs in (prompt, special_tokens):
        for one in known.UNRENDERED_FORMATS:
            if one.sign in signs:
                return ToolFormat(renderer, one.syntax, write_calls=one.write)
    return None


def _for_syntax(renderer: Renderer, syntax: CallSyntax) -> Renderer:
    """Adjust the input style, so that a history's calls read as the model must write its own."""
    if syntax.name.startswith("mistral"):
        return renderer.with_style(ids="nine characters")
    if not isinstance(syntax.arguments, str) and syntax.arguments.unescaped_quotes:
        return renderer.with_style(doubles_backslashes=True)
    return renderer


def _text_before_calls(
    renderer: Renderer, turn: TurnFormat, written: RenderedCalls
) -> _TextBeforeCalls | None:
    opening = calls.fixed_start(written.opening)
    if turn.header == known.HARMONY_FINAL:
        return _TextBeforeCalls(opening, known.HARMONY_PREAMBLE, turn.syntax.separators[0])
    shown = renderer.last_turn(probes.calling(text=probes.ANSWER, reasoning=probes.REASONING))
    without_text = renderer.last_turn(probes.calling(reasoning=probes.REASONING))
    lead, has_call, _ = shown.partition(probes.VALUES[0])
    keeps_reasoning = probes.REASONING in lead or probes.REASONING not in without_text
    if has_call and probes.ANSWER in lead and keeps_reasoning:
        return None
    if not turn.header:
        has_own_lines = "\n" in written.example or not probes.TAG.match(opening)
        return _TextBeforeCalls(opening, "", "\n" if has_own_lines and opening[:1].strip() else "")
    closer = next(iter(turn.syntax.separators), turn.reasoning_tags[1])
    return _TextBeforeCalls(opening, turn.header, closer)
