"""Turns the grammar of a free-form tool into the schema of its one argument.

A model writes the tool's text as a string in its own call syntax, usually with JSON's escapes. A
Lark grammar describes the text without escapes, so it cannot be used there as it is. But a grammar
without recursion is a regular expression, and any syntax can hold a string to a `pattern`.
"""

import json
import re

from booster_core import FreeForm

from .json_schema import MAX_PATTERN_CHARACTERS, Schema, SchemaError

_TOKEN = re.compile(
    r"""(?P<skipped> [ \t\r\ufeff]+ | (?://|\#)[^\n]* )
    | "(?:\\.|[^"\\\n])*+(?:"i?)? | /(?:\\.|[^/\\\n])++(?:/[imsux]*)?
    | %?[A-Za-z_](?:\w|-(?!>))* | \{[0-9, ]+\} | [0-9]+ | -> | \.\. | (?s:.)""",
    re.VERBOSE,
)
_MAX_GRAMMAR_CHARACTERS = 65536
_MAX_NESTING = 100
_INT = "[0-9]+"
_DECIMAL = rf"(?:{_INT}\.[0-9]*|\.{_INT})"
_FLOAT = f"(?:{_INT}[eE][-+]?{_INT}|{_DECIMAL}(?:[eE][-+]?{_INT})?)"
_NUMBER = f"(?:{_FLOAT}|{_INT})"
# The terminals that `%import common.NAME` brings.
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": _INT,
    "SIGNED_INT": f"[-+]?{_INT}",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[-+]?{_FLOAT}",
    "NUMBER": _NUMBER,
    "SIGNED_NUMBER": f"[-+]?{_NUMBER}",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
}


def input_schema(form: FreeForm, *, strict: bool) -> Schema:
    """With `strict`, raises SchemaError for a grammar that is no regular expression."""
    text: Schema = {"type": "string"}
    try:
        if form.syntax != "text":
            regex = _Grammar(form.definition).regex() if form.syntax == "lark" else form.definition
            text["pattern"] = f"^(?:{regex})$"
    except ValueError as error:
        if strict:
            raise SchemaError(f"the grammar cannot be enforced: {error}") from None
    return {"type": "object", "properties": {"input": text}, "required": ["input"]}


