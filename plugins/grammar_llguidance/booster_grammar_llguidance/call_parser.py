"""Parses tool calls while they stream, and rewrites their arguments as JSON.

The parsers are generators, so they read like parsers for a whole text. One that needs more text
than has arrived yields, and is resumed with the next token. They see only text that the grammar
in `call_grammar.py` has allowed.
"""

import json
import re
import secrets
import string
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import pydantic_core

from booster_core import ArgumentSyntax, BoosterError, ToolCallPart
from booster_core._contracts.conversation import MAX_JSON_DEPTH
from booster_core._text.detokenizer import StopChecker

from . import call_grammar
from .bare_values import SPELLINGS, BareValue, bare_value
from .call_grammar import PYTHON_QUOTES, ToolSchemas
from .shapes import ANY_VALUE, ObjectShape, Shape

_Result = TypeVar("_Result")
Parsing = Generator[None, None, _Result]

_ID_CHARACTERS = string.ascii_letters + string.digits
_JSON_MARK = re.compile(r'\\.?|["{}]', re.DOTALL)
_WORDS = {word: spellings[0] for spellings in SPELLINGS.values() for word in spellings}
_SCALAR = re.compile(rf"{'|'.join(_WORDS)}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MAY_GO_ON = re.compile(r"[-+.\w]*\Z")
_PLAIN = re.compile(r"""[^\\'"]+""")
_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}"
    r"|\\U(?!0000[dD][89a-fA-F])00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"
)
_LONGEST_ESCAPE = 12
_SHORT_ESCAPES = dict(zip("\\'\"nrtbf", "\\'\"\n\r\t\b\f", strict=True))


