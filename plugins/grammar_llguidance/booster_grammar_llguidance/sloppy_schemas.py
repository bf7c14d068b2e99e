"""Rewrites the sloppy schemas that real generators write as the JSON Schema that they mean.

MCP servers come in every language. Go writes null for what is unset, PHP an empty list for an
empty object, Python its own names of types, and OpenAPI 3.0 and draft 4 have keywords of their
own. A schema that is right already comes back unchanged, with its keys in the same order.
"""

import json
import re
from typing import Any

from .json_schema import BRANCHES, BY_NAME, JSON_TYPES, Schema

_TYPE_NAMES = {
    **{name: name for name in JSON_TYPES},
    **dict.fromkeys(("str", "text"), "string"),
    **dict.fromkeys(("int", "int32", "int64", "long"), "integer"),
    **dict.fromkeys(("float", "float32", "float64", "double", "decimal"), "number"),
    **dict.fromkeys(("list", "tuple", "set"), "array"),
    **dict.fromkeys(("dict", "map"), "object"),
    "bool": "boolean",
    "none": "null",
    "nonetype": "null",
}
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")


def repaired(schema: Schema) -> Schema:
    """A copy of the schema, in which each node is spelt as JSON Schema wants it."""
    node = {k: v for k, v in schema.items() if v is not None or k in ("const", "default")}
    _repair_required(node)
    _repair_type(node)
    _repair_enum(node)
    _repair_numbers(node)
    if "description" in node and not isinstance(node["description"], str):
        node["description"] = json.dumps(node["description"], ensure_ascii=False)
    _repair_subschemas(node)
    return node


def _repair_required(node: Schema) -> None:
    """Draft 3 has `required: true` in each property, and not a list of names beside them."""
    given = node.get("required")
    listed = given if isinstance(given, list) else [given]
    names = [name for name in listed if isinstance(name, str)]
    if isinstance(properties := node.get("properties"), dict):
        for name, member in properties.items():
            if isinstance(member, dict) and member.get("required") is True:
                names.append(name)
    if names or given == []:
        node["required"] = list(dict.fromkeys(names))
    else:
        node.pop("required", None)


def _repair_type(node: Schema) -> None:
    if "type" not in node:
        return
    kinds = _json_types(node["type"])
    if not kinds:
        del node["type"]
        return
    if node.get("nullable") is True and "null" not in kinds:
        kinds.append("null")
        if isinstance(node.get("enum"), list) and node["enum"] and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    node["type"] = kinds if len(kinds) > 1 or isinstance(node["type"], list) else kinds[0]


def _json_types(given: object) -> list[str]:
    """The types meant by `String`, `List[int]` or `integer, string`. Empty if one is unknown."""
    if isinstance(given, str) and given.endswith("[]"):
        return ["array"]
    if isinstance(given, str):
        # Ollama's Python SDK joins a set, whose changing order would defeat the prefix cache.
        given = sorted(re.split(" ?[,|] ?", given.partition("[")[0]))
    if not isinstance(given, list):
        return []
    kinds = [_TYPE_NAMES.get(str(name).strip().lower(), "") for name in given]
    return list(dict.fromkeys(kinds)) if all(kinds) else []


def _repair_enum(node: Schema) -> None:
    values = node.get("enum")
    if not (isinstance(values, list) and values):
        node.pop("enum", None)
        return
    if "type" not in node:
        return
    kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
    python_types = {one for kind in kinds for one in JSON_TYPES[kind]}
    if any(type(value) in python_types for value in values):
        return
    # No value has the node's type. Beside a list's type, the values are meant for its items.
    if "array" in kinds:
        items = node.get("items")
        node["items"] = (items if isinstance(items, dict) else {}) | {"enum": node.pop("enum")}
    else:
        del node["type"]


def _repair_numbers(node: Schema) -> None:
    for key in _NUMBERS:
        if isinstance(node.get(key), str) and _JSON_NUMBER.fullmatch(node[key]):
            node[key] = json.loads(node[key])
    # In draft 4 and OpenAPI 3.0, the exclusive form is a flag on the inclusive one.
    for flag, bound in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)


def _repair_subschemas(node: Schema) -> None:
    for key in node.keys() & BY_NAME:
        named = node[key] if isinstance(node[key], dict) else {}
        node[key] = {name: _subschema(member) for name, member in named.items()}
    for key in node.keys() & {*BRANCHES, "prefixItems", "items"}:
        if node[key] == []:
            del node[key]
        elif isinstance(node[key], list):
            node[key] = [_subschema(member) for member in node[key]]
        else:
            node[key] = _subschema(node[key]) if key == "items" else [_subschema(node[key])]
    if "additionalProperties" in node:
        node["additionalProperties"] = _subschema(node["additionalProperties"])


def _subschema(given: Any) -> Schema | bool:
    """In place of a schema, some write only its type or its description."""
    if isinstance(given, bool):
        return given
    if isinstance(given, str):
        return repaired({"type" if _json_types(given) else "description": given})
    return repaired(given) if isinstance(given, dict) else {}
