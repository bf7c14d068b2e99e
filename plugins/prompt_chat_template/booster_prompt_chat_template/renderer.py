"""Runs a chat template on a conversation, and finds the dialect in which to hand that over."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import jinja2

from booster_core._contracts.conversation import Message, Tool
from booster_core._contracts.errors import InvalidRequest
from booster_core._contracts.prompt_format import Chat
from booster_core._contracts.request import ReasoningEffort
from booster_core._text.tokenizer import IMAGE

from . import probes
from .dialect import REASONING_PLACES, Dialect, Json, ReasoningPlace
from .diffs import after
from .efforts import learn_efforts
from .schemas import SCHEMA_REPAIRS


@dataclass(frozen=True)
class Renderer:
    template: jinja2.Template
    for_tools: jinja2.Template
    """Some models have a second template, for conversations with tools."""
    bos: str = ""
    eos: str = ""
    dialect: Dialect = field(default_factory=Dialect)
    efforts: Mapping[ReasoningEffort, Json] = field(default_factory=dict)
    """The variables that ask this template for each effort."""

    def render(self, chat: Chat) -> str:
        """Raises InvalidRequest."""
        dialect, messages = self.dialect, chat.messages
        variables: Json = {"messages": dialect.messages(messages)}
        if chat.reasoning_effort:
            variables |= self.efforts.get(chat.reasoning_effort, {})
        uses_tools = bool(chat.tools) or any(message.tool_calls for message in messages)
        template = self.for_tools if uses_tools else self.template
        text = self._run(template, chat.tools, {**variables, **chat.options})
        shows_images = dialect.image and any(message.images for message in messages)
        return text.replace(f"{dialect.image}{IMAGE}", IMAGE) if shows_images else text

    def probe(
        self,
        messages: Sequence[Message],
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
        text = self.probe([probes.ASKING, turn], effort=effort, add_generation_prompt=False)
        return after(probes.QUESTION, text)

    def with_dialect(self, **changes: Any) -> "Renderer":
        """A copy with these fields of the dialect changed."""
        return replace(self, dialect=replace(self.dialect, **changes))

    def _run(self, template: jinja2.Template, tools: Sequence[Tool], variables: Json) -> str:
        described = self.dialect.tools(tools)
        fixed: Json = {"add_generation_prompt": True, "tools": described, "documents": None}
        fixed |= {"bos_token": self.bos, "eos_token": self.eos}
        # FireFunction's template has names of its own for the tools and the date.
        fixed["functions"] = json.dumps(described or [], ensure_ascii=False)
        fixed["datetime"] = date.today().strftime("%b %d %Y")
        try:
            return template.render({**fixed, **variables})
        except Exception as error:  # a template is a program, and may fail in any way
            message = f"this model's chat template refuses the conversation: {str(error)[:500]}"
            raise InvalidRequest(message, "messages") from None


def learn_dialect(renderer: Renderer) -> Renderer:
    """Try each way of handing things over, and keep those with which the template shows them."""
    renderer = _for_questions(renderer)
    efforts = learn_efforts(lambda variables: _asked(renderer, **variables))
    renderer = replace(renderer, efforts=efforts)
    for learn in (_for_schemas, _for_answers, _for_calls, _for_reasoning):
        renderer = learn(renderer)
    return renderer


def _asked(renderer: Renderer, **variables: Any) -> str:
    return renderer.probe([probes.ASKING], (), None, **variables)


def _for_questions(renderer: Renderer) -> Renderer:
    if not _asked(renderer) and _asked(listing := renderer.with_dialect(wants_tool_list=True)):
        renderer = listing
    parts = [{"type": "text", "text": probes.QUESTION}, {"type": "image"}]
    parts.append({"type": "text", "text": probes.ANSWER})
    chat = Chat(messages=[], options={"messages": [{"role": "user", "content": parts}]})
    try:
        written = after(probes.QUESTION, renderer.render(chat))
    except InvalidRequest:
        return renderer
    image, found, _ = written.partition(probes.ANSWER)
    if not found or not image.strip() or "'" in image or '"' in image:  # the list was printed
        return renderer
    return renderer.with_dialect(image=image, wants_parts=probes.QUESTION not in _asked(renderer))


def _for_answers(renderer: Renderer) -> Renderer:
    filling = renderer.with_dialect(wants_empty_reasoning=True)
    turn = probes.answering()
    return filling if not renderer.last_turn(turn) and filling.last_turn(turn) else renderer


def _for_schemas(renderer: Renderer) -> Renderer:
    def takes(schema: Json) -> bool:
        tool = Tool(name="f", parameters={"type": "object", "properties": {"x": schema}})
        return bool(renderer.probe([probes.ASKING], [tool]))

    if not renderer.probe([probes.ASKING]):
        return renderer
    repairs = tuple(repair for repair, schema in SCHEMA_REPAIRS if not takes(schema))
    return renderer.with_dialect(schema_repairs=repairs)


def _for_calls(renderer: Renderer) -> Renderer:
    turn = probes.calling()
    for as_text in (False, True):
        choices = [
            renderer.with_dialect(arguments_as_text=as_text, no_text_as_none=as_none)
            for as_none in (False, True)
        ]
        if showing := [one for one in choices if _shows_arguments(one.last_turn(turn))]:
            # Given an empty text, some templates write an empty answer beside the calls.
            return _for_ids(min(showing, key=lambda one: len(one.last_turn(turn))))
    return renderer


def _shows_arguments(turn: str) -> bool:
    return probes.VALUES[0] in turn and f"{{'{probes.KEYS[0]}'" not in turn


def _for_ids(renderer: Renderer) -> Renderer:
    turn = probes.calling()
    name, written = probes.NAMES[0], renderer.last_turn(turn)
    if name not in written or f"functions.{name}:0" in written:
        return renderer.with_dialect(ids="name and number")
    longer = turn.tool_calls[0].model_copy(update={"id": "call_with_a_long_id"})
    if not renderer.probe(probes.loop(turn.model_copy(update={"tool_calls": (longer,)}))):
        return renderer.with_dialect(ids="nine characters")
    return renderer


def _for_reasoning(renderer: Renderer) -> Renderer:
    def place_in(turn: Message) -> ReasoningPlace | None:
        for place in REASONING_PLACES:
            trying = renderer.with_dialect(reasoning_place=place, reasoning_place_with_calls=place)
            written = trying.last_turn(turn)
            is_printed = any(f"{quote}{probes.REASONING}{quote}" in written for quote in "'\"")
            if probes.REASONING in written and not is_printed:
                return place
        return None

    answering = place_in(probes.answering(probes.REASONING))
    calling = place_in(probes.calling(reasoning=probes.REASONING))
    if not (either := answering or calling):
        return renderer
    return renderer.with_dialect(
        reasoning_place=either, reasoning_place_with_calls=calling or either
    )
