"""Writes the grammar of tool calls in a model's own syntax, in llguidance's dialect of Lark.

An object's members may come in any order, each at most once. Rules have a 64-bit parameter for
that, in which a bit is set for each member that has been written.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial

from booster_core import ArgumentSyntax, CallSyntax
from booster_core._text.output_format import argument_syntax

from .bare_values import SPELLINGS, BareValue, bare_limits, bare_string_terminal, bare_value
from .json_schema import (
    DEFINITIONS,
    GrammarError,
    Schema,
    SchemaError,
    definition,
    json_rule,
    member_schema,
)
from .lark import literal, pattern
from .shapes import ListShape, ObjectShape, Shape, ShapeFinder

PYTHON_QUOTES = ("'", '"')
BEFORE_INNER_QUOTE = " \t\n([{=,:"
"""In a Python string, a quote after one of these opens a quotation within the string."""
AFTER_LAST_QUOTE = ",)"

_MAX_CALLS = 32  # a small model may never stop calling
_BITS = 64
_MAX_CHARACTERS = 4 << 20
_ANY_TEXT = "/(?s:.*)/"
_JSON_KEY = r'"(?:[^"\\\x00-\x1f\x7f]|\\["\\nrt])*"'
# Some models write other scripts as escapes. Half a character would make the JSON unreadable.
_JSON_STRING = (
    r'"(?:[^"\\\x00-\x1f\x7f]|\\["\\/bfnrt]|\\u(?:[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}'
    r'|[dD][0-7][0-9a-fA-F]{2}|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}))*"'
)
_SPACE = r"[ \n]{0,32}"
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated"}
_ANNOTATIONS |= {"$comment", "$schema", "$id"}

# Writes the rule for one member, from its key (None if not listed) and its value's shape.
_Member = Callable[[str | None, Shape], str]


class ToolSchemas:
    """The arguments that each tool takes, from which the grammar and the parser both work."""

    def __init__(self, syntax: CallSyntax, parameters: Mapping[str, Schema]) -> None:
        """`parameters` has the schema of each tool, by its name."""
        self.syntax = syntax
        self.pairs = argument_syntax(syntax)
        self.checks: list[str] = []
        self.shapes = {
            name: ShapeFinder(_object_schema(schema), self.checks)
            for name, schema in parameters.items()
        }
        self.members = {name: one.arguments() for name, one in self.shapes.items() if self.pairs}
        self.first_head = self._head(syntax.opening)
        self.next_head = self._head("(?!)" if syntax.separator is None else syntax.separator)

    def _head(self, lead: str) -> re.Pattern[str]:
        """Matches from `lead` up to a call's arguments. The one group is the tool's name."""
        names = "|".join(map(re.escape, self.shapes))
        after = self.syntax.before_arguments.replace("{name}", r"(?:\1)")
        if not self.pairs:  # a name may have a space in it, and so may what follows it
            after = rf"(?:{after})(?=\{{)"
        # With nothing after it, a name is known to be whole only when another character follows.
        return re.compile(f" ?(?:{lead})({names})(?:{after or '(?=[^-_.:/ a-zA-Z0-9])'})")


def call_grammar(
    tools: ToolSchemas, *, parallel: bool, leading_space: bool, any_order: bool
) -> str:
    """Without `any_order`, llguidance gets JSON arguments whole, and keeps the schema's order."""
    syntax, rules = tools.syntax, _Rules()
    calls = []
    for name, shapes in tools.shapes.items():
        if tools.pairs:
            pairs = _PairGrammar(rules, shapes, syntax, tools.pairs)
            arguments = pairs.members(tools.members[name])
        else:
            whole = shapes.of(shapes.schema) if any_order else Shape(schemas=[shapes.schema])
            arguments = _LiteralGrammar(rules, shapes, syntax).value(whole)
        repeated = name.replace(".", r"\.")  # no other character of a name needs an escape
        after = pattern(syntax.before_arguments.replace("{name}", repeated))
        calls.append(f"{rules.terminal(f'{literal(name)} {after}')} {arguments}")
    lead = '" "? ' if leading_space else ""
    more, closing = "", syntax.closing
    if parallel and syntax.separator is not None:
        more = f"({pattern(syntax.separator)} call){{0,{_MAX_CALLS - 1}}} "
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


