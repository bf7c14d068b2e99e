"""Jinja as Hugging Face sets it up for chat templates."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _GenerationTag(Extension):
    """`{% generation %}` marks the model's turns for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body, lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Kimi's templates keep a queue in a list. That is safe, as each render has its own lists."""

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        is_queue_method = isinstance(obj, list) and attr in ("append", "pop")
        return is_queue_method or super().is_safe_attribute(obj, attr, value)


def compile_template(source: str) -> jinja2.Template:
    if "{{" not in source and "{%" not in source:
        raise jinja2.TemplateSyntaxError("it has no Jinja tags, so it cannot show messages", 1)
    environment = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def _refuse(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _to_json(
    value: object, ensure_ascii: bool = False, indent: int | None = None, **more: Any
) -> str:
    """The `tojson` filter. Unlike Jinja's own, it does not escape HTML."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=_as_list, **more)
    if ensure_ascii:  # all but the noncharacters that mark users' text
        text = re.sub("[^\0-\x7e\ufdd0-\ufdd2]+", lambda found: json.dumps(found[0])[1:-1], text)
    return text


def _as_list(value: object) -> list[object]:
    """Filters such as `map` make generators, which templates pass on as if they were lists."""
    if not isinstance(value, Iterator):
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")
    return list(value)
