"""A Modelfile's Go template is translated to a Jinja chat template that gives Ollama's prompts.

Ollama runs a template that reads `.Messages` once, on the whole conversation. It runs any other
once for each turn, on `.System`, `.Prompt` and `.Response`. The Jinja here does the same.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from .go_syntax import Access, Block, Node, Pipeline, parse
from .go_to_jinja import write_jinja
from .go_values import EMPTY, Kind, Untranslatable, Value, literal

_MAX_CHARACTERS = 32 * 1024
_MAX_JINJA_CHARACTERS = 256 * 1024
_DEFAULT = re.compile(r"\s*(\{\{\s*\.Prompt\s*\}\}\s*)?")
_RESPONSE = Pipeline(((Access(".", ("Response",)),),))

# Branches on these fields are not translated. The Jinja says so in a leading comment, and the
# store then prefers a GGUF file's own template that has the feature.
_OMITTED = {
    "tools": {"tools", "toolcalls"},
    "reasoning": {"think", "thinking", "thinklevel", "isthinkset"},
}
_NO_THINKING = {"Think": literal(False), "IsThinkSet": literal(False), "ThinkLevel": literal("")}
_CONVERSATION_DATA = _NO_THINKING | {
    "System": Value(Kind.TEXT, "v.system"),
    "Messages": Value(Kind.MESSAGES, "v.messages", truth=True),
    "Response": literal(""),
    "Tools": EMPTY,
}
_TURN_DATA = _NO_THINKING | {
    "System": Value(Kind.TEXT, "v.system"),
    "Prompt": Value(Kind.TEXT, "v.user"),
    "Response": Value(Kind.TEXT, "v.assistant"),
}

_MERGE_NEIGHBOURS = r"""{% set v = namespace(
  messages=[], parts=[], system="", user="", assistant="") %}
{% for m in messages %}
{% set v.parts = v.parts + [m.content] %}
{% if loop.last or m.role == "tool" or loop.nextitem.role != m.role %}
{% set v.messages = v.messages + [{"role": m.role, "content": v.parts|join("\n\n")}] %}
{% set v.parts = [] %}
{% endif %}
{% endfor %}"""
_JOIN_SYSTEM = r"""{% set v.system = v.messages|selectattr("role", "eq", "system")
  |join("\n\n", attribute="content") %}"""
_BEFORE_TURN = """{% for m in v.messages %}
{% if m.role == "system" and (v.user or v.assistant) or m.role == "user" and v.assistant %}"""
_AFTER_TURN = """{% set v.system = "" %}{% set v.user = "" %}{% set v.assistant = "" %}
{% endif %}
{% if m.role == "system" %}{% set v.system = m.content %}
{% elif m.role == "user" %}{% set v.user = m.content %}
{% elif m.role == "assistant" %}{% set v.assistant = m.content %}
{% endif %}
{% endfor %}"""


@dataclass(frozen=True)
class Translation:
    """The result of translating one Go template."""

    jinja: str | None = None
    """None leaves the GGUF file's own template in use."""
    warnings: tuple[str, ...] = ()
    shows_system: bool = True
    problem: str | None = None
    """Why there is no translation."""


def translate(source: str) -> Translation:
    if len(source) > _MAX_CHARACTERS:
        return _fall_back(f"is longer than {_MAX_CHARACTERS} characters")
    return Translation() if _DEFAULT.fullmatch(source) else _translate(source)


@lru_cache(maxsize=64)
def _translate(source: str) -> Translation:
    if re.search("[\ud800-\udfff]", source):
        return _fall_back("holds half a character")
    try:
        nodes = parse(source)
        names = {name.lower() for name in _field_names(nodes)}
        if "messages" in names:
            body, read = write_jinja(nodes, _CONVERSATION_DATA)
            lines = [_MERGE_NEIGHBOURS, _JOIN_SYSTEM, *body]
        else:
            nodes = nodes if "response" in names else [*nodes, _RESPONSE]
            turn, _ = write_jinja(nodes, _TURN_DATA)
            last, read = write_jinja(_cut_after_response(nodes)[0], _TURN_DATA)
            lines = [_MERGE_NEIGHBOURS, _BEFORE_TURN, *turn, _AFTER_TURN, *last]
    except Untranslatable as error:
        return _fall_back(str(error))
    shows_prompt = "Prompt" in read and "messages" not in names
    if "Messages" not in read and not shows_prompt:
        return _fall_back("shows neither .Prompt nor .Messages")
    jinja = "\n".join(lines)
    if len(jinja) > _MAX_JINJA_CHARACTERS:
        return _fall_back("has too many actions")
    if omitted := [feature for feature, fields in _OMITTED.items() if fields & names]:
        jinja = f"{{# omits: {', '.join(omitted)} #}}{jinja}"
    return Translation(jinja, shows_system=bool(read & {"System", "Messages"}))


def _fall_back(problem: str) -> Translation:
    instead = "the GGUF file's own chat template is used in its place"
    warning = f"TEMPLATE is not honoured, as it {problem}; {instead}"
    return Translation(warnings=(warning,), problem=problem)


def _field_names(nodes: Sequence[Node]) -> Iterator[str]:
    """Yield the fields that a template names, in any branch. Ollama picks its mode by them."""
    for node in nodes:
        if isinstance(node, Block):
            yield from _field_names([node.pipeline, *node.body, *node.otherwise])
        elif isinstance(node, Pipeline):
            for operand in (operand for command in node.commands for operand in command):
                if isinstance(operand, Access) and isinstance(operand.start, Pipeline):
                    if not operand.fields:
                        yield from _field_names([operand.start])
                elif isinstance(operand, Access):
                    yield from operand.fields


def _cut_after_response(nodes: Sequence[Node]) -> tuple[list[Node], bool]:
    """Cut the last turn after `.Response`, where the model goes on. Say whether it was found."""
    for at, node in enumerate(nodes):
        if isinstance(node, Block):
            body, found = _cut_after_response(node.body)
            otherwise: list[Node] = []
            if not found:
                otherwise, found = _cut_after_response(node.otherwise)
            if found:
                return [*nodes[:at], replace(node, body=body, otherwise=otherwise)], True
        elif isinstance(node, Pipeline) and "Response" in _field_names([node]):
            if node.commands == _RESPONSE.commands:
                return [*nodes[: at + 1]], True
            if node.commands != ((Access("$", ("Response",)),),):  # Ollama does not cut there
                raise Untranslatable("uses .Response otherwise than as {{ .Response }}")
    return list(nodes), False
