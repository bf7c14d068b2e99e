"""A body's `system` and `messages` become the Engine's messages here.

Anthropic's message is a list of content blocks, and the Engine's is one text with images. So blocks
are flattened into text, and each `tool_result` block becomes a message of its own.

A block that the model cannot read is refused only in the user's last message. The client merely
replays the others, and a refusal would block the conversation for ever, so a note takes its place.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from pydantic import Field

from booster_core import Image, InvalidRequest, Message, ToolCall, report_ignored

from ._parsing import FieldPaths, Json, OpenObject, invalid, parse, string_field
from ._thinking import reasoning_of

# Claude Code begins its system prompt with this line. The line changes with every request, and
# would defeat the prefix cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n*")
_UNREADABLE = "[An attachment was here, which you cannot see.]"
_CONTENT_TYPES = ("text", "image", "document", "search_result")
BLOCK_TYPES = {
    "system": ("text",),
    "user": (*_CONTENT_TYPES, "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use", "compaction"),
}
_ALL_TYPES = {kind for kinds in BLOCK_TYPES.values() for kind in kinds}


class Turn(OpenObject):
    """One entry of `messages`."""

    role: Literal["user", "assistant", "system"]
    content: Any
    clear_at: Literal["never", "next_user_message"] = "never"
    output_config: Json | None = None


class ToolUse(OpenObject):
    """A `tool_use` block: a call in an earlier answer."""

    id: str
    name: str = ""
    input: Any = Field(default_factory=dict)
    """It is text in a call that was cut off while it streamed."""


class ToolResult(OpenObject):
    """A `tool_result` block."""

    tool_use_id: str
    content: Any = ""
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"


class _Block(NamedTuple):
    """A content block of which only the type has been checked so far."""

    type: str
    fields: Json
    path: str
    is_replayed: bool

    def text(self) -> str:
        return string_field(self.fields, self.path, "text")


class Conversation:
    """The Engine's messages for one request."""

    def __init__(self, system: object, messages: Sequence[object]) -> None:
        self.messages: list[Message] = []
        self.paths: FieldPaths = {}
        self.referenced_tools: set[str] = set()
        """The deferred tools that a tool search has found."""
        self._tool_of_call: dict[str, str] = {}
        turns = _parse_turns(messages)
        start = next((i for i, (_, turn) in enumerate(turns) if turn.role != "system"), None)
        if start is None:
            raise invalid("messages", "needs a message of the user's")
        question = next((path for path, turn in reversed(turns) if turn.role == "user"), "")
        leading = _blocks(system, "system", ["text"], is_replayed=False)
        self._add_system([*leading, *_turn_blocks(turns[:start], question)])
        # Many templates take a system message only at the start, and moving a later one there
        # would invalidate the prefix cache. So it stays in place, as a part of the user's turn.
        for is_assistant, group in groupby(turns[start:], lambda pair: pair[1].role == "assistant"):
            neighbours = list(group)
            add = self._add_assistant if is_assistant else self._add_user
            add(_turn_blocks(neighbours, question), path=neighbours[0][0])

    def _add_system(self, blocks: Iterable[_Block]) -> None:
        texts = [_BILLING_LINE.sub("", block.text(), count=1) for block in blocks]
        if content := "\n\n".join(text for text in texts if text):
            self._append(Message(role="system", content=content), "system")

    def _add_user(self, blocks: Iterable[_Block], path: str) -> None:
        content = _Content()
        has_results = False
        for block in blocks:
            if block.type == "tool_result":
                self._add_result(parse(ToolResult, block.fields, block.path), block.path)
                has_results = True
            else:
                content.add(block)
        if content.texts or content.images or not has_results:
            self._append(content.message("user"), path, content.images)

    def _add_result(self, result: ToolResult, path: str) -> None:
        content = _Content()
        if result.is_error or result.status == "failed":
            content.add_text("The tool failed.")  # templates have no other place to say so
        types = (*_CONTENT_TYPES, "tool_reference")
        content.add_all(result.content, f"{path}.content", types, is_replayed=True)
        self.referenced_tools.update(content.referenced_tools)
        name = self._tool_of_call.get(result.tool_use_id)
        message = content.message("tool", name=name, tool_call_id=result.tool_use_id)
        self._append(message, path, content.images)

    def _add_assistant(self, blocks: Iterable[_Block], path: str) -> None:
        texts, thoughts = [], []
        calls: list[ToolCall] = []
        for block in blocks:
            if block.type == "text":
                texts.append(block.text())
            elif block.type == "compaction":  # the summary that stands for all earlier turns
                texts.append(string_field(block.fields, block.path, "content", default=""))
            elif block.type == "thinking":
                thoughts.append(reasoning_of(block.fields, block.path))
            elif block.type == "tool_use":
                use = parse(ToolUse, block.fields, block.path)
                arguments = use.input
                if not isinstance(arguments, str):
                    arguments = json.dumps(arguments, ensure_ascii=False)
                self._tool_of_call[use.id] = use.name
                self.paths[f"messages.{len(self.messages)}.tool_calls.{len(calls)}"] = block.path
                calls.append(ToolCall(id=use.id, name=use.name, arguments=arguments))
        message = Message(
            role="assistant",
            content="".join(texts),  # a prefilled answer and its continuation are one text
            reasoning="\n\n".join(thought for thought in thoughts if thought),
            tool_calls=tuple(calls),
        )
        self._append(message, path)

    def _append(self, message: Message, path: str, image_paths: Iterable[str] = ()) -> None:
        engine_path = f"messages.{len(self.messages)}"
        self.paths[engine_path] = path
        for index, image_path in enumerate(image_paths):
            self.paths[f"{engine_path}.images.{index}"] = image_path
        self.messages.append(message)