class _Source:
    """The text that has arrived, and how much of it has been parsed."""

    def __init__(self, text: str = "", *, has_ended: bool = False) -> None:
        self._text = text
        self._at = 0
        self.has_ended = has_ended

    def extend(self, text: str) -> None:
        self._text = self.unread + text
        self._at = 0

    @property
    def unread(self) -> str:
        return self._text[self._at :]

    def skip(self, count: int) -> None:
        self._at += count

    def peek(self, count: int = 1) -> Parsing[str]:
        """The next characters. There are fewer only at the end, and never none."""
        while len(self._text) - self._at < (1 if self.has_ended else count):
            yield
        return self._text[self._at : self._at + count]

    def starts_with(self, prefix: str) -> Parsing[bool]:
        while not self._text.startswith(prefix, self._at):
            if self.has_ended or not prefix.startswith(self._text[self._at :][: len(prefix)]):
                return False
            yield
        return True

    def take(self, prefix: str) -> Parsing[bool]:
        """Read past `prefix`, if it comes next."""
        if is_next := (yield from self.starts_with(prefix)):
            self.skip(len(prefix))
        return is_next

    def look(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match what has arrived, without waiting and without reading it."""
        return pattern.match(self._text, self._at)

    def first_of(self, *patterns: re.Pattern[str]) -> Parsing[re.Match[str] | None]:
        """Wait for a pattern to match, without reading past it. None if the text ends first."""
        while True:
            for pattern in patterns:
                if found := self.look(pattern):
                    return found
            if self.has_ended:
                return None
            yield

    def copy_until(self, ends: Sequence[str], write: Callable[[str], None]) -> Parsing[None]:
        """Read past the first of `ends`, and pass the text before it to `write`."""
        checker = StopChecker(ends)
        while True:
            text = checker.feed(self.unread)
            self._at = len(self._text) - len(checker.rest)
            if text:
                write(text)
            if checker.found:
                return
            yield


class CallParser:
    """Turns the text of one answer's calls into events, however that text is split."""

    def __init__(self, tools: ToolSchemas, choice: int) -> None:
        self._tools = tools
        self._source = _Source()
        self._parsing = self._parse()
        self._call = ToolCallPart(choice=choice, index=-1, id="", name="", arguments="")
        self._events: list[ToolCallPart] = []
        self._arguments: list[str] = []

    def feed(self, text: str, *, last: bool = False) -> list[ToolCallPart]:
        """`last` says that the calls are whole with this text."""
        self._source.extend(text)
        self._source.has_ended = last
        next(self._parsing, None)
        self._flush_arguments()
        events, self._events = self._events, []
        return events

    def _parse(self) -> Parsing[None]:
        tools, source = self._tools, self._source
        head = tools.first_head
        while found := (yield from source.first_of(head)):
            source.skip(len(found[0]))
            self._flush_arguments()
            head = tools.next_head
            name = found[1]
            suffix = "".join(secrets.choice(_ID_CHARACTERS) for _ in range(24))
            index = self._call.index + 1
            self._call = replace(self._call, index=index, id=f"call_{suffix}", name=name)
            self._events.append(self._call)
            if tools.pairs:
                parser = _PairParser(source, tools.pairs, self._arguments.append)
                yield from parser.members(tools.members[name], head)
            else:
                yield from self._copy_json_object()

    def _flush_arguments(self) -> None:
        if arguments := "".join(self._arguments):
            self._events.append(replace(self._call, arguments=arguments))
        self._arguments.clear()

    def _copy_json_object(self) -> Parsing[None]:
        source, depth = self._source, 0
        in_string = is_escaped = False
        while True:
            yield from source.peek()
            text = source.unread
            start = 1 if is_escaped else 0  # the last piece may have ended with a backslash
            is_escaped = False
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


class _PairParser:
    """Rewrites arguments that are keys and values as a JSON object."""

    def __init__(
        self, source: _Source, syntax: ArgumentSyntax, write: Callable[[str], None]
    ) -> None:
        self._source, self._syntax, self._write = source, syntax, write
        self._literals = _LiteralParser(source, syntax, write)
        self._end = call_grammar.ValueEnd(syntax)
        self._closed = re.compile(re.escape(self._end.spaced_tag))

    def members(self, shape: ObjectShape, end: re.Pattern[str], depth: int = 0) -> Parsing[None]:
        """Read up to a match of `end`, or to the end of the text."""
        head = self._head(shape.members, takes_others=shape.extra is not None)
        self._write("{")
        comma = ""
        while (found := (yield from self._source.first_of(head, end))) and found.re is head:
            self._write(f'{comma}"{_escaped(found["key"])}": ')
            yield from self._pair(found, shape.member(found["key"]) or ANY_VALUE, depth)
            comma = ", "
        self._write("}")

    def _items(self, item: Shape, depth: int) -> Parsing[None]:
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
        """Matches all that precedes a value, and captures the key."""
        syntax = self._syntax
        keys = [re.escape(key) for key in listed]
        if takes_others:
            keys.append(call_grammar.unlisted_key(syntax))
        others = "|".join(map(re.escape, syntax.before_other_value)) or "(?!)"
        return re.compile(
            f"(?:{re.escape(syntax.separator)})?\n?{re.escape(syntax.before_key)}"
            f"(?P<key>{'|'.join(keys) or '(?!)'})"
            f"(?:(?P<other>{others})|{re.escape(syntax.before_value)})"
        )

    def _pair(self, head: re.Match[str], shape: Shape, depth: int) -> Parsing[None]:
        source, end = self._source, self._end
        source.skip(len(head[0]))
        if self._syntax.quote or head["other"]:
            yield from self._literals.value()
            yield from source.take(end.spaced_tag)
        else:
            yield from self._value(bare_value(shape, self._syntax), depth)
        if end.repeats_key:
            yield from source.copy_until([end.rest], lambda _key: None)
        else:
            yield from source.take(end.rest)

    def _value(self, value: BareValue, depth: int) -> Parsing[None]:
        """Read a value and the tag that ends it."""
        if not (yield from self._nested(value, depth)):
            if value.has_bare_form:
                yield from self._bare(value)
                return
            yield from self._literals.value()
        yield from self._source.take(self._end.spaced_tag)

    def _nested(self, value: BareValue, depth: int) -> Parsing[bool]:
        """Read an object or a list that is made of more keys and values, if one comes next."""
        source, syntax = self._source, self._syntax
        if not (value.members or value.items):
            return False
        if (yield from source.starts_with(self._end.spaced_tag)):
            if value.text == {} or "" in value.words:
                return False
            is_list = value.items is not None and not value.items.min_items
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

    def _bare(self, value: BareValue) -> Parsing[None]:
        source, end, wrapper = self._source, self._end, self._syntax.wrapper
        ends = [end.spaced_tag]
        if value.text == {}:
            ends.append(end.tag)
            if wrapper and (yield from source.take(wrapper[0])):
                ends = [wrapper[1] + one for one in ends]
                value = BareValue(text={})
        other = None if self._syntax.before_other_value else value.literal
        longest_word = max(map(len, value.words), default=-1)
        held: list[str] = []
        length = 0
        is_string = False

        def read(text: str) -> None:
            """Pass text on once it can be nothing but a string."""
            nonlocal length, is_string
            held.append(text)
            length += len(text)
            if not is_string and length > longest_word:
                is_string = not other or held[0][0].isalpha()  # literal words are in `words`
                if is_string:
                    self._write('"')
            if is_string:
                self._write(_escaped("".join(held)))
                held.clear()

        yield from source.copy_until(ends, read)
        self._write('"' if is_string else _as_json("".join(held), value, other))


def _as_json(text: str, value: BareValue, other: Shape | None) -> str:
    """A whole bare value as JSON. It is a string, unless it reads as a value of `other`."""
    if text in value.words:
        return json.dumps(value.words[text], ensure_ascii=False)
    if other:
        source = _Source(text.strip(), has_ended=True)
        pieces: list[str] = []
        with suppress(ValueError):
            for _ in _LiteralParser(source, None, pieces.append).value():
                raise ValueError("the literal is cut short")  # the parser waits for more text
            written = "".join(pieces)
            parsed = pydantic_core.from_json(written, allow_inf_nan=False)
            if not source.unread and (value.text is None or other.surely_allows(parsed)):
                return written
    return json.dumps(text, ensure_ascii=False)


class _LiteralParser:
    """Rewrites a value as JSON. It may be JSON, Python, or in the notation of `syntax`."""

    def __init__(
        self, source: _Source, syntax: ArgumentSyntax | None, write: Callable[[str], None]
    ) -> None:
        self._source, self._write = source, write
        self._own_quote = syntax.quote if syntax and syntax.quote not in PYTHON_QUOTES else ""
        self._is_lenient = bool(syntax and syntax.unescaped_quotes)

    def value(self) -> Parsing[None]:
        """Raises ValueError for text that the grammar would not have allowed."""
        source, write = self._source, self._write
        brackets: list[str] = []
        wants_key = False
        while True:
            mark = yield from source.peek()
            if self._own_quote and (yield from source.take(self._own_quote)):
                yield from self._raw_string(self._own_quote)
            elif mark in PYTHON_QUOTES:
                yield from self._python_string(mark, self._is_lenient and not brackets)
            elif mark in "{[]},: \n":
                source.skip(1)
                if mark in "{[":
                    brackets.append(mark)
                elif mark in "]}" and brackets:
                    brackets.pop()
                if not mark.isspace():
                    write(f"{mark} " if mark in ",:" else mark)
                    wants_key = mark in "{," and brackets[-1:] == ["{"]
            elif wants_key and self._own_quote:
                yield from self._raw_string(":")
                write(": ")
                wants_key = False
            else:
                yield from self._scalar()
            if not brackets:
                return

    def _scalar(self) -> Parsing[None]:
        source = self._source
        while source.look(_MAY_GO_ON) and not source.has_ended:
            yield
        if not (found := source.look(_SCALAR)):
            raise ValueError("this is not a value")
        source.skip(len(found[0]))
        self._write(_WORDS.get(found[0], found[0]))

    def _raw_string(self, end: str) -> Parsing[None]:
        self._write('"')
        yield from self._source.copy_until([end], lambda text: self._write(_escaped(text)))
        self._write('"')

    def _python_string(self, quote: str, is_lenient: bool) -> Parsing[None]:
        """With `is_lenient`, quotes need no escape, by the same rule as in the grammar."""
        source = self._source
        source.skip(1)
        self._write('"')
        may_open, in_quotation = True, False
        while True:
            text = yield from source.peek()
            if text == "\\":
                text = yield from self._escape()
                may_open = False
            elif text != quote:
                if plain := source.look(_PLAIN):
                    text = plain[0]
                source.skip(len(text))
                may_open = text[-1] in call_grammar.BEFORE_INNER_QUOTE
            else:
                after = (yield from source.peek(2))[1:] if is_lenient else ""
                source.skip(1)
                if not in_quotation and after in call_grammar.AFTER_LAST_QUOTE:
                    self._write('"')
                    return
                in_quotation = may_open and not in_quotation
                may_open = False
            self._write(_escaped(text))

    def _escape(self) -> Parsing[str]:
        """As in Python, a backslash that begins no escape stands for itself."""
        source = self._source
        pair = yield from source.peek(2)
        if pair[1:] in ("u", "U", "x"):
            yield from source.peek(_LONGEST_ESCAPE)
            if found := source.look(_ESCAPE):
                source.skip(len(found[0]))
                is_json = pair[1] == "u"
                return str(json.loads(f'"{found[0]}"')) if is_json else chr(int(found[0][2:], 16))
        source.skip(len(pair))
        return _SHORT_ESCAPES.get(pair[1:], pair)


def _escaped(text: str) -> str:
    """The text as it stands inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]
