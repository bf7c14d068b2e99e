"""Makes a request's messages ready for a prompt format, and renders them."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pydantic_core

from .._contracts.conversation import Message, Tool, ToolCall
from .._contracts.errors import InvalidRequest
from .._contracts.prompt_format import Chat, Prompt, PromptFormat
from .._contracts.request import GenerateRequest
from .._contracts.validation import brief
from . import plain_tools
from .output_format import OutputFormat, ReasoningTags
from .tokenizer import IMAGE, Tokenizer, unquote

_QUESTION = Message(role="user", content="probe0")


@dataclass(frozen=True)
class Opening:
    """How the prompt leaves the model's turn."""

    place: Literal["plain", "between", "reasoning", "answer"] = "plain"
    """Between two parts of the turn, or inside one. A plain prompt's answer has no parts."""
    may_reason: bool = False
    open_tags: ReasoningTags | None = None
    """Those of the reasoning that is open."""
    has_reasoned: bool = False
    """The open reasoning has text already."""
    text: str = ""
    """What the answer has so far."""
    adds_space: bool = False
    """A space before the first token is the tokenizer's, and not the answer's."""


@dataclass(frozen=True)
class Conversation:
    """Its texts are quoted. `begun` is the turn to continue, which is not among the messages."""

    chat: Chat
    begun: Message | None = None
    lead: str = ""
    """What the prompt writes at the start of the answer, unseen by the caller."""


class Conversations:
    def __init__(
        self,
        form: PromptFormat,
        tokenizer: Tokenizer,
        wording: plain_tools.Wording = plain_tools.USUAL,
    ) -> None:
        self._format, self._tokenizer = form, tokenizer
        self._wording = wording
        self._output = output = OutputFormat.of(form)
        # Clients may leave reasoning in the text of a model's turn, where templates look for it.
        pairs = () if output.headers else output.reasoning
        self._models_tags = [tag for tags in pairs for tag in (tags.start, tags.end)]
        self._takes_system = "probe1" in self._probe(
            Message(role="system", content="probe1"), _QUESTION
        )
        asked = self._probe(_QUESTION)
        answered = self._probe(_QUESTION, Message(role="assistant", content="probe1"), _QUESTION)
        self._space = " " if asked and answered.startswith(f"{asked} probe1") else ""

    def read(self, request: GenerateRequest) -> Conversation:
        """Raises InvalidRequest for a history that does not hold together."""
        if request.template_options and not self._format.takes_options:
            problem = "this model's prompt format is not a chat template; leave them out"
            raise InvalidRequest(f"template_options: {problem}", "template_options")
        messages = [self._quote(m, at) for at, m in enumerate(_linked(request.messages or ()))]
        last = messages[-1]
        continues = request.continue_turn and last.role == "assistant" and not last.tool_calls
        chat = Chat(
            messages=messages[:-1] if continues else messages,
            tools=[]
            if request.tool_choice == "none"
            else list(map(self._quote_tool, request.tools)),
            reasoning_effort=request.reasoning_effort,
            options=self._quote_json(request.template_options),
        )
        is_free = request.tool_choice != "required" and request.constraint is None
        leads = self._format.calls is None and last.role == "tool" and is_free
        lead = self._wording.answer_lead if leads else ""
        return Conversation(chat, last if continues else None, lead)

    def render(
        self, conversation: Conversation, messages: Sequence[Message]
    ) -> tuple[Prompt, Opening]:
        """With `messages` in place of its own."""
        chat = replace(conversation.chat, messages=messages)
        if self._format.calls is None:
            chat = plain_tools.reword(chat, self._wording, takes_system=self._takes_system)
        prompt = self._format.render(chat)
        is_off = chat.reasoning_effort == "none" or chat.options.get("enable_thinking") is False
        more, opening = self._begin_turn(prompt.text, conversation.begun, is_off)
        if conversation.lead and opening.place == "between" and not self._output.headers:
            more += self._space + conversation.lead
            opening = Opening("answer", adds_space=True)
        return replace(prompt, text=prompt.text + more), opening

    def _begin_turn(self, prompt: str, begun: Message | None, is_off: bool) -> tuple[str, Opening]:
        """What to add to the prompt, for a turn that has begun or reasoning that is turned off."""
        output, ending = self._output, prompt[-256:]
        reasoning, text = (begun.reasoning, begun.content) if begun else ("", "")
        open_tags = next((t for t in output.reasoning if ending.rstrip().endswith(t.start)), None)
        tags = open_tags or output.reasoning[0]
        if text.lstrip().startswith(tags.start) and not output.headers:
            return _as_written(text.lstrip(), tags, is_open=bool(open_tags))
        more = ""
        if reasoning or open_tags:
            more = ("" if open_tags else tags.written_start) + reasoning
            if not (text or is_off):
                return more, Opening("reasoning", open_tags=tags, has_reasoned=bool(reasoning))
            more += tags.written_end + tags.gap
        is_in_answer = not more and ending.endswith(output.headers)
        if text:
            if output.headers and not is_in_answer:
                more += output.headers[0]
            elif not more and text[0] != " ":
                more = self._space
            return more + text, Opening("answer", text=unquote(text))
        if more:
            return more, Opening("between")
        # Where parts have headers, the tag that closes reasoning may also end any other message.
        may_reason = not is_off if output.headers else not ending.rstrip().endswith(tags.end)
        adds_space = self._tokenizer.adds_space or bool(self._space)
        place: Literal["answer", "between"] = "answer" if is_in_answer else "between"
        return "", Opening(place, may_reason=may_reason, adds_space=adds_space)

    def _probe(self, *messages: Message) -> str:
        try:
            return self._format.render(Chat(messages=messages)).text
        except InvalidRequest:
            return ""

    def _quote(self, message: Message, at: int) -> Message:
        quote, pieces, start = self._tokenizer.quote, [], 0
        images = sorted(message.images, key=lambda image: image.at)
        keep = self._models_tags if message.role == "assistant" else ()
        for end in [*(image.at for image in images), len(message.content)]:
            pieces.append(quote(message.content[start:end], keep=keep))
            start = end
        calls = [
            call.model_copy(
                update={
                    "name": quote(call.name),
                    "id": quote(call.id),
                    "arguments": self._quote_arguments(call, f"messages.{at}.tool_calls.{number}"),
                }
            )
            for number, call in enumerate(message.tool_calls)
        ]
        return message.model_copy(
            update={
                "content": IMAGE.join(pieces),
                "images": tuple(images),
                "name": message.name and quote(message.name),
                "reasoning": message.reasoning and quote(message.reasoning),
                "tool_calls": tuple(calls),
                "tool_call_id": message.tool_call_id and quote(message.tool_call_id),
            }
        )

    def _quote_arguments(self, call: ToolCall, where: str) -> str:
        try:
            arguments = pydantic_core.from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
        except (ValueError, TypeError):
            arguments = None
        if not isinstance(arguments, dict):
            problem = f"should be a JSON object, not {brief(call.arguments)}"
            advice = "leave out a call that was cut short"
            raise InvalidRequest(f"{where}.arguments: {problem}; {advice}", f"{where}.arguments")
        return json.dumps(self._quote_json(arguments), ensure_ascii=False)

    def _quote_tool(self, tool: Tool) -> Tool:
        return tool.model_copy(
            update={
                "description": self._tokenizer.quote(tool.description),
                "parameters": self._quote_json(tool.parameters),
            }
        )

    def _quote_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._tokenizer.quote(value)
        if isinstance(value, dict):
            return {self._quote_json(key): self._quote_json(item) for key, item in value.items()}
        return list(map(self._quote_json, value)) if isinstance(value, list | tuple) else value


