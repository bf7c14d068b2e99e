"""The generic tool format: tools, calls and results as plain messages, for any model.

The format adds no example turns, since models take those for things that were really said.
"""

import json
from dataclasses import dataclass, replace

from .._contracts.conversation import Message, Tool
from .._contracts.prompt_format import CallSyntax, Chat

GENERIC_SYNTAX = CallSyntax(
    name="generic",
    # Some models write the JSON that they were trained on, whatever they are shown.
    triggers=["Tool call:", "<tool_call>", '{"name": "{name}", '],
    opening=r'Tool call: |(?:<tool_call>\n?)?\[?\{"name": "',
    before_arguments=' |", "(?:arguments|parameters)": ',
    separator=r'\nTool call: |\}(?:, |\n</tool_call>\n<tool_call>\n)\{"name": "',
    closing=r"(?:\}(?:\]|\n?</tool_call>)?)?",
)


@dataclass(frozen=True)
class Wording:
    """The texts with which the generic format instructs a model."""

    instructions: str
    after_results: str
    answer_prefix: str = ""
    """The hidden start of the model's turn after a result."""


USUAL_WORDING = Wording(
    instructions=(
        "You are a helpful assistant with these tools:\n\n{tools}\n\n"
        "First decide whether a tool's description fits the request. If one fits, reply with its "
        "Tool call. If none fits, answer from your own knowledge."
    ),
    after_results="Now answer in words if you can, or else make the next call.",
)
# Given a choice, a tiny model hardly ever makes a call, and repeats the one that it has made.
_TINY_MODEL_WORDING = Wording(
    instructions=(
        "You are an assistant that calls tools. Here is each tool, and how you reply to call it:"
        "\n\n{tools}\n\nReply with the Tool call that does what the user asks."
    ),
    after_results="Rewrite this result as a sentence.",
    answer_prefix="Answer:",
)


def wording_for(parameters: int) -> Wording:
    return _TINY_MODEL_WORDING if parameters < 500_000_000 else USUAL_WORDING


def reword(chat: Chat, wording: Wording, *, takes_system: bool) -> Chat:
    """The chat with only system, user and assistant messages, and no tools of its own."""
    turns: list[list[Message]] = []
    for message in chat.messages:
        # Many templates want the roles to alternate, so results join what stands beside them.
        roles = {message.role, turns[-1][-1].role} if turns else set()
        if "tool" in roles and roles <= {"tool", "user"}:
            turns[-1].append(message)
        else:
            turns.append([message])
    messages = [_as_plain_message(turn, wording) for turn in turns]
    if chat.tools:
        tools = "\n\n".join(map(_describe, chat.tools))
        text = wording.instructions.format(tools=tools)
        messages = with_instructions(messages, text, takes_system=takes_system)
    return replace(chat, messages=messages, tools=())


def with_instructions(messages: list[Message], text: str, *, takes_system: bool) -> list[Message]:
    """Add text to the system message, or to the first question if there can be no such message."""
    first_role = messages[0].role if messages else None
    if first_role == "system":
        content = f"{messages[0].content}\n\n{text}"
    elif first_role == "user" and not takes_system:
        content = f"{text}\n\n{messages[0].content}"
    else:
        return [Message(role="system" if takes_system else "user", content=text), *messages]
    return [messages[0].model_copy(update={"content": content}), *messages[1:]]


def result_as_text(result: Message) -> str:
    # A result gets no tags, since a small model would write them in place of a call's.
    return f"Result of {result.name or 'the tool'}:\n{result.content}"


def _as_plain_message(turn: list[Message], wording: Wording) -> Message:
    first = turn[0]
    if first.tool_calls:
        calls = "\n".join(f"Tool call: {call.name} {call.arguments}" for call in first.tool_calls)
        text = f"{first.content}\n\n{calls}" if first.content else calls
        return first.model_copy(update={"content": text, "tool_calls": ()})
    if len(turn) == 1 and first.role != "tool":
        return first
    texts = [result_as_text(m) if m.role == "tool" else m.content for m in turn]
    if turn[-1].role == "tool":
        texts.append(f"\n{wording.after_results}")
    images = tuple(image for message in turn for image in message.images)
    return Message(role="user", content="\n".join(texts), images=images)


def _describe(tool: Tool) -> str:
    """The tool as JSON, and the pattern of a call with its values left blank."""
    fields = {"name": tool.name, "parameters": tool.parameters, "description": tool.description}
    line = json.dumps({key: value for key, value in fields.items() if value}, ensure_ascii=False)
    properties = tool.parameters.get("properties")
    keys = properties if isinstance(properties, dict) else ()
    blanks = ", ".join(f"{json.dumps(key, ensure_ascii=False)}: ..." for key in keys)
    # A small model hardly ever begins a call unless the pattern follows the line "assistant".
    return f"{line}\nassistant\nTool call: {tool.name} {{{blanks}}}"
