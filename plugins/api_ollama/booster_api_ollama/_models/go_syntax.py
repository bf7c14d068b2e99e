"""This module parses Go's template language into a tree. An action is what `{{ }}` encloses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .go_values import Untranslatable, Value, literal

# These limits keep the translated Jinja well inside Python's recursion limit.
_MAX_BLOCK_DEPTH = 24
_MAX_PARENTHESES = 8
_MAX_STAGES = 3
_MAX_ACTION_TOKENS = 128

_SPACE = " \t\r\n"
_OPEN = re.compile(r"\{\{(?P<trim>-[ \t\r\n])?")
_CLOSE = re.compile(r"[ \t\r\n]+(?P<trim>-)\}\}|[ \t\r\n]*\}\}")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_TOKEN = re.compile(
    r"""[ \t\r\n]*(
        "(?:[^"\\\n]|\\.)*" | `[^`]*`
        | (?:\$\w*|\))(?:\.\w+)* | (?:\.[^\W\d]\w*)+
        | [+-]?\w[\w.]* | := | [.(|,=]
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_CONSTANTS = {"true": True, "false": False, "nil": None}
_SIMPLE_ESCAPES = dict(zip(b'abfnrtv\\"', b'\a\b\f\n\r\t\v\\"', strict=True))


@dataclass(frozen=True)
class Function:
    """The name of a function."""

    name: str


@dataclass(frozen=True)
class Access:
    """A value and the fields that are read from it, such as `$message.Role`."""

    start: "str | Pipeline"
    """The dot, a variable's name, or what stands in parentheses."""
    fields: tuple[str, ...]


Operand = Value | Function | Access  # a Value is a literal


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Commands joined by `|`. The result is printed, or bound to variables by `=` or `:=`."""

    commands: tuple[tuple[Operand, ...], ...]
    variables: tuple[str, ...] = ()
    declares: bool = False


@dataclass(frozen=True)
class Block:
    """An `if`, `with` or `range`, with the nodes of its `else` in `otherwise`."""

    keyword: str
    pipeline: Pipeline
    body: "list[Node]"
    otherwise: "list[Node]"


@dataclass(frozen=True)
class Jump:
    """A `break` or `continue`."""

    keyword: str


Node = str | Pipeline | Block | Jump


def parse(source: str) -> list[Node]:
    nodes, closer = _parse_body(_scan(source), 0)
    if closer:
        raise Untranslatable(f"has a stray {{{{ {closer[0]} }}}}")
    return nodes


def _scan(source: str) -> Iterator[str | list[str]]:
    """Yield each run of plain text as a string, and each action as a list of tokens."""
    at = 0
    trims_start = False
    while True:
        opening = _OPEN.search(source, at)
        text = source[at : opening.start()] if opening else source[at:]
        if trims_start:
            text = text.lstrip(_SPACE)
        if opening and opening["trim"]:
            text = text.rstrip(_SPACE)
        if text:
            yield text
        if not opening:
            return
        comment = _COMMENT.match(source, opening.end())
        at = (comment or opening).end()
        tokens: list[str] = []
        while not (closing := _CLOSE.match(source, at)):
            token = _TOKEN.match(source, at)
            if comment or not token:
                line = source.count("\n", 0, at) + 1
                raise Untranslatable(f"cannot be read on line {line}, at {source[at : at + 20]!r}")
            if len(tokens) == _MAX_ACTION_TOKENS:
                raise Untranslatable("has an action that is too long")
            tokens.append(token[1])
            at = token.end()
        at = closing.end()
        trims_start = bool(closing["trim"])
        if not comment:
            yield tokens


def _parse_body(items: Iterator[str | list[str]], depth: int) -> tuple[list[Node], list[str]]:
    """Return the nodes, and the tokens of any `else` or `end` action that follows them."""
    nodes: list[Node] = []
    for item in items:
        match item:
            case str():
                nodes.append(item)
            case ["end"] | ["else", *_]:
                return nodes, item
            case ["if" | "with" | "range", *_]:
                nodes.append(_parse_block(item, items, depth + 1))
            case ["break" | "continue" as keyword]:
                nodes.append(Jump(keyword))
            case ["define" | "block" | "template" as keyword, *_]:
                raise Untranslatable(f"uses `{keyword}`")
            case _:
                nodes.append(_parse_action(item))
    return nodes, []


def _parse_block(opening: list[str], items: Iterator[str | list[str]], depth: int) -> Block:
    if depth > _MAX_BLOCK_DEPTH:
        raise Untranslatable(f"nests more than {_MAX_BLOCK_DEPTH} blocks")
    keyword = opening[0]
    otherwise: list[Node] = []
    body, closer = _parse_body(items, depth)
    if closer[:2] == ["else", keyword] and keyword != "range":
        # An `else if` is a nested block, which shares this block's `end`.
        otherwise = [_parse_block(closer[1:], items, depth + 1)]
        closer = ["end"]
    elif closer == ["else"]:
        otherwise, closer = _parse_body(items, depth)
    if closer != ["end"]:
        raise Untranslatable(f"lacks the {{{{ end }}}} of a `{keyword}`")
    return Block(keyword, _parse_action(opening[1:]), body, otherwise)


def _parse_action(tokens: list[str]) -> Pipeline:
    variables: tuple[str, ...] = ()
    sign = ""
    match tokens:
        case [first, ",", second, ":=" | "=" as sign, *tokens]:
            variables = (first, second)
        case [first, ":=" | "=" as sign, *tokens]:
            variables = (first,)
    if not all(re.fullmatch(r"\$\w+", name) for name in variables):
        raise Untranslatable("assigns to something that is not a variable")
    pipeline, closer = _parse_pipeline(iter(tokens), 0)
    if closer:
        raise Untranslatable("has a stray parenthesis")
    return Pipeline(pipeline.commands, variables, declares=sign == ":=")


def _parse_pipeline(tokens: Iterator[str], depth: int) -> tuple[Pipeline, str]:
    """Return the pipeline, and the token that closes it, such as `)` or `).Role`."""
    commands: list[list[Operand]] = [[]]
    closer = ""
    for token in tokens:
        if token[0] == ")":
            closer = token
            break
        if token == "|":
            commands.append([])
        elif token != "(":
            commands[-1].append(_parse_operand(token))
        elif depth < _MAX_PARENTHESES:
            inner, end = _parse_pipeline(tokens, depth + 1)
            if not end:
                raise Untranslatable("leaves a parenthesis open")
            commands[-1].append(Access(inner, tuple(end.split(".")[1:])))
        else:
            raise Untranslatable(f"nests more than {_MAX_PARENTHESES} parentheses")
    if not all(commands):
        raise Untranslatable("has an action with a value missing")
    if len(commands) > _MAX_STAGES:
        raise Untranslatable(f"has a pipeline of more than {_MAX_STAGES} commands")
    return Pipeline(tuple(map(tuple, commands))), closer


def _parse_operand(token: str) -> Operand:
    if token[0] in ".$":
        start, *fields = token.removesuffix(".").split(".")
        return Access(start or ".", tuple(fields))
    if token[0] == "`":
        return literal(token[1:-1].replace("\r", ""))
    if token[0] == '"':
        try:
            return literal(_ESCAPE.sub(_unescape, token[1:-1].encode()).decode())
        except (KeyError, ValueError, OverflowError):
            raise Untranslatable(f"has a bad escape in {token[:40]!r}") from None
    if token in _CONSTANTS:
        return literal(_CONSTANTS[token])
    if re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,17})", token):
        return literal(int(token))
    if token.isidentifier():
        return Function(token)
    raise Untranslatable(f"has {token[:40]!r} where a value belongs")


def _unescape(found: re.Match[bytes]) -> bytes:
    escape = found[1]
    if len(escape) == 1:
        return bytes([_SIMPLE_ESCAPES[escape[0]]])
    if escape[0] in b"uU":
        return chr(int(escape[1:], 16)).encode()
    return bytes([int(escape[1:], 16) if escape[0] in b"x" else int(escape, 8)])
