"""Helpers with which a frontend describes its routes as OpenAPI operations."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, TypeAdapter

Json = dict[str, Any]

# pydantic leaves its own names on a bound that follows a validator, as on an optional Int.
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def schema_of(shape: Any = dict, /, **fields: object) -> Json:
    """The JSON Schema of `shape`, without references. `fields` add or replace properties.

    A shape is a type that pydantic knows and that is not recursive, a schema, a tuple of shapes
    for any one of them, or a list of shapes for an array of them.
    """
    if isinstance(shape, Mapping):
        schema = dict(shape)
    elif isinstance(shape, tuple):
        schema = {"anyOf": list(map(schema_of, shape))} if len(shape) > 1 else schema_of(shape[0])
    elif isinstance(shape, list):
        schema = {"type": "array", "items": schema_of(tuple(shape))}
    elif shape is dict:
        schema = {"type": "object"}
    else:
        schema = TypeAdapter(shape).json_schema()
        schema = _inlined(schema, schema.pop("$defs", {}))
    if fields:
        added = {name: schema_of(field) for name, field in fields.items()}
        schema["properties"] = schema.get("properties", {}) | added
    return schema


def _inlined(node: Any, definitions: Json) -> Any:
    """Resolve references, and drop class names and docstrings, which are not meant for clients."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    # A property may be named like a keyword, so each test below also looks at the value.
    inlined = {}
    for key, value in node.items():
        is_label = key in ("$ref", "title", "description") and isinstance(value, str)
        if key in _BOUNDS and isinstance(value, int | float):
            inlined[_BOUNDS[key]] = value
        elif not is_label and (key, value) != ("default", None):
            inlined[key] = _inlined(value, definitions)
    return inlined


def describe_route(
    summary: str,
    *,
    body: object = None,
    example: object = None,
    query: type[BaseModel] | None = None,
    answer: object = None,
    streams: str | None = None,
) -> Json:
    """An OpenAPI operation. `body` and `answer` are JSON of these shapes, as in `schema_of`.

    `streams` is the media type of the answer when it is a stream.
    """
    operation: Json = {"summary": summary}
    if query:
        schema = schema_of(query)
        required = schema.get("required", ())
        operation["parameters"] = [
            {"name": name, "in": "query", "schema": field, "required": name in required}
            for name, field in schema["properties"].items()
        ]
    if body is not None:
        sent: Json = {"schema": schema_of(body)}
        if example is not None:
            sent["example"] = example
        operation["requestBody"] = {"required": True, "content": {"application/json": sent}}
    success: Json = {"description": "The answer."}
    if answer is not None:
        success["content"] = {"application/json": {"schema": schema_of(answer)}}
    if streams:
        success.setdefault("content", {})[streams] = {}
    return operation | {"responses": {"200": success}}