class _Grammar:
    """The rules and terminals of a Lark grammar. Its methods raise ValueError."""

    def __init__(self, source: str) -> None:
        if len(source) > _MAX_GRAMMAR_CHARACTERS:
            raise ValueError(f"it has more than {_MAX_GRAMMAR_CHARACTERS} characters")
        self._bodies: dict[str, list[str]] = {}
        self._regexes: dict[str, str] = {}
        self._ignored: list[list[str]] = []
        self._gap = ""
        for statement in _statements(source):
            self._read(statement)

    def regex(self) -> str:
        """The regular expression of the rule `start`."""
        if self._ignored:
            ignored = (self._alternatives(body[::-1], (), is_rule=False) for body in self._ignored)
            self._gap = f"(?:{'|'.join(ignored)})*"
        return self._gap + self._named("start", ())

    def _read(self, statement: list[str]) -> None:
        match statement:
            case ["%ignore", *body]:
                self._ignored.append(body)
            case ["%import", "common", ".", name, "->", alias] if name in _COMMON:
                self._regexes[alias] = _COMMON[name]
            case ["%import", "common", *names]:
                self._regexes |= {name: _COMMON[name] for name in names if name in _COMMON}
            case ["?" | "!", *rest] if rest[:1] not in (["?"], ["!"]):  # these only shape the tree
                self._read(rest)
            case [name, ":", *body] | [name, ".", _, ":", *body]:  # the second has a priority
                self._bodies[name] = body
            case _:
                raise ValueError(f"{' '.join(statement)[:60]!r} is not understood")

    def _named(self, name: str, path: tuple[str, ...]) -> str:
        """`path` has the rules and brackets that lead to this place."""
        if name not in self._regexes:
            if name in path:
                raise ValueError(f"{name[:60]!r} refers to itself")
            if name not in self._bodies:
                raise ValueError(f"{name[:60]!r} is not defined")
            body = self._bodies[name][::-1]
            self._regexes[name] = self._alternatives(body, (*path, name), is_rule=_is_rule(name))
        return self._regexes[name]

    def _alternatives(
        self, unread: list[str], path: tuple[str, ...], *, is_rule: bool, end: str = ""
    ) -> str:
        """Read up to the bracket `end`. `unread` has its next token last."""
        if len(path) > _MAX_NESTING:
            raise ValueError("it is nested too deeply")
        regex, has_choice = "", False
        while (token := unread.pop() if unread else "") != end:
            if token == "|":
                regex += "|"
                has_choice = True
            elif token == "->" and unread:  # an alias names a branch of the tree
                unread.pop()
            else:
                item = self._item(token, unread, path, is_rule=is_rule)
                repeat = _repeat(unread)
                regex += f"(?:{item}){repeat}" if repeat else item
            if len(regex) > MAX_PATTERN_CHARACTERS:
                raise ValueError(f"as a pattern it has over {MAX_PATTERN_CHARACTERS} characters")
        return f"(?:{regex})" if has_choice else regex

    def _item(self, token: str, unread: list[str], path: tuple[str, ...], *, is_rule: bool) -> str:
        if token in ("(", "["):
            end = ")" if token == "(" else "]"
            inside = self._alternatives(unread, (*path, token), is_rule=is_rule, end=end)
            return inside if token == "(" else f"(?:{inside})?"
        if token[1:] and token[0] == '"' and unread[-1:] == [".."] and unread[1:]:
            unread.pop()
            regex = f"[{_literal(token)}-{_literal(unread.pop())}]"
        elif token[1:] and token[0] == '"':
            regex = _literal(token)
        elif token.startswith("/") and "/" in token[1:]:
            body, _, flags = token[1:].rpartition("/")
            regex = f"(?{flags}:{body})"
        elif re.match("[A-Za-z_]", token):
            regex = self._named(token, path)
            if _is_rule(token):
                return regex
        else:
            raise ValueError(f"{token[:60]!r} is not understood" if token else "a bracket is open")
        return regex + self._gap if is_rule else regex


def _statements(source: str) -> list[list[str]]:
    """The tokens of each line. A line that begins with a bar goes on with the one before."""
    lines: list[list[str]] = [[]]
    for found in _TOKEN.finditer(source):
        if found[0] == "\n":
            lines.append([])
        elif not found["skipped"]:
            lines[-1].append(found[0])
    statements: list[list[str]] = []
    for line in filter(None, lines):
        if line[0] == "|" and statements:
            statements[-1] += line
        else:
            statements.append(line)
    return statements


def _is_rule(name: str) -> bool:
    """Terminals have names in capitals. Ignored text may stand between them, but not inside one."""
    return name.lstrip("_")[:1].islower()


def _literal(token: str) -> str:
    """The regular expression of a quoted string, which an `i` may follow."""
    quoted = re.sub(r"\\(?:x(..)|.)", lambda x: rf"\u00{x[1]}" if x[1] else x[0], token.rstrip("i"))
    text = json.loads(quoted, strict=False)
    regex = re.sub(r"[\x00-\x1f\\.+*?()|\[\]{}^$&~-]", lambda x: f"\\x{ord(x[0]):02x}", text)
    return f"(?i:{regex})" if token.endswith("i") else regex


def _repeat(unread: list[str]) -> str:
    """Read the operator that repeats the item before it, if one comes next."""
    match unread[-4:][::-1]:
        case ["~", least, "..", most]:
            del unread[-4:]
            return f"{{{int(least)},{int(most)}}}"
        case ["~", count, *_]:
            del unread[-2:]
            return f"{{{int(count)}}}"
        case [operator, *_] if operator in ("?", "*", "+") or re.fullmatch(r"\{.+\}", operator):
            return unread.pop().replace(" ", "").replace("{,", "{0,")
    return ""