def _as_written(text: str, tags: ReasoningTags, *, is_open: bool) -> tuple[str, Opening]:
    """Continue a turn whose text has its reasoning written out, tags and all."""
    thought, closed, answer = text.removeprefix(tags.start).partition(tags.end)
    more = text.removeprefix(tags.start) if is_open else text
    if closed:
        return more, Opening("answer", text=unquote(answer.lstrip()))
    return more, Opening("reasoning", open_tags=tags, has_reasoned=bool(thought.strip()))


def _linked(messages: Sequence[Message]) -> list[Message]:
    """Each call gets an id, and each result the id and the name of its call.

    Results come in the order of the calls, since most templates show no ids. A system message
    that stands among them goes after them.
    """
    linked: list[Message] = []
    calls: list[ToolCall] = []
    results: list[Message] = []
    systems: list[Message] = []
    ids: set[str] = set()
    for at, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id and ids and ids.isdisjoint(("", message.tool_call_id)):
                field = f"messages.{at}.tool_call_id"
                problem = f"the message before has no call {brief(message.tool_call_id)}"
                raise InvalidRequest(
                    f"{field}: {problem}; put results right after their calls", field
                )
            results.append(message)
            continue
        if message.role == "system" and calls:
            systems.append(message)
            continue
        linked += _answering(calls, results) + systems
        calls = [
            call if call.id else call.model_copy(update={"id": f"call_{at}_{number}"})
            for number, call in enumerate(message.tool_calls)
        ]
        results, systems, ids = [], [], {call.id for call in message.tool_calls}
        linked.append(message.model_copy(update={"tool_calls": tuple(calls)}) if calls else message)
    return linked + _answering(calls, results) + systems


def _answering(calls: Sequence[ToolCall], results: Sequence[Message]) -> list[Message]:
    if not results:
        return []
    by_id = {call.id: at for at, call in reversed(list(enumerate(calls)))}
    taken: dict[int, Message] = {}
    unnamed = []
    for result in results:
        if (at := by_id.pop(result.tool_call_id, None)) is None:
            unnamed.append(result)
        else:
            taken[at] = result
    free: dict[str | None, deque[int]] = {}
    for at, call in enumerate(calls):
        for name in (None, call.name):
            free.setdefault(name, deque()).append(at)
    strays = []
    for result in unnamed:
        places = free.get(result.name) or free.get(None) or deque()
        while places and places[0] in taken:
            places.popleft()
        if places:
            taken[places.popleft()] = result
        else:
            strays.append(result)
    return [
        taken[at].model_copy(update={"tool_call_id": calls[at].id, "name": calls[at].name})
        for at in sorted(taken)
    ] + strays
