"""Tool calls in a model's own syntax: their grammar, and a parser for what it lets through."""

import re
import secrets
import string
from collections.abc import Iterator, Sequence

from .._contracts.conversation import Tool
from .._contracts.events import ToolCallPart
from .._contracts.prompt_format import CallSyntax
from .._errors import InvalidRequest
from .lark import literal, pattern
from .rewrites import Schema
from .schemas import directive, resolved
from .tagged import TaggedArguments, TaggedReader

# A small model may never stop calling.
MAX_CALLS = 32
_JSON_MARK = re.compile(r'\\.?|["{}]', re.DOTALL)


class Toolbox:
    """The tools that one request may call."""

    def __init__(self, syntax: CallSyntax, tools: Sequence[Tool], *, parallel: bool) -> None:
        self._syntax = syntax
        self._tools = tools
        self._separator = syntax.separator if parallel else None
        self.tagged = {
            tool.name: TaggedArguments(_object_schema(tool), strict=tool.strict is not False)
            for tool in tools
            if syntax.arguments == "tags"
        }
        self.triggers = list(
            dict.fromkeys(t.replace("{name}", tool.name) for t in syntax.triggers for tool in tools)
        )
        names = "|".join(re.escape(tool.name) for tool in tools)
        self.first_head, self.next_head = (
            re.compile(f" ?(?:{lead})({names})(?:{syntax.before_arguments})")
            for lead in (syntax.opening, syntax.separator or "(?!)")
        )

    def grammar(self, checks: list[str], *, may_lead_with_space: bool) -> str:
        syntax = self._syntax
        more = f"(SEPARATOR call){{0,{MAX_CALLS - 1}}} " if self._separator else ""
        lead = '" "? ' if may_lead_with_space else ""
        closing = pattern(syntax.closing) if syntax.closing else ""
        lines = [
            f"start: OPENING call {more}{closing}",
            f"OPENING: {lead}{pattern(syntax.opening)}",
            f"SEPARATOR: {pattern(self._separator or '')}",
            "call: " + " | ".join(f"HEAD_{at} tool_{at}" for at in range(len(self._tools))),
        ]
        for at, tool in enumerate(self._tools):
            lines.append(f"HEAD_{at}: {literal(tool.name)} {pattern(syntax.before_arguments)}")
            if self.tagged:
                lines += self.tagged[tool.name].rules(f"tool_{at}", checks)
            else:
                schema, strict = _object_schema(tool), tool.strict is not False
                lines.append(f"tool_{at}: {directive(schema, checks, strict=strict)}")
        return "\n".join(lines)


def _object_schema(tool: Tool) -> Schema:
    schema = tool.parameters
    if "$ref" in schema:
        definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        schema = resolved(schema, schema) | definitions
    if schema.get("type", "object") not in ("object", ["object"]):
        raise InvalidRequest('should have the type "object", as arguments have names')
    return (schema or {"properties": {}}) | {"type": "object"}


class CallReader:
    def __init__(self, toolbox: Toolbox, choice: int) -> None:
        self._toolbox = toolbox
        self._choice = choice
        self._unread = ""
        self._arguments: _ObjectReader | TaggedReader | None = None
        self._id = self._name = ""
        self.count = 0

    def feed(self, text: str) -> Iterator[ToolCallPart]:
        self._unread += text
        while self._unread:
            if self._arguments is None:
                head = self._toolbox.next_head if self.count else self._toolbox.first_head
                if not (found := head.match(self._unread)):
                    return
                self._begin(found[1])
                self._unread = self._unread[found.end() :]
                yield self._part("")
            assert self._arguments
            arguments, rest = self._arguments.feed(self._unread)
            if arguments:
                yield self._part(arguments)
            self._unread = rest or ""
            if rest is not None:
                self._arguments = None

    def _begin(self, name: str) -> None:
        letters = string.ascii_letters + string.digits
        self._id = "call_" + "".join(secrets.choice(letters) for _ in range(24))
        self._name, self.count = name, self.count + 1
        tagged = self._toolbox.tagged
        self._arguments = TaggedReader(tagged[name]) if tagged else _ObjectReader()

    def _part(self, arguments: str) -> ToolCallPart:
        return ToolCallPart(
            choice=self._choice,
            index=self.count - 1,
            id=self._id,
            name=self._name,
            arguments=arguments,
        )


class _ObjectReader:
    """Finds where a JSON object ends."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = self._escaped = False

    def feed(self, text: str) -> tuple[str, str | None]:
        """The object's next piece, and once it has ended the text after it."""
        if not text:
            return "", None
        start, self._escaped = int(self._escaped), False
        for mark in _JSON_MARK.finditer(text, start):
            if mark[0] == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                self._escaped = mark[0] == "\\"
            else:
                self._depth += 1 if mark[0] == "{" else -1
                if not self._depth:
                    return text[: mark.end()], text[mark.end() :]
        return text, None
