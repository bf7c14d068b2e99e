"""Arguments written as `<parameter=KEY>` blocks, in which strings stand bare."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from .._errors import InvalidRequest
from .lark import literal, pattern
from .rewrites import Schema
from .schemas import directive, member_schema, resolved
from .text_stream import TextStream

_END = "</parameter>"
_OBJECT_KEYS = {"type", "properties", "required", "additionalProperties", "$defs", "definitions"}
_KINDS = {"integer": int, "number": float, "boolean": bool, "object": dict, "array": list}
_LONGEST_WATCHED = 100  # looking out for the end tag over a longer count overwhelms the lexer
# Templates print these as Python does, and models have learnt both spellings.
_BOOLEANS = {"true": True, "false": False, "True": True, "False": False}
_NULLS = {"null": None, "None": None}
_HEAD = re.compile(r"\n?<parameter=(.*?)>\n|\n?(?=</function>)")


@dataclass(frozen=True)
class _Value:
    """How one argument is written: as one of `words`, else as bare `text`, else as JSON."""

    words: dict[str, object] = field(default_factory=dict)
    text: Schema | None = None
    """Its limits, if it has any."""
    kinds: tuple[type, ...] = ()
    """Bare text that reads as JSON of one of these types is that value."""


class TaggedArguments:
    def __init__(self, schema: Schema, *, strict: bool) -> None:
        self._schema, self._strict = schema, strict
        listed, required = schema.get("properties", {}), schema.get("required", [])
        if not (isinstance(listed, dict) and isinstance(required, list)):
            raise InvalidRequest("properties should be an object, and required a list")
        if strict and (others := resolved(schema, schema).keys() - _OBJECT_KEYS):
            raise InvalidRequest(
                f"the keyword {min(others)} cannot be enforced at the top of this model's "
                "arguments; move it into a property"
            )
        self._required = set(map(str, required))
        extra = schema.get(
            "additionalProperties",
            not listed.keys() >= self._required or "properties" not in schema,
        )
        members = listed | {name: extra for name in map(str, required) if name not in listed}
        if odd := [name for name in members if "\n" in name or ">" in name]:
            raise InvalidRequest(f"this model cannot write the property name {odd[0][:40]!r}")
        # None stands for any name, where none is listed.
        self._members: dict[str | None, object] = {
            name: member
            for name, member in (members or {None: extra}).items()
            if member is not False or name in self._required
        }
        self._values = {
            name: _value(member, schema, strict=strict) for name, member in self._members.items()
        }

    def value(self, name: str) -> _Value:
        return self._values.get(name) or self._values[None]

    def rules(self, rule: str, checks: list[str]) -> list[str]:
        """Required arguments come in the schema's order, and optional ones anywhere among them."""
        lines: list[str] = []
        required: list[str] = []
        optional: list[str] = []
        for at, name in enumerate(self._members):
            own = f"{rule}_{at}"
            key = r"/[^\n>]+/" if name is None else literal(name)
            lines.append(f'{own.upper()}_KEY: "<parameter=" {key} ">\\n"')
            lines += self._value_rules(own, name, checks)
            (required if name in self._required else optional).append(
                f'{own.upper()}_KEY {own} "\\n"'
            )
        between = '""'
        if optional:
            lines.append(f"{rule}_more: {' | '.join(optional)}")
            between = f"{rule}_more{{0,{64 if None in self._members else len(optional)}}}"
        return [
            f"{rule}: {between}" + "".join(f" {member} {between}" for member in required),
            *lines,
        ]

    def _value_rules(self, rule: str, name: str | None, checks: list[str]) -> list[str]:
        value, end = self._values[name], literal(f"\n{_END}")
        if value.text == {}:
            return [f"{rule}[lazy]: /(?s:.*)/ {literal(_END)}"]
        choices = [*map(literal, value.words), *([_bare_string(value.text)] if value.text else [])]
        if choices:
            return [f"{rule}[lazy]: ({' | '.join(choices)}) {end}"]
        schema = member_schema(self._members[name], self._schema)
        return [
            f"{rule}: {rule}_json {end}",
            f"{rule}_json: {directive(schema, checks, strict=self._strict)}",
        ]


def _value(node: object, schema: Schema, *, strict: bool) -> _Value:
    plain = resolved(node, schema)
    match plain:
        case {"anyOf": [*branches], **rest} if not rest:
            return _either([resolved(branch, schema) for branch in branches], strict=strict)
        case {"type": [*kinds], **rest} if not rest.keys() & {"enum", "const"}:
            branches = [{"type": kind, **({} if kind == "null" else rest)} for kind in kinds]
            return _either(branches, strict=strict)
    return _single(plain, strict=strict) if node is not False else _Value()


