"""All that probing finds out about a chat template. Everything that asks about one asks here."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from types import FrameType
from typing import Any

import jinja2

from booster_core._contracts.components import TemplateAbilities, TemplateInspector
from booster_core._contracts.prompt_format import Chat
from booster_core._text import plain_tools

from . import known, probes
from .histories import Repair, needed_repairs
from .jinja import compile_template
from .renderer import Renderer, learn_dialect
from .tool_format import ToolFormat, learn_tool_format
from .turns import Turn, learn_turn

_MOST_PROBING_S = 10.0


@dataclass(frozen=True)
class Tokens:
    """The texts of a vocabulary's special tokens."""

    bos: str = ""
    eos: str = ""
    ends: Collection[str] = ()
    special: Collection[str] = ()
    """Every control token and added token."""


@dataclass(frozen=True)
class Learned:
    renderer: Renderer
    turn: Turn
    tools: ToolFormat | None
    """None where the generic format is used."""
    repairs: list[Repair]

    def render(self, chat: Chat) -> str:
        """Raises InvalidRequest."""
        if self.tools:
            chat = self.tools.prepare(chat)
        messages = list(chat.messages)
        for repair in self.repairs:
            messages = repair(messages)
        return (self.tools or self.renderer).render(replace(chat, messages=messages))


def learn(
    template: jinja2.Template,
    for_tools: jinja2.Template,
    tokens: Tokens,
    tool_syntax: str | None = None,
) -> Learned:
    renderer = learn_dialect(Renderer(template, for_tools, tokens.bos, tokens.eos))
    turn = learn_turn(renderer, tokens.ends)
    if turn.header == known.HARMONY_FINAL:
        turn = replace(turn, reasoning_tags=known.HARMONY_REASONING, syntax=known.HARMONY_TURN)
    tools = learn_tool_format(renderer, turn, tokens.special, tokens.ends, tool_syntax)
    writes_calls = bool(tools and not tools.write_calls)
    return Learned(renderer, turn, tools, needed_repairs(renderer, writes_calls=writes_calls))


def sources(metadata: Mapping[str, object], given: object = None) -> tuple[str, str]:
    """The template in use, and the one for tools, which is the same unless the file has two."""
    if given is not None:
        return str(given), str(given)
    own = str(metadata.get("tokenizer.chat_template", ""))
    return own, str(metadata.get("tokenizer.chat_template.tool_use") or own)


class Inspector(TemplateInspector):
    """Probes the template of a model that is not loaded."""

    def abilities(
        self, metadata: Mapping[str, object], given: object = None, pieces: Iterable[bytes] = ()
    ) -> TemplateAbilities:
        signs = {one.sign.encode() for one in known.UNWRITTEN}.intersection(pieces)
        return _abilities(*sources(metadata, given), frozenset(sign.decode() for sign in signs))


@lru_cache(16)
def _abilities(source: str, for_tools: str, special_tokens: frozenset[str]) -> TemplateAbilities:
    try:
        templates = [compile_template(one) for one in dict.fromkeys([source, for_tools])]
        # This runs outside a worker, where nothing else could stop a template that never ends.
        with _deadline(_MOST_PROBING_S):
            learned = learn(templates[0], templates[-1], Tokens(special=special_tokens))
            shows_tools = probes.DESCRIPTION in learned.renderer.probe([probes.ASKING])
    except (jinja2.TemplateSyntaxError, RecursionError, _TooSlow):
        return TemplateAbilities()
    start, end = learned.turn.reasoning_tags
    return TemplateAbilities(
        tool_format=(learned.tools.syntax if learned.tools else plain_tools.SYNTAX).name,
        knows_tools=shows_tools or bool(learned.tools),
        reasoning_tags=(start.strip(), end.strip()) if learned.turn.reasons else None,
    )


class _TooSlow(BaseException):
    """It derives from BaseException, as a probe takes any Exception for the template's refusal."""


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Interrupt the code of templates on this thread once the time is up."""
    end, previous = time.monotonic() + seconds, sys.gettrace()

    def check(frame: FrameType, _event: str, _argument: object) -> Any:
        if frame.f_code.co_filename != "<template>":
            return None
        if time.monotonic() > end:
            raise _TooSlow
        return check

    sys.settrace(check)
    try:
        yield
    finally:
        sys.settrace(previous)
