"""Moves into descriptions what a template cannot show of a tool's schema.

Some templates write a tool as a TypeScript or Python signature, which has no place for a keyword
such as `uniqueItems`. If the grammar cannot enforce it either, nothing would tell the model of it.
A few templates even fail on a schema that their authors did not think of.
"""

import json
from collections.abc import Iterator

from booster_core import Tool
from booster_grammar_llguidance.json_schema import BRANCHES, DEFINITIONS
from booster_grammar_llguidance.shapes import UNENFORCEABLE
from booster_grammar_llguidance.sloppy_schemas import repaired

_LIMITS = UNENFORCEABLE | {"pattern", "format", "minProperties", "maxProperties"}
_MAX_PATH_CHARACTERS = 100  # each line repeats the names of the nodes above it


def describe_limits(schema: object, path: str = "") -> Iterator[str]:
    """A line for each node of a repaired schema that has such limits."""
    if not isinstance(schema, dict):
        return
    path = path[-_MAX_PATH_CHARACTERS:]
    if limits := {key: value for key, value in schema.items() if key in _LIMITS}:
        yield f"Limits of {path or 'the arguments'}: {json.dumps(limits, ensure_ascii=False)}"
    for name, member in schema.get("properties", {}).items():
        yield from describe_limits(member, f"{path}.{name}" if path else name)
    yield from describe_limits(schema.get("items"), f"{path}[]")
    for key in BRANCHES:
        for branch in schema.get(key, ()):
            yield from describe_limits(branch, path)
    for key in DEFINITIONS:
        for name, member in schema.get(key, {}).items():
            yield from describe_limits(member, name)


def with_schema_in_description(tool: Tool) -> Tool:
    """The tool with parameters that any template can show. Calls are still held to the original."""
    schema = repaired(tool.parameters)
    member = {"type": "string", "description": "Of the type that the schema gives."}
    properties = dict.fromkeys(schema.get("properties", ()), member)
    plain = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    written = json.dumps(schema, ensure_ascii=False)
    description = f"{tool.description}\nThe JSON Schema of the arguments: {written}".lstrip()
    return tool.model_copy(update={"description": description, "parameters": plain})
