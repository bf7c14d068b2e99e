"""Rewrites a value in Python's notation, or in a model's own, as JSON while it arrives."""

import json
import re
from collections.abc import Callable

from booster_core._contracts.prompt_format import ArgumentSyntax

from .argument_grammar import AFTER_LAST_QUOTE, BEFORE_INNER_QUOTE, PYTHON_QUOTES
from .bare_values import SPELLINGS
from .source import Reading, Source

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


def escaped(text: str) -> str:
    """The text as it stands inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def copy_until(source: Source, ends: list[str], write: Callable[[str], None]) -> Reading[None]:
    for text in source.until(ends):
        if text is None:
            yield
        else:
            write(text)


class LiteralReader:
    """It reads JSON too. Without a `syntax` it reads Python's literals."""

    def __init__(
        self, source: Source, syntax: ArgumentSyntax | None, write: Callable[[str], None]
    ) -> None:
        self._source, self._write = source, write
        self._own_quote = syntax.quote if syntax and syntax.quote not in PYTHON_QUOTES else ""
        self._is_lenient = bool(syntax and syntax.unescaped_quotes)

    def value(self) -> Reading[None]:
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

    def _scalar(self) -> Reading[None]:
        source = self._source
        while source.look(_MAY_GO_ON) and not source.has_ended:
            yield
        if not (found := source.look(_SCALAR)):
            raise ValueError("this is not a value")
        source.skip(len(found[0]))
        self._write(_WORDS.get(found[0], found[0]))

    def _raw_string(self, end: str) -> Reading[None]:
        self._write('"')
        yield from copy_until(self._source, [end], lambda text: self._write(escaped(text)))
        self._write('"')

    def _python_string(self, quote: str, is_lenient: bool) -> Reading[None]:
        """With `is_lenient` it follows the grammar's rule for quotes that have no escape."""
        source = self._source
        source.skip(1)
        self._write('"')
        may_open, in_quotation = True, False
        while True:
            text = yield from source.peek()
            if text == "\\":
                text, may_open = (yield from self._escape()), False
            elif text != quote:
                text = plain[0] if (plain := source.look(_PLAIN)) else text
                source.skip(len(text))
                may_open = text[-1] in BEFORE_INNER_QUOTE
            else:
                after = (yield from source.peek(2))[1:] if is_lenient else ""
                source.skip(1)
                if not in_quotation and after in AFTER_LAST_QUOTE:
                    self._write('"')
                    return
                in_quotation, may_open = may_open and not in_quotation, False
            self._write(escaped(text))

    def _escape(self) -> Reading[str]:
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


def read_literal(text: str) -> str | None:
    """The text as JSON, if all of it is one literal."""
    source, pieces = Source(text.strip(), has_ended=True), list[str]()
    try:
        for _ in LiteralReader(source, None, pieces.append).value():
            return None  # it waits for more
    except ValueError:
        return None
    return None if source.unread else "".join(pieces)
