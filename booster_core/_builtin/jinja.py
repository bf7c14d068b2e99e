"""Jinja as Hugging Face sets it up for chat templates."""

import json
import re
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


def compile_template(source: str) -> jinja2.Template:
    if "{{" not in source and "{%" not in source:
        raise jinja2.TemplateSyntaxError("it has no Jinja tags, so it cannot show messages", 1)
    environment = ImmutableSandboxedEnvironment(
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
    """Unlike Jinja's own filter, it does not escape HTML."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, **more)
    if ensure_ascii:  # all but the noncharacters that mark users' text
        text = re.sub("[^\0-\x7e\ufdd0-\ufdd2]+", lambda found: json.dumps(found[0])[1:-1], text)
    return text
