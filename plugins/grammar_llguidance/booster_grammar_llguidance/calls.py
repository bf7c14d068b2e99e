"""Tool calls in a model's own syntax: their grammar, and a parser for what it lets through."""

import re
import secrets
import string
from collections.abc import Sequence
from functools import cached_property

from booster_core._contracts.conversation import Tool
from booster_core._contracts.errors import InvalidRequest
from booster_core._contracts.events import ToolCallPart
from booster_core._contracts.prompt_format import CallSyntax
from booster_core._text.output_format import argument_syntax

from .argument_grammar import LiteralGrammar, PairGrammar, Rules
from .lark import literal, pattern
from .pair_reader import PairReader
from .rewrites import Schema
from .schemas import resolved
from .shapes import ObjectShape, Shape, Shapes
from .source import Reading, Source

# A small model may never stop calling.
MAX_CALLS = 32
_JSON_MARK = re.compile(r'\\.?|["{}]', re.DOTALL)
_OBJECT_KEYWORDS = ("type", "properties", "required", "additionalProperties")


class Toolbox:
    """The tools that one request may call. Raises InvalidRequest."""

    def __init__(self, syntax: CallSyntax, tools: Sequence[Tool], *, parallel: bool) -> None:
        self._syntax = syntax
        self._separator = syntax.separator if parallel else None
        self.pairs = argument_syntax(syntax)
        self.checks: list[str] = []
        """Other grammars that must compile too, for the schemas to be enforced."""
        self.shapes = {
            tool.name: Shapes(_object_schema(tool), self.checks, strict=tool.strict is not False)
            for tool in tools
        }
        self.members = {name: _members(one) for name, one in self.shapes.items() if self.pairs}
        self.triggers = list(
            dict.fromkeys(t.replace("{name}", tool.name) for t in syntax.triggers for tool in tools)
        )
        self.opening = re.compile(f" ?(?:{syntax.opening})")

    @cached_property
    def first_head(self) -> re.Pattern[str]:
        """What comes before the first call's arguments. Its one group is the tool's name."""
        return self._head(self._syntax.opening)

    @cached_property
    def next_head(self) -> re.Pattern[str]:
        return self._head("(?!)" if self._syntax.separator is None else self._syntax.separator)

    def _head(self, lead: str) -> re.Pattern[str]:
        names = "|".join(map(re.escape, self.shapes))
        after = self._syntax.before_arguments.replace("{name}", r"(?:\1)")
        if not self.pairs:  # a name may have a space in it, and so may what follows it
            after = rf"(?:{after})(?=\{{)"
        # With nothing after it, a name is known to be whole only when another character follows.
        return re.compile(f" ?(?:{lead})({names})(?:{after or '(?=[^-_.:/ a-zA-Z0-9])'})")

    def grammar(self, *, may_lead_with_space: bool, any_order: bool = True) -> str:
        """The Lark grammar of one or more calls.

        Without `any_order`, JSON arguments are left to llguidance, which keeps the schema's order.
        """
        syntax, rules = self._syntax, Rules()
        calls = []
        for name, shapes in self.shapes.items():
            literals = LiteralGrammar(
                rules, shapes, self.checks, self.pairs, free_spacing=syntax.free_spacing
            )
            if self.pairs:
                # If the closing begins with a line break, a model that writes one between two
                # arguments would otherwise be made to close the call and leave the rest out.
                breaks = syntax.closing.startswith("\n") and not self.pairs.item_key
                pairs = PairGrammar(
                    rules, literals, self.pairs, strict=shapes.strict, may_break_lines=breaks
                )
                arguments = pairs.members(self.members[name])
            else:
                whole = shapes.of(shapes.schema) if any_order else Shape(schemas=[shapes.schema])
                arguments = literals.value(whole)
            repeated = name.replace(".", r"\.")  # no other character of a name needs an escape
            after = pattern(syntax.before_arguments.replace("{name}", repeated))
            calls.append(f"{rules.terminal(f'{literal(name)} {after}')} {arguments}")
        lead = '" "? ' if may_lead_with_space else ""
        more, closing = "", syntax.closing
        if self._separator is not None:
            more = f"({pattern(self._separator)} call){{0,{MAX_CALLS - 1}}} "
            # A model that ends its last call with a line break must not be made to call again.
            closing = rf"(?:{closing})\n{{0,2}}"
        lines = [
            f"start: {_optional('OPENING', syntax.opening)} call {more}"
            + _optional(pattern(closing), closing),
            f"OPENING: {lead}{pattern(syntax.opening)}",
            f"call: {' | '.join(calls)}",
        ]
        return "\n".join([*lines, *rules.lines()])


