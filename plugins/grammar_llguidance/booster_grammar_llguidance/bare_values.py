"""Decides how a value is written where strings have no quotes, as between tags.

In such a format `5` could be a number or a string, and only the schema can tell. The grammar and
the parser both follow the decision that is made here, so they always agree.
"""

import re
from dataclasses import dataclass, field, replace

from booster_core import ArgumentSyntax

from .json_schema import DATE_FORMATS, Schema
from .lark import literal, pattern
from .shapes import ListShape, ObjectShape, Shape

# Templates print these as Python does, and models have learnt both spellings.
SPELLINGS = {True: ("true", "True"), False: ("false", "False"), None: ("null", "None")}

_MAX_COUNTED_LENGTH = 100  # watching for the end tag over a longer count overwhelms the lexer
_SIMPLE_PATTERN = re.compile(r"(\^?)((?:(?!\(\?[^:]|\\[1-9bBk])(?:\[\^|\\.|[^^$\\]))*)(\$?)")
_URI_TEXT = r"(?:[\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*"
_FORMATS = DATE_FORMATS | {
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "email": r"[\w+%-]+(?:\.[\w+%-]+)*@[A-Za-z0-9]+(?:[.-][A-Za-z0-9]+)*",
    "uri": f"[A-Za-z][A-Za-z0-9+.-]*:{_URI_TEXT}(?:#{_URI_TEXT})?",
}


@dataclass(frozen=True)
class BareValue:
    """The ways in which one value may be written."""

    words: dict[str, object] = field(default_factory=dict)
    """Fixed texts, and the value that each stands for."""
    text: Schema | None = None
    """The limits of a bare string, if it may be one."""
    literal: Shape | None = None
    """What may be written as JSON or as a Python literal."""
    members: ObjectShape | None = None
    items: ListShape | None = None
    """An object and a list that are written as nested keys and values."""

    @property
    def has_bare_form(self) -> bool:
        return bool(self.words) or self.text is not None


def bare_value(shape: Shape, syntax: ArgumentSyntax) -> BareValue:
    """Decide for one shape. If a bare string could be mistaken for another value, it is quoted."""
    nested = BareValue()
    if syntax.item_key and len(shape.objects) <= 1 and len(shape.lists) <= 1:
        members, items = next(iter(shape.objects), None), next(iter(shape.lists), None)
        nested = BareValue(members=members, items=items)
        shape = replace(shape, objects=[], lists=[])
    quoted = replace(nested, literal=None if shape.is_empty else shape)

    limits = [bare_limits(one) for one in shape.strings]
    strings = [one for one in shape.constants if isinstance(one, str)]
    end_tag = syntax.after_value.partition("{key}")[0].strip()
    if not (limits or strings) or any(end_tag in one for one in strings):
        return quoted
    allows_any_string = {} in limits
    if not allows_any_string and (None in limits or len(limits) > 1):
        return quoted
    text = {} if allows_any_string else next(iter(limits), None)
    words: dict[str, object] = {one: one for one in strings}
    others = [one for one in shape.constants if not isinstance(one, str)]
    rest = replace(shape, strings=[], constants=others)

    if not syntax.before_other_value:  # nothing but the value's own text tells its type
        numbers = [one for one in rest.constants if type(one) in (int, float)]
        for value, spellings in SPELLINGS.items():
            if any(one is value for one in rest.constants):
                words = dict.fromkeys(spellings, value) | words
        rest = replace(rest, constants=numbers)
        if not rest.is_empty and not _can_tell_apart(text, rest):
            return quoted
    return replace(nested, words=words, text=text, literal=None if rest.is_empty else rest)


def _can_tell_apart(text: Schema | None, rest: Shape) -> bool:
    """Whether a bare string with the limits `text` can be told from the values in `rest`."""
    if text is None:
        kinds = [one.get("type") if isinstance(one, dict) else None for one in rest.schemas]
        return not (rest.objects or rest.lists) and all(k in ("integer", "number") for k in kinds)
    # Any text is then allowed, and it is a string unless it reads as one of the other values.
    return not text and not rest.has_limits()


def bare_limits(limits: Schema) -> Schema | None:
    """The limits to enforce on a string without escapes, or None if only JSON's grammar can."""
    least, most = limits.get("minLength", 0), limits.get("maxLength", 0)
    has_pattern = "pattern" in limits or "format" in limits
    is_simple = (
        type(least) is int
        and type(most) is int
        and min(least, most) >= 0
        and max(least, most if has_pattern else 0) <= _MAX_COUNTED_LENGTH
        and str(limits.get("format", "date")) in _FORMATS
        and _whole_match(limits.get("pattern", "")) is not None
    )
    return limits if is_simple else None


def bare_string_terminal(limits: Schema, end: str) -> str:
    """Lark for a string with `bare_limits` limits, which stops at the first `end`.

    So `end` may not stand anywhere that the string could not stop.
    """
    least = limits.get("minLength", 0)
    parts = [f"/(?s:.{{{least},{limits.get('maxLength', '')}}})/"]
    if "format" in limits:
        parts.append(pattern(_FORMATS[limits["format"]]))
    if "pattern" in limits:
        parts.append(pattern(_whole_match(limits["pattern"]) or ""))
        parts.append(f"~(/(?s:.*)/ {literal(end)} /(?s:.*)/)")
    elif least:
        parts.append(f"~(/(?s:.{{0,{least - 1}}})/ {literal(end)} /(?s:.*)/)")
    return f"({' & '.join(parts)})"


def _whole_match(regex: object) -> str | None:
    """A schema's pattern as one that must match a whole string, if that is simple to write."""
    found = isinstance(regex, str) and len(regex) < 1000 and _SIMPLE_PATTERN.fullmatch(regex)
    if not found:
        return None
    start, body, end = found.groups()
    if (start or end) and _has_outer_choice(body):  # the anchors bind to one alternative each
        return None
    return f"{'' if start else '(?s:.*)'}(?:{body}){'' if end else '(?s:.*)'}"


def _has_outer_choice(regex: str) -> bool:
    depth = 0
    for mark in re.findall(r"\\.|\[(?:\\.|[^\]])*\]|[()|]", regex):
        depth += {"(": 1, ")": -1}.get(mark, 0)
        if mark == "|" and not depth:
            return True
    return False
