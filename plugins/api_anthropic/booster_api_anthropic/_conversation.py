"""`system` and `messages`, as the Engine's messages."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, Literal

from booster_core import Message, ToolCall

from ._content import SHOWN, TEXT, Block, Content, blocks, text_of
from ._fields import Fields, Json, read, refusal
from ._thinking import reasoning_of

# Claude Code begins its system prompt with this line, and changes it with every request.
_BILLING_LINE = re.compile(r"x-anthropic-billing-header:[^\n]*\n*")
BLOCKS = {
    "system": TEXT,
    "user": (*SHOWN, "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use"),
}


class Turn(Fields):
    role: Literal["user", "assistant", "system"]
    content: Any
    clear_at: Literal["never", "next_user_message"] = "never"
    output_config: Json | None = None


class ToolUse(Fields):
    id: str
    name: str
    input: Json


class ToolResult(Fields):
    tool_use_id: str
    content: Any = ""
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"


class Conversation:
    def __init__(self, system: object, messages: Sequence[object]) -> None:
        self.messages: list[Message] = []
        self.paths: dict[str, str] = {}
        """From the Engine's name for a message or an image to the caller's."""
        self.referenced: set[str] = set()
        """The tools that a search has found."""
        self._called: dict[str, str] = {}
        turns = _turns(messages)
        first = next((at for at, (_, turn) in enumerate(turns) if turn.role != "system"), None)
        if first is None:
            raise refusal("messages", "needs a message of the user's")
        self._add_system([*blocks(system, "system", TEXT), *_blocks(turns[:first])])
        # Many templates take a system message only at the start, and to move a later one there
        # would spoil the cached prefix. So it stays where it is, as a part of the user's turn.
        for is_assistant, run in groupby(turns[first:], lambda pair: pair[1].role == "assistant"):
            same = list(run)
            add = self._add_assistant if is_assistant else self._add_user
            add(_blocks(same), same[0][0])

    def _add_system(self, parts: Iterable[Block]) -> None:
        content = Content()
        for _, block, where in parts:
            text = text_of(block, where)
            content.write(text[line.end() :] if (line := _BILLING_LINE.match(text)) else text)
        if content.text:
            self._append(Message(role="system", content=content.text), "system")

    def _add_user(self, parts: Iterable[Block], where: str) -> None:
        content, results = Content(), False
        for kind, block, path in parts:
            if kind == "tool_result":
                self._add_result(read(ToolResult, block, path), path)
                results = True
            else:
                content.add(kind, block, path)
        if content.text or content.images or not results:
            images = tuple(content.images.values())
            message = Message(role="user", content=content.text, images=images)
            self._append(message, where, content.images)

    def _add_result(self, result: ToolResult, where: str) -> None:
        if result.tool_use_id not in self._called:
            problem = f"no tool_use block before it has the id {result.tool_use_id[:100]!r}"
            raise refusal(f"{where}.tool_use_id", problem)
        content = Content()
        if result.is_error or result.status == "failed":
            content.write("The tool failed.")  # templates have no other place to say so
        content.add_all(result.content, f"{where}.content", (*SHOWN, "tool_reference"))
        self.referenced.update(content.referenced)
        message = Message(
            role="tool",
            content=content.text,
            images=tuple(content.images.values()),
            name=self._called[result.tool_use_id],
            tool_call_id=result.tool_use_id,
        )
        self._append(message, where, content.images)

    def _add_assistant(self, parts: Iterable[Block], where: str) -> None:
        texts, thoughts = [], []
        calls: list[ToolCall] = []
        for kind, block, path in parts:
            if kind == "text":
                texts.append(text_of(block, path))
            elif kind == "thinking":
                thoughts.append(reasoning_of(block, path))
            elif kind == "tool_use":
                use = read(ToolUse, block, path)
                arguments = json.dumps(use.input, ensure_ascii=False)
                self._called[use.id] = use.name
                self.paths[f"messages.{len(self.messages)}.tool_calls.{len(calls)}"] = path
                calls.append(ToolCall(id=use.id, name=use.name, arguments=arguments))
        message = Message(
            role="assistant",
            content="".join(texts),  # a prefill and its continuation are one text
            reasoning="\n\n".join(filter(None, thoughts)),
            tool_calls=tuple(calls),
        )
        self._append(message, where)

    def _append(self, message: Message, where: str, images: Iterable[str] = ()) -> None:
        ours = f"messages.{len(self.messages)}"
        self.paths[ours] = where
        self.paths |= {f"{ours}.images.{at}": path for at, path in enumerate(images)}
        self.messages.append(message)


def _turns(messages: Sequence[object]) -> list[tuple[str, Turn]]:
    """Each with its path, less the system messages that have expired."""
    turns = [read(Turn, message, f"messages.{at}") for at, message in enumerate(messages)]
    last_user = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0)
    for at, turn in enumerate(turns):
        if turn.output_config:
            raise refusal(f"messages.{at}.output_config", "give it at the top of the request")
        if turn.clear_at != "never" and turn.role != "system":
            raise refusal(f"messages.{at}.clear_at", "goes only with the role system")
    return [
        (f"messages.{at}", turn)
        for at, turn in enumerate(turns)
        if turn.clear_at == "never" or at > last_user
    ]


def _blocks(turns: Iterable[tuple[str, Turn]]) -> Iterable[Block]:
    for where, turn in turns:
        yield from blocks(turn.content, f"{where}.content", BLOCKS[turn.role])
