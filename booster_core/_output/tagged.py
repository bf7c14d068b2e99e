"""Arguments written as `<parameter=KEY>` blocks, in which strings stand bare."""

import json
import re
from dataclasses import dataclass, field

from .._errors import InvalidRequest
from .lark import literal, pattern
from .schemas import Schema, directives, member_schema, resolved
from .text_stream import TextStream

_END = "</parameter>"
_NOTES = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema", "$id"}
_OBJECT_KEYS = {"type", "properties", "required", "additionalProperties", "$defs", "definitions"}
_STRING_KEYS = {"type", "pattern", "minLength", "maxLength"}
# Templates print these as Python does, and models have learnt both spellings.
_BOOLEANS = {"true": True, "false": False, "True": True, "False": False}
_NULLS = {"null": None, "None": None}
_HEAD = re.compile(r"\n?<parameter=(.*?)>\n|\n?(?=</function>)")


@dataclass(frozen=True)
class _Value:
    """How one argument is written: as one of `words`, else as bare `text`, else as JSON."""

    words: dict[str, object] = field(default_factory=dict)
    text: Schema | None = None


class TaggedArguments:
    def __init__(self, schema: Schema, *, strict: bool) -> None:
        self._schema, self._strict = schema, strict
        listed, required = schema.get("properties", {}), schema.get("required", [])
        if not (isinstance(listed, dict) and isinstance(required, list)):
            raise InvalidRequest("properties should be an object, and required a list")
        others = {key for key in schema if not key.startswith("x-")} - _OBJECT_KEYS - _NOTES
        if others and strict:
            raise InvalidRequest(
                f"the keyword {min(others)} cannot be enforced at the top of this model's "
                "arguments; move it into a property"
            )
        self._required = [str(name) for name in required]
        names = dict.fromkeys([*listed, *self._required])
        if odd := [name for name in names if "\n" in name or ">" in name]:
            raise InvalidRequest(f"this model cannot write the property name {odd[0][:40]!r}")
        extra = schema.get("additionalProperties", "properties" not in schema)
        self._names: list[str | None] = [*names] if names or extra is False else [None]
        self._values = {
            name: _value(listed.get(name, extra), schema, strict=strict) for name in self._names
        }

    def value(self, name: str) -> _Value:
        return self._values.get(name) or self._values[None]

    def rules(self, rule: str) -> list[str]:
        lines, members = [], []
        for at, name in enumerate(self._names):
            own = f"{rule}_{at}"
            key = r"/[^\n>]+/" if name is None else literal(name)
            lines.append(f'{own.upper()}_KEY: "<parameter=" {key} ">\\n"')
            lines += self._value_rules(own, name)
            times = "*" if name is None else "" if name in self._required else "?"
            members.append(f'({own.upper()}_KEY {own} "\\n"){times}')
        return [f"{rule}: {' '.join(members) or literal('')}", *lines]

    def _value_rules(self, rule: str, name: str | None) -> list[str]:
        value, end = self._values[name], literal(f"\n{_END}")
        if value.text is not None and not value.text.keys() & _STRING_KEYS - {"type"}:
            return [f"{rule}[lazy]: /(?s:.*)/ {literal(_END)}"]
        choices = list(map(literal, value.words))
        if value.text is not None:
            choices.append(f"({_bare_string(value.text)})")
        if choices:
            return [f"{rule}: {rule.upper()}", f"{rule.upper()}: ({' | '.join(choices)}) {end}"]
        known = name if name in self._schema.get("properties", {}) else None
        *checks, used = directives(member_schema(self._schema, known), strict=self._strict)
        lines = [f"{rule}: {rule}_json {end}", f"{rule}_json: {used}"]
        return lines + [f"{rule}_check: {check}" for check in checks]


def _value(node: object, schema: Schema, *, strict: bool) -> _Value:
    plain = {key: item for key, item in resolved(node, schema).items() if key not in _NOTES}
    match plain:
        case {"anyOf": [inner, {"type": "null"}] | [{"type": "null"}, inner], **rest} if not rest:
            bare = {k: v for k, v in resolved(inner, schema).items() if k != "anyOf"}
            value = _value(bare, schema, strict=strict) if bare == resolved(inner, schema) else None
            return _or_null(value or _Value())
        case {"type": [str(kind), "null"] | ["null", str(kind)], **rest} if "enum" not in rest:
            return _or_null(_value({"type": kind, **rest}, schema, strict=strict))
        case {"type": "boolean", **rest} if not rest:
            return _Value(dict(_BOOLEANS))
        case {"enum": [*words], **rest} if rest in ({}, {"type": "string"}):
            if all(isinstance(word, str) and _END not in word for word in words):
                return _Value({word: word for word in words})
        case {"const": str(word), **rest} if rest in ({}, {"type": "string"}) and _END not in word:
            return _Value({word: word})
        case {"type": "string", **rest} if not strict and not rest.keys() & {"enum", "const"}:
            return _Value(text={})
        case {"type": "string"} if plain.keys() <= _STRING_KEYS and _has_plain_limits(plain):
            return _Value(text=plain)
    return _Value(text={}) if not plain and node is not False else _Value()


def _or_null(value: _Value) -> _Value:
    return _Value(_NULLS | value.words, value.text) if value != _Value() else value


def _has_plain_limits(schema: Schema) -> bool:
    """Any other string is left to the JSON compiler, which enforces it or says why not."""
    lengths = (schema.get(key, 0) for key in ("minLength", "maxLength"))
    regex = schema.get("pattern", "^$")
    whole = isinstance(regex, str) and re.fullmatch(r"\^[^|^$]*(?<!\\)\$", regex)
    return bool(whole) and all(type(length) is int and length >= 0 for length in lengths)


def _bare_string(schema: Schema) -> str:
    length = f"/(?s:.{{{schema.get('minLength', 0)},{schema.get('maxLength', '')}}})/"
    parts = [length, f"~{pattern(f'(?s:.*){_END}(?s:.*)')}"]
    if "pattern" in schema:
        parts.append(pattern(schema["pattern"][1:-1]))
    return " & ".join(parts)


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
                ends = [f"\n{_END}", *([] if self._value.text is None else [_END])]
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
        if self._held is not None:  # it may yet be one of the words
            self._held.append(text)
            text = "".join(self._held)
            if ended and text in value.words:
                written.append(json.dumps(value.words[text], ensure_ascii=False))
                return
            if not ended and any(word.startswith(text) for word in value.words):
                return
            self._held = None
            written.append('"')
        written.append(literal(text)[1:-1] + '"' * ended)
