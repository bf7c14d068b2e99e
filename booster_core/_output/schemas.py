"""Prepares a JSON Schema for llguidance, and words its refusals."""

import json
import re
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

# With the spacing fixed, all that lies between two values is forced, and costs no step.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_LENIENT = {"lenient": True, "coerce_one_of": True}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_IN_PLACE = ("items", "prefixItems", "additionalItems", "additionalProperties")
_BRANCHES = ("anyOf", "oneOf", "allOf")
_OPEN = {"additionalProperties", "patternProperties", "minProperties"}
_BEYOND_REGULAR = re.compile(r"\(\?<?[=!]|\\[1-9bBk]")
# What llguidance says, where that does not name the keyword.
_KEYWORDS = {
    "oneOf constraints": ("oneOf", "its branches may overlap; use anyOf"),
    "Unknown format": ("format", None),
    "Invalid type": ("type", None),
    "Pointer ": ("$ref", None),
    "Resource ": ("$ref", "only references within the schema are followed"),
    "regex": ("pattern", None),
}


def directives(schema: Schema, *, strict: bool) -> list[str]:
    """Lark's `%json` for the schema. All must compile, and the last is the one to use.

    An object that lists its properties gets no others, unless it says that it may. Whether the
    branches of `oneOf` overlap is judged before that, as a validator would.
    """
    schema = json.loads(json.dumps(schema))
    nodes = list(_walk(schema))
    for node in nodes:
        _drop_what_asks_nothing(node)
        if not strict and _BEYOND_REGULAR.search(str(node.get("pattern", ""))):
            del node["pattern"]
    schema["x-guidance"] = _LAYOUT if strict else _LAYOUT | _LENIENT
    as_given = [_directive(schema)] if any("oneOf" in node for node in nodes) else []
    if not any(map(_merges, nodes)):
        for node in nodes:
            if _lists_all_properties(node):
                node["additionalProperties"] = False
    return [*as_given, _directive(schema)]


def member_schema(schema: Schema, name: str | None) -> Schema:
    """That of one property, or of any other, with the definitions that it may refer to."""
    whole = json.loads(json.dumps(schema))
    for node in _walk(whole):
        if isinstance(target := node.get("$ref"), str) and target[:2] in ("#", "#/"):
            node["$ref"] = "#/$defs/whole" + target[1:]
    whole.pop("$id", None)
    member = whole.get("additionalProperties") if name is None else whole["properties"].get(name)
    definitions = {"member": True if member is None else member}
    if "$ref" in json.dumps(member):
        definitions["whole"] = whole
    return {"$ref": "#/$defs/member", "$defs": definitions}


def resolved(node: object, schema: Schema) -> Schema:
    """What a node stands for, if it is only a reference to one of the schema's definitions."""
    match node:
        case {"$ref": str(target), **rest} if rest.keys() <= {"description", "title", "default"}:
            for key in ("$defs", "definitions"):
                found = schema.get(key)
                name = target.removeprefix(f"#/{key}/")
                if isinstance(found, dict) and isinstance(found.get(name), dict):
                    return dict(found[name])
    return node if isinstance(node, dict) else {}


def explain(error: str) -> str:
    """llguidance's complaint about a schema, as a sentence that names the keyword."""
    cause = error.partition("JSON schema: ")[2] or error
    if cause.startswith("Unimplemented keys: "):
        keywords = ", ".join(re.findall(r'"(.*?)"', cause))
        return f"the keyword {keywords} cannot be enforced; leave it out"
    for phrase, (keyword, reason) in _KEYWORDS.items():
        if phrase in cause:
            return f"the keyword {keyword} cannot be enforced here: {reason or cause}"
    return f"the schema cannot be enforced: {cause}"


def _directive(schema: Schema) -> str:
    return f"%json {json.dumps(schema)}"


def _walk(node: object) -> Iterator[Schema]:
    """The schema and those in it. Values, such as an enum's, are not schemas."""
    if isinstance(node, list):
        for item in node:
            yield from _walk(item)
    elif isinstance(node, dict):
        yield node
        for key in _BY_NAME:
            if isinstance(named := node.get(key), dict):
                yield from _walk(list(named.values()))
        for key in (*_IN_PLACE, *_BRANCHES):
            yield from _walk(node.get(key))


def _drop_what_asks_nothing(node: Schema) -> None:
    node.pop("x-guidance", None)  # it could turn enforcement off
    if node.get("uniqueItems") is False:
        del node["uniqueItems"]
    if node.get("propertyNames") in (True, {}, {"type": "string"}):
        del node["propertyNames"]


def _merges(node: Schema) -> bool:
    """Whether it lays two descriptions over one object, so that neither lists all properties."""
    parts = node.get("allOf")
    layers = len(parts) if isinstance(parts, list) else 0
    layers += sum(key in node for key in ("$ref", "anyOf", "oneOf"))
    return layers + bool(node.keys() & {"properties", "required", *_OPEN}) > 1


def _lists_all_properties(node: Schema) -> bool:
    listed, required = node.get("properties"), node.get("required", [])
    if not isinstance(listed, dict) or not isinstance(required, list) or node.keys() & _OPEN:
        return False
    return all(isinstance(name, str) and name in listed for name in required)
