"""Writes the grammar of a call's arguments, in llguidance's dialect of Lark.

An object's members may come in any order, each at most once. Rules have a 64-bit parameter for
that, in which a bit is set for each member that has been written.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial

from booster_core._contracts.errors import InvalidRequest
from booster_core._contracts.prompt_format import ArgumentSyntax

from .bare_values import SPELLINGS, BareValue, bare_value, text_terminal, watchable
from .grammars import GrammarError
from .lark import literal, pattern
from .schemas import directive, member_schema
from .shapes import ListShape, ObjectShape, Shape, Shapes

PYTHON_QUOTES = ("'", '"')
BEFORE_INNER_QUOTE = " \t\n([{=,:"
"""In a Python string, a quote after one of these opens a quotation within the string."""
AFTER_LAST_QUOTE = ",)"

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

# It writes one member: given its key, or None for one that is not listed, and its value's shape.
_Member = Callable[[str | None, Shape], str]


def unlisted_key(syntax: ArgumentSyntax) -> str:
    """A regular expression for a key without quotes that the schema does not list."""
    never = r"""\n<>{}\[\]()"'=:,\\"""
    first = syntax.before_value[:1]
    if first and first not in "\n<>{}[]()\"'=:,\\":
        never += f"\\x{ord(first):02x}" if first.isascii() else first
    return f"[^{never} /][^{never}]{{0,127}}"


class Rules:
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

    def later(self, key: Hashable, write: Callable[[], str], *, parametric: bool = False) -> str:
        """A rule that is written afterwards, so that it can refer to itself."""
        return self._named(key, "r{}", "::_" if parametric else "", write)

    def lines(self) -> list[str]:
        while self._unwritten:
            head, write = self._unwritten.pop()
            self._lines.append(line := f"{head}: {write()}")
            self.count(line)
        return self._lines

    def count(self, text: str) -> None:
        """Raises GrammarError once too much has been written, whether or not all is kept."""
        self._characters += len(text)
        if self._characters > _MAX_CHARACTERS:
            raise GrammarError("it makes too large a grammar; simplify it")

    def _named(self, key: Hashable, form: str, suffix: str, write: Callable[[], str]) -> str:
        if key not in self._names:
            self._names[key] = form.format(len(self._names))
            self._unwritten.append((self._names[key] + suffix, write))
        return self._names[key]

    def members(self, shape: ObjectShape, member: _Member, separator: str) -> str:
        """An object's members, without what encloses them."""
        usable = {key: value for key, value in shape.members.items() if not value.is_empty}
        if missing := shape.required - usable.keys():
            raise InvalidRequest(f"no value fits the required property {min(missing)[:40]!r}")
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
        first = self.later(("member", key), next_member, parametric=True)
        rest = self.later(("rest", key), end_or_more, parametric=True)
        lead = "".join(f"{text} {separator} " for text in in_order)
        return self.rule(f"{lead}{first}::0x0" + ("" if required else ' | ""'))

    def items(self, shape: ListShape, item: Callable[[], str], separator: str) -> str:
        """A list's items, without what encloses them."""
        if shape.item.is_empty and shape.least:
            raise InvalidRequest("no value fits the items of a list that must have some")
        if shape.item.is_empty or shape.most == 0:
            return '""'
        one, most = self.rule(item()), "" if shape.most is None else shape.most - 1
        more = "" if most == 0 else f" ({separator} {one}){{{max(shape.least - 1, 0)},{most}}}"
        return f"({one}{more})" + ("" if shape.least else "?")


class LiteralGrammar:
    """Values in which strings have quotes: JSON, Python's literals, or a model's own variant."""

    def __init__(
        self,
        rules: Rules,
        shapes: Shapes,
        checks: list[str],
        syntax: ArgumentSyntax | None,
        *,
        free_spacing: bool,
    ) -> None:
        self._rules, self._shapes, self._checks, self._syntax = rules, shapes, checks, syntax
        quote = syntax.quote if syntax else ""
        self._is_python = quote in PYTHON_QUOTES or bool(syntax and syntax.python_literals)
        self._own_quote = "" if quote in PYTHON_QUOTES else quote
        self._is_json = not (self._is_python or self._own_quote)
        self._space = _SPACE if free_spacing or not self._is_json else ""
        self._comma = pattern(f",{self._space or ' '}")
        self._colon = pattern(": ?" if self._space else ": ")

    def value(self, shape: Shape, *, is_argument: bool = False) -> str:
        """`is_argument` says that the value is not inside an object or a list."""
        is_argument = is_argument and self._syntax is not None
        write = partial(self._alternatives, shape, is_argument)
        return self._rules.later(("literal", shape, is_argument), write)

    def _alternatives(self, shape: Shape, is_argument: bool) -> str:
        alternatives = [self._text(limits, is_argument) for limits in shape.texts]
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
        if quote and (watched := watchable(limits, strict=self._shapes.strict)) is not None:
            text = text_terminal(watched, quote) if watched else _ANY_TEXT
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
        written = directive(part, self._checks, strict=self._shapes.strict)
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
    next_lead = f"[{leads.replace(f'{chr(92)}x2c', '')}]"
    next_other = rf"(?:[^{quote}\\{leads})]|{escape})"
    apostrophes = f"(?:{quote}+(?:{next_other}|{next_lead}{quotation}))*(?:{quote}+{next_lead})?"
    piece = f"(?:{lead}|(?:{other}|{lead}{quotation}){apostrophes})"
    return f"{quote}(?:{quotation}{apostrophes})?{piece}*{quote}+"


