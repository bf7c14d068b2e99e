"""Renders a request's messages with the prompt format, and begins the model's turn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from .._contracts.conversation import Message
from .._contracts.errors import InvalidRequest
from .._contracts.grammar import GrammarEngine
from .._contracts.prompt_format import Chat, Prompt, PromptFormat
from .._contracts.request import GenerateRequest
from . import generic_tools, tool_history
from .output_format import OutputFormat, ReasoningTags, TurnStart
from .tokenizer import IMAGE, Tokenizer, unescape

_PROBE_QUESTION = Message(role="user", content="probe0")
_ANSWER = "Answer with {}:\n{}"
_ANSWER_BESIDE_TOOLS = "Once you have what you need, call no more tools, and answer with {}:\n{}"
_CONSTRAINT_WORDS = {
    "json_schema": "JSON that follows this schema",
    "regex": "text that matches this regular expression",
    "choice": "one of these texts",
    "grammar": "text that follows this grammar",
}


@dataclass(frozen=True)
class Conversation:
    """A request's chat, with its texts escaped. Trimming may render it several times."""

    chat: Chat
    continued: Message | None
    """The assistant's turn that the answer continues, which is not among the chat's messages."""
    answer_prefix: str
    """Text that the prompt writes at the start of the answer, unseen by the caller."""
    instructions: str = ""
    """Text for the system message, which shows the model its output constraint."""