def _object_schema(schema: Schema) -> Schema:
    if "$ref" in schema:
        definitions = {key: schema[key] for key in DEFINITIONS if key in schema}
        if _without_annotations(schema).keys() - definitions.keys() == {"$ref"}:
            schema = definition(schema, schema)
        schema = _without_annotations(schema) | definitions
    if schema.get("type", "object") not in ("object", ["object"]):
        raise SchemaError('should have the type "object", as arguments have names')
    return (schema or {"properties": {}}) | {"type": "object"}


def _without_annotations(node: Schema) -> Schema:
    return {k: v for k, v in node.items() if k not in _ANNOTATIONS and not k.startswith("x-")}


def unlisted_key(syntax: ArgumentSyntax) -> str:
    """A regular expression for a key without quotes that the schema does not list."""
    never = r"""\n<>{}\[\]()"'=:,\\"""
    first = syntax.before_value[:1]
    if first and first not in "\n<>{}[]()\"'=:,\\":
        never += f"\\x{ord(first):02x}" if first.isascii() else first
    return f"[^{never} /][^{never}]{{0,127}}"


class _Rules:
    """A grammar that is being written. Asking for the same rule twice gives the same name."""

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._unwritten: list[tuple[str, Callable[[], str]]] = []
        self._lines: list[str] = []
        self._characters = 0

    def terminal(self, body: str) -> str:
        return self._named(("terminal", body), "T{}", "", lambda: body)

    def rule(self, body: str) -> str:
        return self._named(("rule", body), "r{}", "", lambda: body)

    def lazy(self, body: str) -> str:
        """A terminal that ends at its first chance."""
        return self._named(("lazy", body), "r{}", "[lazy]", lambda: body)

    def deferred(self, key: Hashable, write: Callable[[], str], *, parametric: bool = False) -> str:
        """A rule that is written afterwards, so that it can refer to itself."""
        return self._named(key, "r{}", "::_" if parametric else "", write)

    def lines(self) -> list[str]:
        while self._unwritten:
            head, write = self._unwritten.pop()
            self._lines.append(f"{head}: {write()}")
            self.count(self._lines[-1])
        return self._lines

    def count(self, text: str) -> None:
        """Raises GrammarError once too much has been written, whether or not all is kept."""
        self._characters += len(text)
        if self._characters > _MAX_CHARACTERS:
            raise GrammarError("it makes too large a grammar; simplify it")

    def _named(self, key: Hashable, name_format: str, suffix: str, write: Callable[[], str]) -> str:
        if key not in self._names:
            self._names[key] = name_format.format(len(self._names))
            self._unwritten.append((self._names[key] + suffix, write))
        return self._names[key]

    def members(self, shape: ObjectShape, member: _Member, separator: str) -> str:
        """An object's members, without what encloses them."""
        usable = {key: value for key, value in shape.members.items() if not value.is_empty}
        if missing := shape.required - usable.keys():
            raise SchemaError(f"no value fits the required property {min(missing)[:40]!r}")
        required = [member(key, usable[key]) for key in usable if key in shape.required]
        optional = [member(key, usable[key]) for key in usable if key not in shape.required]
        if not optional and len(required) < 2 and not shape.extra:
            return "".join(required) or '""'
        # Where the bits run out, required members keep their order and optional ones may repeat.
        in_order, required = required[:-_BITS], required[-_BITS:]
        counted = (required + optional)[:_BITS]
        uncounted = (required + optional)[_BITS:]
        if shape.extra and not shape.extra.is_empty:
            uncounted.append(member(None, shape.extra))
        if not counted:
            one = self.rule(" | ".join(uncounted) or '""')
            return f"({one} ({separator} {one})*)?" if uncounted else '""'

        def next_member() -> str:
            once = [
                f"{text} {rest}::set_bit({bit}) %if bit_clear({bit})"
                for bit, text in enumerate(counted)
            ]
            return " | ".join(once + [f"{text} {rest}::_" for text in uncounted])

        def end_or_more() -> str:
            may_end = f" %if is_ones([0:{len(required)}])" if required else ""
            may_go_on = "" if uncounted else f" %if not(is_ones([0:{len(counted)}]))"
            return f'""{may_end} | {separator} {first}::_{may_go_on}'

        key = (tuple(counted), tuple(uncounted), len(required), separator)
        first = self.deferred(("member", key), next_member, parametric=True)
        rest = self.deferred(("rest", key), end_or_more, parametric=True)
        lead = "".join(f"{text} {separator} " for text in in_order)
        return self.rule(f"{lead}{first}::0x0" + ("" if required else ' | ""'))

    def items(self, shape: ListShape, item: Callable[[], str], separator: str) -> str:
        """A list's items, without what encloses them."""
        if shape.item.is_empty and shape.min_items:
            raise SchemaError("no value fits the items of a list that must have some")
        if shape.item.is_empty or shape.max_items == 0:
            return '""'
        one = self.rule(item())
        most = "" if shape.max_items is None else shape.max_items - 1
        more = "" if most == 0 else f" ({separator} {one}){{{max(shape.min_items - 1, 0)},{most}}}"
        return f"({one}{more})" + ("" if shape.min_items else "?")


