"""The values and functions of Ollama's Go templates become Jinja expressions here.

Each value has a static type, so that an operation on which Jinja and Go disagree is refused. What
is the same in every plain chat, such as the empty list of tools, is folded as a constant. The
branches that this makes unreachable need no translation.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any


class Untranslatable(Exception):
    """A template cannot be translated. The message completes the sentence "the template ..."."""


class Kind(Enum):
    """The static type of a value. Each member's text names that type in error messages."""

    TEXT = "text"
    NUMBER = "a number"
    BOOLEAN = "a boolean"
    MESSAGE = "a message"
    MESSAGES = "the messages"
    ROOT = "all its data"
    EMPTY = "a list that plain chat leaves empty"
    MISSING = "a value that Ollama does not supply"
    LENGTH = "the length of a text"
    """A length can only be compared with 0: Go counts bytes, and Booster adds marks to messages."""
    MIXED = "a value of changing type"


@dataclass(frozen=True)
class Value:
    """A Jinja expression, and what is known about its value before any chat is rendered."""

    kind: Kind
    code: str
    truth: bool | None = None
    """The truth value if that is the same in every chat, else None. So it is with `constant`."""
    constant: str | int | bool | None = None
    is_built: bool = False
    """Whether the value may be the result of concatenating texts."""


EMPTY = Value(Kind.EMPTY, "[]", truth=False)
MISSING = Value(Kind.MISSING, "none", truth=False)
_COMPARISONS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "eq": ("==", operator.eq),
    "ne": ("!=", operator.ne),
    "lt": ("<", operator.lt),
    "le": ("<=", operator.le),
    "gt": (">", operator.gt),
    "ge": (">=", operator.ge),
}
_FUNCTIONS = (*_COMPARISONS, "not", "len", "index", "slice", "print", "printf", "currentDate")


def literal(value: str | int | bool | None) -> Value:
    if value is None:
        return MISSING
    kind = {str: Kind.TEXT, int: Kind.NUMBER, bool: Kind.BOOLEAN}[type(value)]
    return Value(kind, json.dumps(value, ensure_ascii=False), bool(value), value)


def message_field(message: Value, name: str) -> Value:
    if message.kind is Kind.MESSAGE:
        if name in ("Role", "Content"):
            return Value(Kind.TEXT, f"{message.code}.{name.lower()}")
        if name in ("Thinking", "ToolName", "ToolCallID"):
            return literal("")
        if name in ("ToolCalls", "Images"):
            return EMPTY
    raise Untranslatable(f"reads .{name[:40]} of {message.kind.value}")


def as_text(value: Value) -> str:
    if value.kind is Kind.BOOLEAN:
        return f'("true" if {value.code} else "false")'
    if value.kind not in (Kind.TEXT, Kind.NUMBER):
        raise Untranslatable(f"prints {value.kind.value}")
    return value.code


def call(name: str, lazy_arguments: Iterable[Value]) -> Value:
    if name in ("and", "or"):
        return _and_or(name, lazy_arguments)
    if name not in _FUNCTIONS:
        raise Untranslatable(f"uses the function `{name[:40]}`")
    arguments = list(lazy_arguments)
    match name, arguments:
        case "not", [value] if value.truth is not None:
            return literal(not value.truth)
        case "not", [value]:
            return Value(Kind.BOOLEAN, f"(not {value.code})")
        case "len", [Value(Kind.EMPTY) | Value(constant="")]:
            return literal(0)
        case "len", [Value(Kind.MESSAGES | Kind.TEXT) as value]:
            kind = Kind.LENGTH if value.kind is Kind.TEXT else Kind.NUMBER
            return Value(kind, f"({value.code}|length)")
        case "index", [Value(Kind.MESSAGES) as items, Value(Kind.NUMBER) as at]:
            return Value(Kind.MESSAGE, f"{items.code}[{at.code}]", truth=True)
        case "slice", [Value(Kind.MESSAGES) as items, *bounds]:
            if len(bounds) <= 2 and all(bound.kind is Kind.NUMBER for bound in bounds):
                start, stop, *_ = [*(bound.code for bound in bounds), "", ""]
                return Value(Kind.MESSAGES, f"{items.code}[{start}:{stop}]")
        case "print", _:
            return _print(arguments)
        case "printf", [Value(constant=str(pattern)), *values]:
            return _printf(pattern, values)
        case "currentDate", _:
            return Value(Kind.TEXT, 'strftime_now("%Y-%m-%d")', truth=True)
        case "eq", [left, _, _, *_] if all(value.kind is left.kind for value in arguments):
            for right in arguments[1:]:
                _compare(name, left, right)  # only to refuse what cannot be compared
            choices = ", ".join(value.code for value in arguments[1:])
            return Value(Kind.BOOLEAN, f"({left.code} in [{choices}])")
        case _, [left, right] if name in _COMPARISONS:
            return _compare(name, left, right)
    kinds = " and ".join(value.kind.value for value in arguments[:3]) or "nothing"
    raise Untranslatable(f"applies `{name}` to {kinds}")


