"""The generic tool format: tools, calls and results as plain messages, for any model."""

import json
from dataclasses import replace
from itertools import takewhile

from .._contracts.conversation import Message, Tool, ToolCall
from .._contracts.prompt_format import CallSyntax, Chat

SYNTAX = CallSyntax(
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
Its result comes back in <tool_response> tags. Then answer the user. \
The chat begins with examples, which use other tools."""


def _example(question: str, call: ToolCall, result: str, answer: str) -> list[Message]:
    return [
        Message(role="user", content=question),
        Message(role="assistant", content="", tool_calls=(call,)),
        Message(role="tool", content=result),
        Message(role="assistant", content=answer),
    ]


# Told only in words, a small model hardly ever begins a call, and never stops once it has.
_EXAMPLES = [
    Message(role="user", content="Who painted the Mona Lisa?"),
    Message(role="assistant", content="Leonardo da Vinci."),
    *_example(
        "How many unread emails do I have?",
        ToolCall(name="count_emails", arguments='{"status": "unread"}'),
        "3",
        "You have 3 unread emails.",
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
    if chat.tools:
        text = _INSTRUCTIONS.format(tools="\n".join(map(_describe, chat.tools)))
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
    texts = [
        f"<tool_response>\n{m.content}\n</tool_response>" if m.role == "tool" else m.content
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