class _LiteralGrammar:
    """Writes rules for values whose strings have quotes: JSON, Python, or a model's own variant."""

    def __init__(self, rules: _Rules, shapes: ShapeFinder, calls: CallSyntax) -> None:
        self._rules, self._shapes = rules, shapes
        self._syntax = syntax = argument_syntax(calls)
        quote = syntax.quote if syntax else ""
        self._is_python = quote in PYTHON_QUOTES or bool(syntax and syntax.python_literals)
        self._own_quote = "" if quote in PYTHON_QUOTES else quote
        self._is_json = not (self._is_python or self._own_quote)
        self._space = _SPACE if calls.free_spacing or not self._is_json else ""
        self._comma = pattern(f",{self._space or ' '}")
        self._colon = pattern(": ?" if self._space else ": ")

    def value(self, shape: Shape, *, is_argument: bool = False) -> str:
        """`is_argument` says that the value is not inside an object or a list."""
        is_argument = is_argument and self._syntax is not None
        write = partial(self._alternatives, shape, is_argument)
        return self._rules.deferred(("literal", shape, is_argument), write)

    def _alternatives(self, shape: Shape, is_argument: bool) -> str:
        alternatives = [self._text(limits, is_argument) for limits in shape.strings]
        if shape.constants:
            spellings = (s for one in shape.constants for s in self._spellings(one, is_argument))
            alternatives.append(self._rules.terminal(_any_of(spellings)))
        for members in shape.objects:
            inside = self._rules.members(members, partial(self._member, members), self._comma)
            alternatives.append(self._enclosed("{", inside, "}"))
        for items in shape.lists:
            inside = self._rules.items(items, partial(self.value, items.item), self._comma)
            alternatives.append(self._enclosed("[", inside, "]"))
        return " | ".join([*alternatives, *map(self._json, shape.schemas)])

    def _enclosed(self, start: str, inside: str, end: str) -> str:
        before, after = pattern(f"\\{start}{self._space}"), pattern(f"{self._space}\\{end}")
        return f"{before} {inside} {after}"

    def _member(self, shape: ObjectShape, key: str | None, value: Shape) -> str:
        if key is not None:
            keys = _any_of(self._key_spellings(key))
        elif self._own_quote and self._syntax:
            keys = pattern(unlisted_key(self._syntax))
        else:
            keys = pattern(_JSON_KEY + (r"|'[^'\\\n]*'" if self._is_python else ""))
        if key is None and shape.members:
            keys += f" & ~({_any_of(s for one in shape.members for s in self._key_spellings(one))})"
        return f"{self._rules.terminal(f'({keys}) {self._colon}')} {self.value(value)}"

    def _key_spellings(self, key: str) -> list[str]:
        if self._own_quote and self._syntax and re.fullmatch(unlisted_key(self._syntax), key):
            return [key]
        return self._spellings(key, is_argument=False)

    def _spellings(self, value: object, is_argument: bool) -> list[str]:
        as_json = json.dumps(value, ensure_ascii=False)
        if isinstance(value, str):
            if self._own_quote and self._own_quote not in value:
                return [f"{self._own_quote}{value}{self._own_quote}"]
            return [as_json, repr(value)] if self._is_python else [as_json]
        if (value is None or isinstance(value, bool)) and (is_argument or not self._is_json):
            return list(SPELLINGS[value])
        return [as_json]

    def _text(self, limits: dict[str, object], is_argument: bool) -> str:
        quote = self._own_quote
        enforced = bare_limits(limits) if quote else None
        if enforced is not None:
            text = bare_string_terminal(enforced, quote) if enforced else _ANY_TEXT
            return self._rules.lazy(f"{literal(quote)} {text} {literal(quote)}")
        if self._is_python and not limits:
            is_lenient = is_argument and bool(self._syntax and self._syntax.unescaped_quotes)
            string = _lenient_python_string if is_lenient else _python_string
            return self._rules.terminal(pattern("|".join(map(string, PYTHON_QUOTES))))
        if not limits:
            return self._rules.terminal(pattern(_JSON_STRING))
        return self._json({"type": "string", **limits})

    def _json(self, schema: object) -> str:
        part = member_schema(schema, self._shapes.schema)
        written = json_rule(part, self._shapes.checks)
        if "$ref" in written:  # each such part has a copy of all the definitions
            self._rules.count(written)
        return self._rules.rule(written)