class PairGrammar:
    """Arguments that are written as keys and values."""

    def __init__(
        self,
        rules: Rules,
        literals: LiteralGrammar,
        syntax: ArgumentSyntax,
        *,
        strict: bool,
        may_break_lines: bool,
    ) -> None:
        """`may_break_lines` allows a line break before each key."""
        self._rules, self._literals, self._syntax, self._strict = rules, literals, syntax, strict
        self._end = ValueEnd(syntax)
        self._before_key = '"\\n"? ' * may_break_lines + literal(syntax.before_key)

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
        return self._rules.later(("pair", key, value), write)

    def _alternatives(self, key: str, shape: Shape) -> str:
        syntax, rules, end = self._syntax, self._rules, self._end
        head = rules.terminal(f"{self._before_key} {key} {literal(syntax.before_value)}")
        closed = literal(end.space + end.tag)
        rest = literal(end.rest)
        if end.repeats_key:
            rest = rules.terminal(f"{key} {rest}")
        if syntax.quote:
            return f"{head} {self._literals.value(shape, is_argument=True)} {closed} {rest}"

        value = bare_value(shape, syntax, strict=self._strict)
        alternatives = []
        if value.has_bare_form:
            alternatives.append(f"{head} {self._bare(value)}")
        if value.literal and syntax.before_other_value:
            others = _any_of(syntax.before_other_value)
            other_head = rules.terminal(f"{self._before_key} {key} ({others})")
            alternatives.append(
                f"{other_head} {self._literals.value(value.literal, is_argument=True)} {closed}"
            )
        elif value.literal and value.text is None:  # otherwise it is among the bare texts
            alternatives.append(
                f"{head} {self._literals.value(value.literal, is_argument=True)} {closed}"
            )
        if value.members:
            alternatives.append(f"{head} {self.members(value.members)} {closed}")
        if value.items:
            item = partial(self._pair, literal(syntax.item_key or ""), value.items.item)
            items = rules.items(value.items, item, literal(syntax.separator))
            alternatives.append(f"{head} {items} {closed}")
        return f"({' | '.join(alternatives)}) {rest}"

    def _bare(self, value: BareValue) -> str:
        """A word or a bare string, with the tag that ends it."""
        end = self._end
        closed = end.space + end.tag
        choices = [literal(word) for word in value.words]
        if value.text:
            choices.append(text_terminal(value.text, closed))
        elif value.text is not None:
            choices, closed = [_ANY_TEXT], end.tag  # models sometimes leave the line break out
            if wrapper := self._syntax.wrapper:  # within it, the end tag is text
                start, stop = map(literal, wrapper)
                choices = [f"({_ANY_TEXT} & ~({start} {_ANY_TEXT}))", f"{start} {_ANY_TEXT} {stop}"]
        text = f"({' | '.join(choices)})"
        if value.members or value.items:  # it must not be mistaken for their first key
            key = f"{literal(self._syntax.before_key)} {pattern(unlisted_key(self._syntax))}"
            text = f"({text} & ~({key} {_ANY_TEXT}))"
        return self._rules.lazy(f"{text} {literal(closed)}")


class ValueEnd:
    """`after_value` in parts: white space, the tag that ends a bare string, and what follows."""

    def __init__(self, syntax: ArgumentSyntax) -> None:
        before, key, after = syntax.after_value.partition("{key}")
        self.repeats_key = bool(key)
        self.tag = (before.lstrip() if key else before.strip()) or before
        self.space, _, trailing = before.partition(self.tag) if self.tag else ("", "", "")
        self.rest = trailing + after


def _any_of(texts: Iterable[str]) -> str:
    return " | ".join(map(literal, dict.fromkeys(texts)))
