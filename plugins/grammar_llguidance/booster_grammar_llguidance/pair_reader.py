"""Rewrites arguments that are written as keys and values as a JSON object, while they arrive."""

import json
import re
from collections.abc import Callable, Iterable

import pydantic_core

from booster_core._contracts.conversation import MAX_JSON_DEPTH
from booster_core._contracts.errors import BoosterError
from booster_core._contracts.prompt_format import ArgumentSyntax

from .argument_grammar import ValueEnd, unlisted_key
from .bare_values import BareValue, bare_value
from .literal_reader import LiteralReader, copy_until, escaped, read_literal
from .shapes import ANYTHING, ObjectShape, Shape
from .source import Reading, Source


class PairReader:
    def __init__(
        self, source: Source, syntax: ArgumentSyntax, write: Callable[[str], None], *, strict: bool
    ) -> None:
        self._source, self._syntax, self._write, self._strict = source, syntax, write, strict
        self._literals = LiteralReader(source, syntax, write)
        self._end = ValueEnd(syntax)
        self._closed = re.compile(re.escape(self._end.space + self._end.tag))

    def members(self, shape: ObjectShape, end: re.Pattern[str], depth: int = 0) -> Reading[None]:
        """Read up to a match of `end`, or to the end of the text."""
        head = self._head(shape.members, takes_others=shape.extra is not None)
        self._write("{")
        comma = ""
        while (found := (yield from self._source.first_of(head, end))) and found.re is head:
            self._write(f'{comma}"{escaped(found["key"])}": ')
            yield from self._pair(found, shape.member(found["key"]) or ANYTHING, depth)
            comma = ", "
        self._write("}")

    def _items(self, item: Shape, depth: int) -> Reading[None]:
        head = self._head([self._syntax.item_key or ""], takes_others=False)
        self._write("[")
        comma = ""
        source = self._source
        while (found := (yield from source.first_of(head, self._closed))) and found.re is head:
            self._write(comma)
            yield from self._pair(found, item, depth)
            comma = ", "
        self._write("]")

    def _head(self, listed: Iterable[str], *, takes_others: bool) -> re.Pattern[str]:
        """What comes before a value."""
        syntax = self._syntax
        keys = [*map(re.escape, listed), *([unlisted_key(syntax)] if takes_others else [])]
        others = "|".join(map(re.escape, syntax.before_other_value)) or "(?!)"
        return re.compile(
            f"(?:{re.escape(syntax.separator)})?\n?{re.escape(syntax.before_key)}"
            f"(?P<key>{'|'.join(keys) or '(?!)'})"
            f"(?:(?P<other>{others})|{re.escape(syntax.before_value)})"
        )

    def _pair(self, head: re.Match[str], shape: Shape, depth: int) -> Reading[None]:
        source, end = self._source, self._end
        source.skip(len(head[0]))
        if self._syntax.quote or head["other"]:
            yield from self._literals.value()
            yield from source.take(end.space + end.tag)
        else:
            yield from self._value(bare_value(shape, self._syntax, strict=self._strict), depth)
        if end.repeats_key:
            yield from copy_until(source, [end.rest], lambda _key: None)
        else:
            yield from source.take(end.rest)

    def _value(self, value: BareValue, depth: int) -> Reading[None]:
        """Read a value and the tag that ends it."""
        if not (yield from self._nested(value, depth)):
            if value.has_bare_form:
                yield from self._bare(value)
                return
            yield from self._literals.value()
        yield from self._source.take(self._end.space + self._end.tag)

    def _nested(self, value: BareValue, depth: int) -> Reading[bool]:
        """Read an object or a list that is made of more keys and values, if one comes next."""
        source, syntax = self._source, self._syntax
        if not (value.members or value.items):
            return False
        if (yield from source.starts_with(self._end.space + self._end.tag)):
            if value.text == {} or "" in value.words:
                return False
            is_list = value.items is not None and not value.items.least
        elif (yield from source.starts_with(syntax.before_key)):
            item = f"{syntax.before_key}{syntax.item_key}{syntax.before_value}"
            is_list = yield from source.starts_with(item)
        else:
            return False
        if depth >= MAX_JSON_DEPTH:
            raise BoosterError(f"the model nested its arguments deeper than {depth} levels")
        if value.items and (is_list or not value.members):
            yield from self._items(value.items.item, depth + 1)
        elif value.members:
            yield from self.members(value.members, self._closed, depth + 1)
        return True

    def _bare(self, value: BareValue) -> Reading[None]:
        source, end, wrapper = self._source, self._end, self._syntax.wrapper
        ends = [end.space + end.tag]
        if value.text == {}:
            ends.append(end.tag)
            if wrapper and (yield from source.take(wrapper[0])):
                ends = [wrapper[1] + one for one in ends]
                value = BareValue(text={})
        other = None if self._syntax.before_other_value else value.literal
        longest_word = max(map(len, value.words), default=-1)
        held: list[str] = []
        length, is_string = 0, False

        def read(text: str) -> None:
            """Pass text on once it can be nothing but a string."""
            nonlocal length, is_string
            held.append(text)
            length += len(text)
            if not is_string and length > longest_word:
                is_string = not other or held[0][0].isalpha()  # literal words are in `words`
                self._write('"' if is_string else "")
            if is_string:
                self._write(escaped("".join(held)))
                held.clear()

        yield from copy_until(source, ends, read)
        self._write('"' if is_string else _as_json("".join(held), value, other))


def _as_json(text: str, value: BareValue, other: Shape | None) -> str:
    if text in value.words:
        return json.dumps(value.words[text], ensure_ascii=False)
    if other and (written := read_literal(text)):
        try:
            parsed = pydantic_core.from_json(written, allow_inf_nan=False)
        except ValueError:
            return json.dumps(text, ensure_ascii=False)
        if value.text is None or other.surely_allows(parsed):
            return written
    return json.dumps(text, ensure_ascii=False)