def _python_string(quote: str) -> str:
    return rf"{quote}(?:[^{quote}\\]|\\(?s:.))*{quote}"


def _lenient_python_string(quote: str) -> str:
    """A string that may hold its own quote without an escape, as in `'print('it's')'`.

    Templates write strings so, and models copy them. The string ends at a quote that stands before
    a comma or a bracket, unless that quote closes a quotation within the string.
    """
    escape = r"\\(?s:.)"
    leads = "".join(f"\\x{ord(one):02x}" for one in BEFORE_INNER_QUOTE)
    lead, other = f"[{leads}]", rf"(?:[^{quote}\\{leads}]|{escape})"
    start = rf"(?:[^{quote}\\{AFTER_LAST_QUOTE}]|{escape})"
    quotation = rf"{quote}(?:{start}(?:[^{quote}\\]|{escape})*)?{quote}"
    # What may follow an apostrophe is the same, less the characters that would end the string.
    next_lead = lead.replace(r"\x2c", "")
    next_other = rf"(?:[^{quote}\\{leads})]|{escape})"
    apostrophes = f"(?:{quote}+(?:{next_other}|{next_lead}{quotation}))*(?:{quote}+{next_lead})?"
    piece = f"(?:{lead}|(?:{other}|{lead}{quotation}){apostrophes})"
    return f"{quote}(?:{quotation}{apostrophes})?{piece}*{quote}+"


