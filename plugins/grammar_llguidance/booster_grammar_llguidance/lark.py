"""Writes the grammar of an output constraint, in llguidance's dialect of Lark."""

import json
import re
from functools import lru_cache

from llguidance import regex_to_lark
from llguidance.gbnf_to_lark import gbnf_to_lark

from booster_core import Constraint

from .json_schema import MAX_PATTERN_CHARACTERS, json_rule

# The time to convert GBNF grows with the square of its length, and of its rules.
_MAX_GBNF_CHARACTERS, _MAX_GBNF_RULES = 32768, 1000
_GBNF_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")


def literal(text: str) -> str:
    """Lark for exactly this text."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def pattern(regex: str) -> str:
    r"""Lark for a regular expression. `\d` and `\w` are ASCII, as in JSON Schema."""
    return f"/{regex_to_lark(regex, 'dw')}/" if regex else '""'


def constraint_grammar(constraint: Constraint, checks: list[str], *, leading_space: bool) -> str:
    """Raises ValueError for GBNF that is faulty, and for it or a regex that is too long."""
    lead = '" "? ' if leading_space else ""
    if constraint.json_schema is not None:
        rule = json_rule(constraint.json_schema, checks)
        return f"start: {lead}answer\nanswer: {rule}"
    if constraint.choice is not None:
        return f"start: ANSWER\nANSWER: {lead}({' | '.join(map(literal, constraint.choice))})"
    if constraint.regex is not None:
        if len(constraint.regex) > MAX_PATTERN_CHARACTERS:
            raise ValueError(f"it has more than {MAX_PATTERN_CHARACTERS} characters; shorten it")
        return f"start: {pattern(constraint.regex)}"
    source = constraint.grammar or ""
    if len(source) > _MAX_GBNF_CHARACTERS or source.count("::=") > _MAX_GBNF_RULES:
        limits = f"{_MAX_GBNF_CHARACTERS} characters or {_MAX_GBNF_RULES} rules"
        raise ValueError(f"it has more than {limits}; shorten it")
    return _from_gbnf(source)


@lru_cache(16)
def _from_gbnf(source: str) -> str:
    source = _GBNF_ESCAPE.sub(_plain_escape, source.removeprefix("\ufeff").replace("\r\n", "\n"))
    try:
        lark = gbnf_to_lark(source + "\n")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except Exception as error:  # the converter has no error class of its own
        raise ValueError(" ".join(str(error).split())[:300]) from None
    # Each terminal takes all that it can and never gives back, so `[a-z]+ "s"` could not end.
    # A grammar without recursion is exact as one terminal.
    rules = re.findall(r"^([a-z]\w*):", lark, re.MULTILINE)
    body = re.sub(r'"(?:\\.|[^"\\])*"|/(?:\\.|[^/\\])*/', "", lark)
    if rules == ["start"] and len(re.findall(r"\bstart\b", body)) == 1:
        return re.sub("^start:", "start: WHOLE_ANSWER_\nWHOLE_ANSWER_:", lark, flags=re.MULTILINE)
    return lark


def _plain_escape(found: re.Match[str]) -> str:
    """Respell an escape that the converter would mangle, in a form that it passes on."""
    escape = found[1]
    if len(escape) > 1:
        code = int(escape[1:], 16)
        return chr(min(code, 0x110000)) if code > 0xFF else f"\\x{code:02x}"
    return f"\\x{ord(escape):02x}" if escape in "[]-" else found[0]