def _single(plain: Schema, *, strict: bool) -> _Value:
    match plain:
        case {"type": "boolean", **rest} if not rest:
            return _Value(dict(_BOOLEANS))
        case {"type": "null"}:
            return _Value(dict(_NULLS))
        case {"enum": [_, *_] as words, **rest} if rest in ({}, {"type": "string"}):
            if all(isinstance(word, str) and _END not in word for word in words):
                return _Value({word: word for word in words})
        case {"const": str(word), **rest} if rest in ({}, {"type": "string"}) and _END not in word:
            return _Value({word: word})
        case {"type": "string", **limits} if _are_plain(limits):
            return _Value(text=dict(limits))
        case {"type": "string", **rest} if not strict and not rest.keys() & {"enum", "const"}:
            return _Value(text={})
    return _Value() if plain else _Value(text={}, kinds=tuple(_KINDS.values()))


def _either(branches: list[Schema], *, strict: bool) -> _Value:
    values = [_single(branch, strict=strict) for branch in branches if branch]
    texts = [value.text for value in values if value.text is not None]
    words = {word: meaning for value in values for word, meaning in value.words.items()}
    others = [branch for branch, value in zip(branches, values, strict=False) if value == _Value()]
    kinds = [_KINDS.get(str(other.get("type"))) if len(other) == 1 else None for other in others]
    if len(values) < len(branches) or texts[1:] or (others and (texts != [{}] or None in kinds)):
        return _Value()
    return _Value(words, texts[0] if texts else None, tuple(filter(None, kinds)))


def _are_plain(limits: Mapping[str, Any]) -> bool:
    """Any other string is left to the JSON compiler, which enforces it or says why not."""
    least, most = limits.get("minLength", 0), limits.get("maxLength", 0)
    regex = limits.get("pattern", "^$")
    return (
        limits.keys() <= {"pattern", "minLength", "maxLength"}
        and type(least) is type(most) is int
        and min(least, most) >= 0
        and max(least, most * ("pattern" in limits)) <= _LONGEST_WATCHED
        and isinstance(regex, str)
        and len(regex) < 1000
        and bool(re.fullmatch(r"\^(?:(?!\(\?|\\[1-9bBk])[^|^$])*(?<!\\)\$", regex))
    )


def _bare_string(limits: Schema) -> str:
    """It ends at its first end tag, so none may stand where the string could not end."""
    least, end = limits.get("minLength", 0), rf"\n{_END}(?s:.*)"
    parts = [f"/(?s:.{{{least},{limits.get('maxLength', '')}}})/"]
    if "pattern" in limits:
        parts += [pattern(limits["pattern"][1:-1]), f"~{pattern(f'(?s:.*){end}')}"]
    elif least:
        parts.append(f"~{pattern(f'(?s:.{{0,{least - 1}}}){end}')}")
    return f"({' & '.join(parts)})"


class TaggedReader:
    """Rewrites the blocks as a JSON object, as they come."""

    def __init__(self, arguments: TaggedArguments) -> None:
        self._arguments = arguments
        self._unread = ""
        self._lead = "{"
        self._value: _Value | None = None
        self._stream = TextStream(())
        self._held: list[str] | None = None

    def feed(self, text: str) -> tuple[str, str | None]:
        """The object's next piece, and once it has ended the text after it."""
        written: list[str] = []
        self._unread += text
        while self._unread:
            if self._value:
                self._read_value(self._value, written)
            elif not (head := _HEAD.match(self._unread)):
                break
            elif head[1] is None:
                written.append("{}" if self._lead == "{" else "}")
                return "".join(written), self._unread[head.end() :]
            else:
                written.append(f"{self._lead}{literal(head[1])}: ")
                self._lead, self._unread = ", ", self._unread[head.end() :]
                self._value, self._held = self._arguments.value(head[1]), []
                # JSON may hold the end tag in a string, but never a line break before it.
                ends = [f"\n{_END}", *([_END] if self._value.text == {} else [])]
                self._stream = TextStream(ends)
        return "".join(written), None

    def _read_value(self, value: _Value, written: list[str]) -> None:
        text = self._stream.feed(self._unread)
        ended, self._unread = self._stream.stop is not None, self._stream.rest
        if ended:
            self._value = None
        if value.text is None and not value.words:
            written.append(text)
            return
        if self._held is not None:  # it may yet be something other than a string
            self._held.append(text)
            if value.kinds and not ended:
                return
            text = "".join(self._held)
            if ended and text in value.words:
                written.append(json.dumps(value.words[text], ensure_ascii=False))
                return
            if _is_json(text, value.kinds):
                written.append(text)
                return
            if not ended and any(word.startswith(text) for word in value.words):
                return
            self._held = None
            written.append('"')
        written.append(literal(text)[1:-1] + '"' * ended)


def _is_json(text: str, kinds: tuple[type, ...]) -> bool:
    with suppress(ValueError):
        kind = type(pydantic_core.from_json(text, allow_inf_nan=False)) if kinds else None
        return kind in kinds or (kind is int and float in kinds)
    return False