class _PairGrammar:
    """Writes rules for arguments that are keys and values, and not a JSON object."""

    def __init__(
        self, rules: _Rules, shapes: ShapeFinder, calls: CallSyntax, syntax: ArgumentSyntax
    ) -> None:
        self._rules, self._syntax = rules, syntax
        self._literal = partial(_LiteralGrammar(rules, shapes, calls).value, is_argument=True)
        self._end = ValueEnd(syntax)
        self._before_key = literal(syntax.before_key)
        # If the closing begins with a line break, a model that writes one between two arguments
        # would otherwise be made to close the call and leave the rest out.
        if calls.closing.startswith("\n") and not syntax.item_key:
            self._before_key = f'"\\n"? {self._before_key}'

    def members(self, shape: ObjectShape) -> str:
        separator = literal(self._syntax.separator)
        return self._rules.members(shape, partial(self._member, shape), separator)

    def _member(self, shape: ObjectShape, key: str | None, value: Shape) -> str:
        if key is not None:
            return self._pair(literal(key), value)
        listed = f" & ~({_any_of(shape.members)})" if shape.members else ""
        return self._pair(f"({pattern(unlisted_key(self._syntax))}{listed})", value)

    def _pair(self, key: str, value: Shape) -> str:
        write = partial(self._alternatives, key, value)
        return self._rules.deferred(("pair", key, value), write)

    def _alternatives(self, key: str, shape: Shape) -> str:
        syntax, rules, end = self._syntax, self._rules, self._end
        head = rules.terminal(f"{self._before_key} {key} {literal(syntax.before_value)}")
        closed = literal(end.spaced_tag)
        rest = literal(end.rest)
        if end.repeats_key:
            rest = rules.terminal(f"{key} {rest}")
        if syntax.quote:
            return f"{head} {self._literal(shape)} {closed} {rest}"

        value = bare_value(shape, syntax)
        alternatives = []
        if value.has_bare_form:
            alternatives.append(f"{head} {self._bare(value)}")
        if value.literal and syntax.before_other_value:
            others = _any_of(syntax.before_other_value)
            other_head = rules.terminal(f"{self._before_key} {key} ({others})")
            alternatives.append(f"{other_head} {self._literal(value.literal)} {closed}")
        elif value.literal and value.text is None:  # else the bare strings cover the literals
            alternatives.append(f"{head} {self._literal(value.literal)} {closed}")
        if value.members:
            alternatives.append(f"{head} {self.members(value.members)} {closed}")
        if value.items:
            item = partial(self._pair, literal(syntax.item_key or ""), value.items.item)
            items = rules.items(value.items, item, literal(syntax.separator))
            alternatives.append(f"{head} {items} {closed}")
        return f"({' | '.join(alternatives)}) {rest}"

    def _bare(self, value: BareValue) -> str:
        """A word or a bare string, with the tag that ends it."""
        closed = self._end.spaced_tag
        choices = [literal(word) for word in value.words]
        if value.text:
            choices.append(bare_string_terminal(value.text, closed))
        elif value.text is not None:
            choices = [_ANY_TEXT]
            closed = self._end.tag  # models sometimes leave the line break out
            if wrapper := self._syntax.wrapper:  # within the wrapper, the end tag is text
                start, stop = map(literal, wrapper)
                choices = [f"({_ANY_TEXT} & ~({start} {_ANY_TEXT}))", f"{start} {_ANY_TEXT} {stop}"]
        text = f"({' | '.join(choices)})"
        if value.members or value.items:  # a string must not look like the first nested key
            key = f"{literal(self._syntax.before_key)} {pattern(unlisted_key(self._syntax))}"
            text = f"({text} & ~({key} {_ANY_TEXT}))"
        return self._rules.lazy(f"{text} {literal(closed)}")


class ValueEnd:
    """`after_value`, split into the tag that ends a bare string and the `rest` after that tag."""

    def __init__(self, syntax: ArgumentSyntax) -> None:
        before, key, after = syntax.after_value.partition("{key}")
        self.repeats_key = bool(key)
        self.tag = (before.lstrip() if key else before.strip()) or before
        space, _, trailing = before.partition(self.tag) if self.tag else ("", "", "")
        self.spaced_tag = space + self.tag
        self.rest = trailing + after


def _any_of(texts: Iterable[str]) -> str:
    return " | ".join(map(literal, dict.fromkeys(texts)))
