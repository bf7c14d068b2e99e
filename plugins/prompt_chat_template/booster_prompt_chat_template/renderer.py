"""Runs a chat template, and learns its input style and how to ask it for a reasoning effort."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, get_args

import jinja2

from booster_core import Chat, InvalidRequest, Message, Tool
from booster_core._contracts.request import ReasoningEffort
from booster_core._text.tokenizer import IMAGE

from . import probes
from .input_style import REASONING_PLACES, SCHEMA_REPAIRS, InputStyle, Json, ReasoningPlace
from .probes import after

_EFFORTS: tuple[ReasoningEffort, ...] = get_args(ReasoningEffort)
_LEVELS = _EFFORTS[1:]  # in rising order, without "none"
_LEVEL_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
# Beside `enable_thinking` and `thinking`: what turns reasoning on, and what turns it off.
_SWITCHES: tuple[tuple[Json, Json], ...] = (
    ({"thinking_mode": "enabled"}, {"thinking_mode": "disabled"}),
    ({}, {"thinking_budget": 0}),
    ({}, {"disable_reasoning": True}),
)
_NO_LEVEL = "probelevel"


@dataclass(frozen=True)
class Renderer:
    """A compiled chat template, with the way in which to call it."""

    template: jinja2.Template
    for_tools: jinja2.Template
    """Some models have a second template, for conversations with tools."""
    bos: str = ""
    eos: str = ""
    style: InputStyle = field(default_factory=InputStyle)
    efforts: Mapping[ReasoningEffort, Json] = field(default_factory=dict)
    """The variables that ask this template for each effort."""

    def render(self, chat: Chat) -> str:
        """Raises InvalidRequest if the template refuses the conversation."""
        tools = self.style.tools(chat.tools)
        variables: Json = {
            "messages": self.style.messages(chat.messages),
            "tools": tools,
            "documents": None,
            "add_generation_prompt": True,
            "bos_token": self.bos,
            "eos_token": self.eos,
            # FireFunction's template has names of its own for the tools and the date.
            "functions": json.dumps(tools or [], ensure_ascii=False),
            "datetime": date.today().strftime("%b %d %Y"),
        }
        if chat.reasoning_effort:
            variables |= self.efforts.get(chat.reasoning_effort, {})
        uses_tools = chat.tools or any(message.tool_calls for message in chat.messages)
        template = self.for_tools if uses_tools else self.template
        try:
            text = template.render({**variables, **chat.options})
        except Exception as error:  # a template is a program, and may fail in any way
            problem = f"this model's chat template refuses the conversation: {str(error)[:500]}"
            raise InvalidRequest(problem, "messages") from None
        shows_images = self.style.image and any(message.images for message in chat.messages)
        return text.replace(f"{self.style.image}{IMAGE}", IMAGE) if shows_images else text

    def probe(
        self,
        messages: Sequence[Message],
        /,
        tools: Sequence[Tool] = probes.TOOLS,
        effort: ReasoningEffort | None = "high",
        **variables: object,
    ) -> str:
        """What the template renders, which is nothing if it refuses."""
        chat = Chat(messages=messages, tools=tools, reasoning_effort=effort, options=variables)
        try:
            return self.render(chat)
        except InvalidRequest:
            return ""

    def last_turn(self, turn: Message, effort: ReasoningEffort = "high") -> str:
        """What the template writes after a question, where this turn ends the conversation."""
        text = self.probe([probes.USER_TURN, turn], effort=effort, add_generation_prompt=False)
        return after(probes.QUESTION, text)

    def with_style(self, **changes: Any) -> "Renderer":
        return replace(self, style=replace(self.style, **changes))


def learn_input_style(renderer: Renderer) -> Renderer:
    """Try each style of input, and keep the one in which the template shows what it is given."""
    renderer = _learn_content(renderer)
    renderer = replace(renderer, efforts=_learn_efforts(renderer))
    for learn in (_learn_schemas, _learn_answers, _learn_calls, _learn_reasoning):
        renderer = learn(renderer)
    return renderer


def _asked(renderer: Renderer, variables: Mapping[str, Any] = {}) -> str:
    return renderer.probe([probes.USER_TURN], (), None, **variables)


def _learn_content(renderer: Renderer) -> Renderer:
    with_tool_list = renderer.with_style(wants_tool_list=True)
    if not _asked(renderer) and _asked(with_tool_list):
        renderer = with_tool_list
    parts = [{"type": "text", "text": probes.QUESTION}, {"type": "image"}]
    parts.append({"type": "text", "text": probes.ANSWER})
    question = {"role": "user", "content": parts}
    written = after(probes.QUESTION, _asked(renderer, {"messages": [question]}))
    image, found, _ = written.partition(probes.ANSWER)
    if not found or not image.strip() or "'" in image or '"' in image:  # the list was printed
        return renderer
    return renderer.with_style(image=image, wants_parts=probes.QUESTION not in _asked(renderer))


def _learn_answers(renderer: Renderer) -> Renderer:
    filling = renderer.with_style(wants_empty_reasoning=True)
    turn = probes.answering()
    return filling if not renderer.last_turn(turn) and filling.last_turn(turn) else renderer


def _learn_schemas(renderer: Renderer) -> Renderer:
    def shown_with(schema: Json) -> str:
        tool = Tool(name="f", parameters={"type": "object", "properties": {"x": schema}})
        return renderer.probe([probes.USER_TURN], [tool])

    if not renderer.probe([probes.USER_TURN]):
        return renderer
    repairs = tuple(repair for repair, schema in SCHEMA_REPAIRS if not shown_with(schema))
    renderer = renderer.with_style(schema_repairs=repairs)
    inner = {"type": "object", "properties": {"y": {"type": "array", "uniqueItems": True}}}
    shown = shown_with({"type": "array", "uniqueItems": True, "items": inner})
    return renderer.with_style(hides_limits=shown.count("uniqueItems") < 2)


def _learn_calls(renderer: Renderer) -> Renderer:
    turn = probes.calling()
    for as_text in (False, True):
        choices = [
            renderer.with_style(arguments_as_text=as_text, no_text_as_none=as_none)
            for as_none in (False, True)
        ]
        if showing := [one for one in choices if _shows_arguments(one.last_turn(turn))]:
            # Given an empty text, some templates write an empty answer beside the calls.
            return _learn_ids(min(showing, key=lambda one: len(one.last_turn(turn))))
    return renderer


def _shows_arguments(turn: str) -> bool:
    return probes.VALUES[0] in turn and f"{{'{probes.KEYS[0]}'" not in turn


def _learn_ids(renderer: Renderer) -> Renderer:
    turn = probes.calling()
    name, written = probes.NAMES[0], renderer.last_turn(turn)
    if name not in written or f"functions.{name}:0" in written:
        return renderer.with_style(ids="name and number")
    longer = turn.tool_calls[0].model_copy(update={"id": "call_with_a_long_id"})
    if not renderer.probe(probes.loop(turn.model_copy(update={"tool_calls": (longer,)}))):
        return renderer.with_style(ids="nine characters")
    return renderer


def _learn_reasoning(renderer: Renderer) -> Renderer:
    def place_in(turn: Message) -> ReasoningPlace | None:
        for place in REASONING_PLACES:
            trying = renderer.with_style(reasoning_place=place, reasoning_place_with_calls=place)
            written = trying.last_turn(turn)
            is_printed = any(f"{quote}{probes.REASONING}{quote}" in written for quote in "'\"")
            if probes.REASONING in written and not is_printed:
                return place
        return None

    answering = place_in(probes.answering(probes.REASONING))
    calling = place_in(probes.calling(reasoning=probes.REASONING))
    either = answering or calling
    if not either:
        return renderer
    return renderer.with_style(reasoning_place=either, reasoning_place_with_calls=calling or either)


def _learn_efforts(renderer: Renderer) -> dict[ReasoningEffort, Json]:
    """The variables that ask for each reasoning effort, or the nearest that the template knows."""
    on: Json = {"enable_thinking": True, "thinking": True}
    off: Json = {"enable_thinking": False, "thinking": False}
    for switch_on, switch_off in _SWITCHES:
        with_on, with_off = _asked(renderer, on | switch_on), _asked(renderer, on | switch_off)
        if with_on and with_off and with_on != with_off:
            on, off = on | switch_on, off | switch_off
    variables = {effort: dict(off if effort == "none" else on) for effort in _EFFORTS}
    for name in _LEVEL_VARIABLES:
        for effort, level in _levels(renderer, on, name).items():
            variables[effort][name] = level
    return variables


def _levels(renderer: Renderer, on: Json, name: str) -> dict[ReasoningEffort, str]:
    """The value to give one variable for each effort. An effort that is left out sets none."""
    rendered = {effort: _asked(renderer, on | {name: effort}) for effort in _EFFORTS}
    unknown = _asked(renderer, on | {name: _NO_LEVEL})
    if _NO_LEVEL in unknown:  # the template prints any word, but such models know three
        return {effort: _nearest(effort, ["low", "medium", "high"]) for effort in _EFFORTS}
    known = [effort for effort in _EFFORTS if rendered[effort] and rendered[effort] != unknown]
    levels: dict[ReasoningEffort, str] = {"none": "none"} if "none" in known else {}
    known = [effort for effort in known if effort != "none"]
    if not known:
        return levels
    if not unknown:  # the template refuses a level that it does not know
        return levels | {effort: _nearest(effort, known) for effort in _LEVELS}
    # The template treats an unknown level as its ordinary one, which is then the nearest unless a
    # known level lies on the way there.
    return levels | {effort: _towards_medium(effort, known) for effort in _LEVELS}


def _nearest(effort: ReasoningEffort, known: list[ReasoningEffort]) -> str:
    """The known level that is nearest to the effort, or the higher of two."""
    at = _EFFORTS.index(effort)
    return min(reversed(known), key=lambda level: abs(_EFFORTS.index(level) - at))


def _towards_medium(effort: ReasoningEffort, known: list[ReasoningEffort]) -> str:
    low, high = sorted([_EFFORTS.index(effort), _EFFORTS.index("medium")])
    on_the_way = [level for level in known if low <= _EFFORTS.index(level) <= high]
    return _nearest(effort, on_the_way) if on_the_way else effort
