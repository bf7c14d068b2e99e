"""The generic tool format: tools, calls and results as plain messages, for any model."""

import json
from dataclasses import replace
from itertools import takewhile

from .._contracts.conversation import Message, Tool, ToolCall
from .._contracts.prompt_format import CallSyntax, Chat

SYNTAX = CallSyntax(
    name="generic",
    triggers=["<tool_call>"],
    opening=r'<tool_call>\n\{"name": "',
    before_arguments='", "arguments": ',
    separator=r'\}\n</tool_call>\n<tool_call>\n\{"name": "',
    closing=r"\}\n</tool_call>",
)

_INSTRUCTIONS = """You can call these tools:
{tools}

To call one, reply with:
<tool_call>
{{"name": "the tool's name", "arguments": {{...}}}}
</tool_call>
Its result comes back in the next message. Then answer the user. \
The chat begins with examples, which use other tools."""
_NO_MORE_CALLS = "The chat begins with examples. No more tools can be called, so answer the user."


def _example(question: str, call: ToolCall, result: str, answer: str) -> list[Message]:
    return [
        Message(role="user", content=question),
        Message(role="assistant", content="", tool_calls=(call,)),
        Message(role="tool", content=result, name=call.name),
        Message(role="assistant", content=answer),
    ]


# Told only in words, a small model hardly ever begins a call, and never stops once it has.
_EXAMPLES = [
    Message(role="user", content="Who painted the Mona Lisa?"),
    Message(role="assistant", content="Leonardo da Vinci."),
    Message(role="user", content="Tell me why ice floats."),
    Message(role="assistant", content="It is less dense than water."),
    Message(role="user", content="Hi there!"),
    Message(role="assistant", content="Hello! How can I help?"),
    *_example(
        "Turn on the kitchen light.",
        ToolCall(name="switch_light", arguments='{"room": "kitchen"}'),
        "done",
        "The kitchen light is on.",
    ),
    *_example(
        "What time is it in Lima?",
        ToolCall(name="get_time", arguments='{"city": "Lima"}'),
        "09:15",
        "It is 09:15 in Lima.",
    ),
]


def reword(chat: Chat, *, takes_system: bool) -> Chat:
    turns: list[list[Message]] = []
    for message in chat.messages:
        # Many templates want the roles to alternate, so results join what stands beside them.
        roles = {message.role, turns[-1][-1].role} if turns else set()
        if "tool" in roles and roles <= {"tool", "user"}:
            turns[-1].append(message)
        else:
            turns.append([message])
    messages = list(map(_as_plain, turns))
    if chat.tools or any(message.tool_calls for message in chat.messages):
        tools = "\n".join(map(_describe, chat.tools))
        text = _INSTRUCTIONS.format(tools=tools) if tools else _NO_MORE_CALLS
        system = list(takewhile(lambda message: message.role == "system", messages))
        opening = [*system, *map(_as_plain, ([example] for example in _EXAMPLES))]
        if system:
            opening[0] = _with_content(system[0], f"{system[0].content}\n\n{text}")
        elif takes_system:
            opening.insert(0, Message(role="system", content=text))
        else:
            opening[0] = _with_content(opening[0], f"{text}\n\n{opening[0].content}")
        messages = opening + messages[len(system) :]
    return replace(chat, messages=messages, tools=())


def _with_content(message: Message, content: str) -> Message:
    return message.model_copy(update={"content": content})


def _as_plain(turn: list[Message]) -> Message:
    first = turn[0]
    if first.tool_calls:
        text = "\n".join(filter(None, [first.content, *map(_call, first.tool_calls)]))
        return first.model_copy(update={"content": text, "tool_calls": ()})
    if len(turn) == 1 and first.role != "tool":
        return first
    # A result has no tags, since a small model would write those in place of a call's.
    texts = [
        f"Result of {m.name or 'the tool'}:\n{m.content}" if m.role == "tool" else m.content
        for m in turn
    ]
    images = tuple(image for message in turn for image in message.images)
    return Message(role="user", content="\n".join(texts), images=images)


def _call(call: ToolCall) -> str:
    name = json.dumps(call.name, ensure_ascii=False)
    return f'<tool_call>\n{{"name": {name}, "arguments": {call.arguments}}}\n</tool_call>'


def _describe(tool: Tool) -> str:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return json.dumps({key: value for key, value in fields.items() if value}, ensure_ascii=False)