class ChatRenderer:
    """Does for one model what every prompt format needs before and after its own `render`."""

    def __init__(
        self,
        prompt_format: PromptFormat,
        output_format: OutputFormat,
        tokenizer: Tokenizer,
        wording: generic_tools.Wording = generic_tools.USUAL_WORDING,
        grammar_engine: GrammarEngine | None = None,
    ) -> None:
        self._format, self._output, self._tokenizer = prompt_format, output_format, tokenizer
        self._wording, self._grammar_engine = wording, grammar_engine
        # Clients may leave reasoning in the text of a model's turn, where templates look for it.
        pairs = [] if output_format.headers else output_format.reasoning
        self._assistant_tags = [tag for tags in pairs for tag in (tags.start, tags.end)]
        system, answer = (Message(role=role, content="probe1") for role in ("system", "assistant"))
        self._takes_system = "probe1" in self._probe(system, _PROBE_QUESTION)
        asked = self._probe(_PROBE_QUESTION)
        answered = self._probe(_PROBE_QUESTION, answer, _PROBE_QUESTION)
        self._space_before_answer = " " if asked and answered.startswith(f"{asked} probe1") else ""

    def prepare(self, request: GenerateRequest) -> Conversation:
        """Raises InvalidRequest for options that the prompt format does not take."""
        if request.template_options and not self._format.takes_options:
            problem = "this model's prompt format is not a chat template; leave them out"
            raise InvalidRequest(f"template_options: {problem}", "template_options")
        linked = tool_history.link_results(request.messages or ())
        messages = [self._escape(message) for message in linked]
        last = messages[-1]
        continues = request.continue_turn and last.role == "assistant" and not last.tool_calls
        tools = () if request.tool_choice == "none" else request.tools
        chat = Chat(
            messages=messages[:-1] if continues else messages,
            tools=[tool_history.escape_tool(tool, self._tokenizer) for tool in tools],
            reasoning_effort=request.reasoning_effort,
            options=tool_history.map_texts(self._tokenizer.escape, request.template_options),
        )
        is_free_text = request.tool_choice != "required" and request.constraint is None
        follows_generic_result = self._format.calls is None and last.role == "tool"
        prefix = self._wording.answer_prefix if is_free_text and follows_generic_result else ""
        return Conversation(chat, last if continues else None, prefix, self._instructions(request))

    def _instructions(self, request: GenerateRequest) -> str:
        """Show the model its constraint where the grammar is not enough to guide it.

        Beside tools, a model that does not know how to answer calls them for ever. And it can
        follow what is not enforced only if it sees that.
        """
        constraint, grammars = request.constraint, self._grammar_engine
        if constraint is None:
            return ""
        has_tools = bool(request.tools) and request.tool_choice != "none"
        if not has_tools and (not grammars or grammars.enforces_whole(constraint, request.tenant)):
            return ""
        value = getattr(constraint, constraint.kind)
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        wording = _ANSWER_BESIDE_TOOLS if has_tools else _ANSWER
        return self._tokenizer.escape(wording.format(_CONSTRAINT_WORDS[constraint.kind], written))

    def render(
        self, conversation: Conversation, messages: Sequence[Message]
    ) -> tuple[Prompt, TurnStart]:
        """Render `messages`, which are the conversation's own or what trimming has left of them."""
        chat = replace(conversation.chat, messages=messages)
        if self._format.calls is None:
            chat = generic_tools.reword(chat, self._wording, takes_system=self._takes_system)
        if conversation.instructions:
            instructed = generic_tools.with_instructions(
                list(chat.messages), conversation.instructions, takes_system=self._takes_system
            )
            chat = replace(chat, messages=instructed)
        prompt = self._format.render(chat)
        is_off = chat.reasoning_effort == "none" or chat.options.get("enable_thinking") is False
        added, start = self._begin_turn(prompt.text, conversation.continued, reasoning_off=is_off)
        if conversation.answer_prefix and start.place == "between" and not self._output.headers:
            added += self._space_before_answer + conversation.answer_prefix
            start = TurnStart("answer", adds_space=True)
        return replace(prompt, text=prompt.text + added), start

    def _begin_turn(
        self, prompt: str, continued: Message | None, *, reasoning_off: bool
    ) -> tuple[str, TurnStart]:
        """The text that continues a turn or turns reasoning off, and where the turn then stands."""
        headers, ending = self._output.headers, prompt[-256:]
        reasoning, text = (continued.reasoning, continued.content) if continued else ("", "")
        opened = [tags for tags in self._output.reasoning if ending.rstrip().endswith(tags.start)]
        tags = (opened or self._output.reasoning)[0]
        if text.lstrip().startswith(tags.start) and not headers:
            return _continue_tagged(text.lstrip(), tags, is_open=bool(opened))
        added = ""
        if reasoning or opened:
            added = reasoning if opened else tags.written_start + reasoning
            if not (text or reasoning_off):
                return added, TurnStart("reasoning", open_tags=tags, has_reasoned=bool(reasoning))
            added += tags.written_end + tags.gap
        is_in_answer = not added and ending.endswith(headers)
        if text:
            if headers and not is_in_answer:
                added += headers[0]
            elif not added and text[0] != " ":
                added = self._space_before_answer
            return added + text, TurnStart("answer", text=unescape(text))
        if added:
            return added, TurnStart("between")
        # Where parts have headers, the tag that closes reasoning may also end any other message.
        may_reason = not reasoning_off if headers else not ending.rstrip().endswith(tags.end)
        adds_space = self._tokenizer.adds_space or bool(self._space_before_answer)
        start = TurnStart("between", may_reason=may_reason, adds_space=adds_space)
        return "", replace(start, place="answer") if is_in_answer else start

    def _probe(self, *messages: Message) -> str:
        try:
            return self._format.render(Chat(messages=messages)).text
        except InvalidRequest:
            return ""

    def _escape(self, message: Message) -> Message:
        """The message with its texts escaped, and a placeholder in its content for each image."""
        escape = self._tokenizer.escape
        keep = self._assistant_tags if message.role == "assistant" else ()
        images = sorted(message.images, key=lambda image: image.at)
        cuts = pairwise([0, *(image.at for image in images), len(message.content)])
        calls = message.tool_calls
        fields = {
            "content": IMAGE.join(escape(message.content[a:b], keep=keep) for a, b in cuts),
            "images": tuple(images),
            "name": message.name and escape(message.name),
            "reasoning": message.reasoning and escape(message.reasoning),
            "tool_calls": tuple(tool_history.escape_call(call, self._tokenizer) for call in calls),
            "tool_call_id": message.tool_call_id and escape(message.tool_call_id),
        }
        return message.model_copy(update=fields)


def _continue_tagged(text: str, tags: ReasoningTags, *, is_open: bool) -> tuple[str, TurnStart]:
    """Continue a turn whose text begins with its reasoning, tags and all."""
    reasoning, closing_tag, answer = text.removeprefix(tags.start).partition(tags.end)
    added = text.removeprefix(tags.start) if is_open else text
    if closing_tag:
        return added, TurnStart("answer", text=unescape(answer.lstrip()))
    return added, TurnStart("reasoning", open_tags=tags, has_reasoned=bool(reasoning.strip()))
