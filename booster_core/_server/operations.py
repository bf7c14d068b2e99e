"""How a frontend writes its part of the OpenAPI description."""

from collections.abc import Mapping
from typing import Any, cast

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

Json = dict[str, Any]

# pydantic leaves its own names on a bound that follows a validator, as on an optional Int.
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(shape: object = dict, /, **fields: object) -> Json:
    """The JSON Schema of `shape`, without references. `fields` add or replace properties.

    A shape is a type that pydantic knows and that does not hold itself, a schema, a tuple of
    shapes for any one of them, or a list of shapes for an array of them.
    """
    if isinstance(shape, Mapping):
        schema = dict(shape)
    elif isinstance(shape, tuple):
        schema = {"anyOf": list(map(schema_of, shape))} if shape[1:] else schema_of(shape[0])
    elif isinstance(shape, list):
        schema = {"type": "array", "items": schema_of(tuple(shape))}
    elif shape is dict:
        schema = {"type": "object"}
    else:
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, shape))
        schema = adapter.json_schema(schema_generator=_Untitled)
        schema = _inlined(schema, schema.pop("$defs", {}))
    if fields:
        added = {name: schema_of(field) for name, field in fields.items()}
        schema["properties"] = schema.get("properties", {}) | added
    return schema


def _inlined(node: Any, definitions: Json) -> Any:
    """Without classes' names and docstrings too, which are not written for clients."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    return {
        _BOUNDS.get(key, key) if isinstance(value, int | float) else key: _inlined(
            value, definitions
        )
        for key, value in node.items()
        if not (key in ("$ref", "title", "description") and isinstance(value, str))
        and (key, value) != ("default", None)
    }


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
        operation["parameters"] = [
            {"name": name, "in": "query", "schema": one}
            | {"required": name in schema.get("required", ())}
            for name, one in schema["properties"].items()
        ]
    if body is not None:
        sent = {"schema": schema_of(body)} | ({} if example is None else {"example": example})
        operation["requestBody"] = {"required": True, "content": {"application/json": sent}}
    content = {} if answer is None else {"application/json": {"schema": schema_of(answer)}}
    if streams:
        content[streams] = {}
    done = {"description": "The answer."} | ({"content": content} if content else {})
    return operation | {"responses": {"200": done}}