def _and_or(word: str, arguments: Iterable[Value]) -> Value:
    """As in Go, the result is the first operand that decides, and later ones are not read."""
    decisive = word == "or"  # the truth value that ends the evaluation
    kept: list[Value] = []
    for value in arguments:
        if kept and kept[-1].truth is not None:
            kept.pop()  # a constant that did not decide has no effect
        kept.append(value)
        if value.truth is decisive:
            break
    if not kept:
        raise Untranslatable(f"applies `{word}` to nothing")
    if len(kept) == 1:
        return kept[0]
    return Value(
        kept[0].kind if len({value.kind for value in kept}) == 1 else Kind.MIXED,
        "(" + f" {word} ".join(value.code for value in kept) + ")",
        truth=decisive if kept[-1].truth is decisive else None,
        is_built=any(value.is_built for value in kept),
    )


def _compare(name: str, left: Value, right: Value) -> Value:
    sign, compare = _COMPARISONS[name]
    kinds = {left.kind, right.kind}
    constants = (left.constant, right.constant)
    is_equality = name in ("eq", "ne")
    if is_equality and Kind.MISSING in kinds:
        are_both_nil = kinds <= {Kind.MISSING, Kind.EMPTY}
        return literal(are_both_nil if name == "eq" else not are_both_nil)
    is_comparable = (
        kinds == {Kind.NUMBER}
        or (is_equality and kinds in ({Kind.TEXT}, {Kind.BOOLEAN}))
        or (kinds == {Kind.LENGTH, Kind.NUMBER} and 0 in constants)
    )
    if not is_comparable:
        raise Untranslatable(f"applies `{name}` to {left.kind.value} and {right.kind.value}")
    if None not in constants:
        return literal(compare(*constants))
    if any(isinstance(text, str) and re.search(r"[<\[]", text) for text in constants):
        raise Untranslatable("compares text with what may be a control token")
    return Value(Kind.BOOLEAN, f"({left.code} {sign} {right.code})")


def _print(values: Sequence[Value]) -> Value:
    """Go puts a space between two operands if neither is a string."""
    parts: list[Value] = []
    for value in values:
        if parts and Kind.TEXT not in (parts[-1].kind, value.kind):
            parts.append(literal(" "))
        parts.append(value)
    return _join(parts)


def _printf(pattern: str, values: Sequence[Value]) -> Value:
    parts = []
    unused = list(values)
    verbs = {Kind.TEXT: ("%s", "%v"), Kind.NUMBER: ("%d", "%v"), Kind.BOOLEAN: ("%t", "%v")}
    for piece in re.findall("(?s)(?:[^%]|%%)+|%.?", pattern):
        if piece[0] != "%" or piece.startswith("%%"):
            parts.append(literal(piece.replace("%%", "%")))
        elif unused and piece in verbs.get(unused[0].kind, ()):
            parts.append(unused.pop(0))
        else:
            raise Untranslatable(f"uses {piece!r} in `printf`")
    if unused or len(pattern) > 1024:
        raise Untranslatable("gives `printf` too much")
    return _join(parts)


def _join(parts: Sequence[Value]) -> Value:
    if sum(part.is_built for part in parts) > 1:  # the text could double with each message
        raise Untranslatable("joins one variable's text to another's")
    code = " ~ ".join(['""', *map(as_text, parts)])
    return Value(Kind.TEXT, f"({code})", is_built=True)