def _parse_turns(messages: Sequence[object]) -> list[tuple[str, Turn]]:
    """Return each turn with its path. A system message that `clear_at` has expired is dropped."""
    turns = [parse(Turn, message, f"messages.{index}") for index, message in enumerate(messages)]
    last_user = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=0)
    kept = []
    for index, turn in enumerate(turns):
        path = f"messages.{index}"
        if turn.output_config:
            report_ignored([f"{path}.output_config"])
        if turn.clear_at != "never" and turn.role != "system":
            raise invalid(f"{path}.clear_at", "goes only with the role system")
        if turn.clear_at == "never" or index > last_user:
            kept.append((path, turn))
    return kept


def _turn_blocks(turns: Iterable[tuple[str, Turn]], question: str) -> Iterator[_Block]:
    """`question` is the path of the user's last turn."""
    for path, turn in turns:
        types = BLOCK_TYPES[turn.role]
        yield from _blocks(turn.content, f"{path}.content", types, is_replayed=path != question)


def _blocks(
    content: object, path: str, allowed_types: Collection[str], *, is_replayed: bool
) -> Iterator[_Block]:
    if isinstance(content, str):
        yield _Block("text", {"text": content}, path, is_replayed)
        return
    if not isinstance(content, list):
        raise invalid(path, "should be a string or a list of content blocks")
    for index, fields in enumerate(content):
        kind = string_field(fields, f"{path}.{index}", "type")
        if kind in allowed_types:
            yield _Block(kind, fields, f"{path}.{index}", is_replayed)
        elif is_replayed and kind not in _ALL_TYPES:  # such as those of Anthropic's own tools
            report_ignored([f"{path}.{index}"])
            if "document" in allowed_types:  # that is, in a user's message or a tool's result
                yield _Block("text", {"text": _UNREADABLE}, f"{path}.{index}", is_replayed)
        else:
            problem = f"this server takes no {kind[:60]!r} block here"
            raise invalid(f"{path}.{index}.type", f"{problem}; use {', '.join(allowed_types)}")


class _ImageBlock(OpenObject):
    """An `image` block."""

    source: Json
    transformations: Json = Field(default_factory=dict)


class ImageSource(OpenObject):
    """The `source` of an image block."""

    type: Literal["base64", "url"]
    data: str | None = None
    url: str | None = None


class _DocumentBlock(OpenObject):
    """A `document`, whose source is an object, or a `search_result`, whose source is a URL."""

    source: Any
    content: Any = None
    title: str = ""
    context: str = ""
    citations: Json = Field(default_factory=dict)


class _DocumentSource(OpenObject):
    """The `source` of a document block."""

    type: str
    data: str = ""
    content: Any = ""


class _Content:
    """Blocks flattened into one text, joined by empty lines. Each image keeps its position."""

    def __init__(self) -> None:
        self.images: dict[str, Image] = {}  # by path
        self.referenced_tools: list[str] = []
        self.texts: list[str] = []
        self._length = 0

    def message(self, role: Literal["user", "tool"], **fields: Any) -> Message:
        images = tuple(self.images.values())
        return Message(role=role, content="".join(self.texts), images=images, **fields)

    def add_text(self, text: str) -> None:
        if text:
            self.texts.append(f"\n\n{text}" if self.texts else text)
            self._length += len(self.texts[-1])

    def add_all(
        self, content: object, path: str, allowed_types: Collection[str], *, is_replayed: bool
    ) -> None:
        for block in _blocks(content, path, allowed_types, is_replayed=is_replayed):
            self.add(block)

    def add(self, block: _Block) -> None:
        try:
            self._add_readable(block)
        except InvalidRequest:
            if not block.is_replayed or block.type not in ("image", "document"):
                raise
            report_ignored([block.path])
            self.add_text(_UNREADABLE)

    def _add_readable(self, block: _Block) -> None:
        kind, fields, path, _ = block
        match kind:
            case "text":
                self.add_text(block.text())
            case "image":
                self._add_image(parse(_ImageBlock, fields, path), path)
            case "tool_reference":  # a deferred tool that a tool search has found
                name = string_field(fields, path, "tool_name")
                self.referenced_tools.append(name)
                self.add_text(f"You can now call {name}.")
            case "document" | "search_result":
                self._add_document(block)

    def _add_image(self, image: _ImageBlock, path: str) -> None:
        if image.transformations.get("oversized_image") not in (None, "downsize"):
            problem = "images are always scaled to fit the model; leave it out"
            raise invalid(f"{path}.transformations", problem)
        path += ".source"
        source = parse(ImageSource, image.source, path)
        fields = {"data": source.data, "url": source.url, "at": self._length}
        self.images[path] = parse(Image, fields, path)

    def _add_document(self, block: _Block) -> None:
        kind, fields, path, is_replayed = block
        document = parse(_DocumentBlock, fields, path)
        if document.citations.get("enabled") and not is_replayed:
            raise invalid(f"{path}.citations", "this server makes no citations; leave it out")
        url = document.source if isinstance(document.source, str) else ""
        heading = {"Title": document.title, "Source": url, "Context": document.context}
        self.add_text("\n".join(f"{label}: {text}" for label, text in heading.items() if text))
        if kind == "search_result":
            self.add_all(document.content, f"{path}.content", ["text"], is_replayed=is_replayed)
            return
        source = parse(_DocumentSource, document.source, f"{path}.source")
        if source.type == "text":
            self.add_text(source.data)
        elif source.type == "content":
            types = ["text", "image"]
            self.add_all(source.content, f"{path}.source.content", types, is_replayed=is_replayed)
        else:
            problem = "this server reads no PDF or stored file; send its text, or images of it"
            raise invalid(f"{path}.source", problem)