def _optional(terminal: str, regex: str) -> str:
    """llguidance never matches a terminal with no text, so one that may have none is optional."""
    if not regex:
        return '""'
    return f"{terminal}?" if re.fullmatch(regex, "") else terminal


def _object_schema(tool: Tool) -> Schema:
    schema = tool.parameters
    if "$ref" in schema:
        definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        schema = resolved(schema, schema) | definitions
    if schema.get("type", "object") not in ("object", ["object"]):
        raise InvalidRequest('should have the type "object", as arguments have names')
    return (schema or {"properties": {}}) | {"type": "object"}


def _members(shapes: Shapes) -> ObjectShape:
    """The arguments, for a model that writes them one by one."""
    top = shapes.keywords(shapes.schema)
    if shapes.strict and (others := top.keys() - _OBJECT_KEYWORDS):
        raise InvalidRequest(
            f"the keyword {min(others)} cannot be enforced at the top of this model's "
            "arguments; move it into a property"
        )
    objects = shapes.of({key: top[key] for key in _OBJECT_KEYWORDS if key in top}).objects
    if not objects:
        raise InvalidRequest("properties should be an object, and required a list of names")
    return objects[0]


class CallReader:
    """Turns the text of calls into events, however that text is split."""

    def __init__(self, toolbox: Toolbox, choice: int) -> None:
        self._toolbox = toolbox
        self._choice = choice
        self._source = Source()
        self._reading = self._read()
        self._parts: list[ToolCallPart] = []
        self._arguments: list[str] = []
        self._id = self._name = ""
        self.count = 0

    def feed(self, text: str, *, last: bool = False) -> list[ToolCallPart]:
        """`last` says that the calls are whole with this text."""
        self._source.extend(text)
        self._source.has_ended = last
        next(self._reading, None)
        self._flush()
        parts, self._parts = self._parts, []
        return parts

    def _read(self) -> Reading[None]:
        toolbox, source, write = self._toolbox, self._source, self._arguments.append
        head = toolbox.first_head
        while found := (yield from source.first_of(head)):
            source.skip(len(found[0]))
            self._begin(name := found[1])
            head = toolbox.next_head
            if toolbox.pairs:
                reader = PairReader(
                    source, toolbox.pairs, write, strict=toolbox.shapes[name].strict
                )
                yield from reader.members(toolbox.members[name], head)
            else:
                yield from self._read_object()

    def _read_object(self) -> Reading[None]:
        """Pass a JSON object on as it is."""
        source, depth, in_string, is_escaped = self._source, 0, False, False
        while True:
            yield from source.peek()
            text = source.unread
            start, is_escaped = int(is_escaped), False
            for mark in _JSON_MARK.finditer(text, start):
                if mark[0] == '"':
                    in_string = not in_string
                elif in_string:
                    is_escaped = mark[0] == "\\"
                else:
                    depth += 1 if mark[0] == "{" else -1
                    if not depth:
                        text = text[: mark.end()]
                        break
            self._arguments.append(text)
            source.skip(len(text))
            if not depth:
                return

    def _begin(self, name: str) -> None:
        self._flush()
        letters = string.ascii_letters + string.digits
        self._id = "call_" + "".join(secrets.choice(letters) for _ in range(24))
        self._name, self.count = name, self.count + 1
        self._add_part("")

    def _flush(self) -> None:
        if arguments := "".join(self._arguments):
            self._add_part(arguments)
        self._arguments.clear()

    def _add_part(self, arguments: str) -> None:
        index = self.count - 1
        self._parts.append(
            ToolCallPart(
                choice=self._choice, index=index, id=self._id, name=self._name, arguments=arguments
            )
        )
