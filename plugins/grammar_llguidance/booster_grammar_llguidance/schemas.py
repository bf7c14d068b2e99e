"""Prepares a JSON Schema for llguidance, and words its refusals."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from .rewrites import Schema, definition, rewrite, rewrite_dates

# With the spacing fixed, all that lies between two values is forced, and costs no step.
_LAYOUT = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "json_allow_general_unicode_escapes": False,
}
_LENIENT = {"lenient": True, "coerce_one_of": True}
_NOTES = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema", "$id"}
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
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
    " range": ("minimum or maximum", None),
    "regex": ("pattern", None),
}


def directive(schema: Schema, checks: list[str], *, strict: bool) -> str:
    """Lark's `%json` for the schema. It adds to `checks` any other that must compile too."""
    schema = prepared(schema, checks, strict=strict)
    for node in _reachable(schema):
        rewrite_dates(node)
    return f"%json {json.dumps(schema)}"


def prepared(schema: Schema, checks: list[str], *, strict: bool) -> Schema:
    """A copy of the schema, as it is to be enforced.

    An object that lists its properties gets no others, unless it says that it may. Whether the
    branches of `oneOf` overlap is judged before that, as a validator would.
    """
    schema = dict(json.loads(json.dumps(schema)))
    nodes = _reachable(schema)
    for node in nodes:
        if not strict:
            node.pop("minProperties", None)
            if _BEYOND_REGULAR.search(str(node.get("pattern", ""))):
                del node["pattern"]
        rewrite(node, schema)
    schema["x-guidance"] = _LAYOUT if strict else _LAYOUT | _LENIENT
    if strict and any("oneOf" in node for node in nodes):
        checks.append(f"%json {json.dumps(schema)}")
    if not any(map(_merges, nodes)):
        for node in nodes:
            if lists_all_properties(node):
                node["additionalProperties"] = False
    return schema


def member_schema(member: object, schema: Schema) -> Schema:
    """A part of a schema, with the definitions that it may refer to."""
    if "$ref" not in json.dumps(member):
        return {"allOf": [member]}
    whole = {key: value for key, value in schema.items() if key != "$id"}
    shared = {key: whole.pop(key) for key in _DEFINITIONS if key in whole}
    parts = json.loads(json.dumps({"allOf": [member], **shared, "anyOf": [whole]}))
    refers_to_whole = False
    for node in _walk(parts):
        target = str(node.get("$ref"))
        if target[:2] in ("#", "#/") and target.split("/")[1:2] not in ([key] for key in shared):
            node["$ref"], refers_to_whole = f"#/$defs/the-whole{target[1:]}", True
    (whole,) = parts.pop("anyOf")
    if refers_to_whole:
        parts["$defs"] = {**parts.get("$defs", {}), "the-whole": whole}
    result: Schema = parts
    return result


def resolved(node: object, schema: Schema) -> Schema:
    """A node without its notes. If it is only a reference to a definition, that one."""
    if not isinstance(node, dict):
        return {}
    if _without_notes(node).keys() - _DEFINITIONS == {"$ref"}:
        node = definition(node, schema)
    return _without_notes(node)


def _without_notes(node: Schema) -> Schema:
    return {k: v for k, v in node.items() if k not in _NOTES and not k.startswith("x-")}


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


def _reachable(schema: Schema) -> list[Schema]:
    """The schemas in it, and those that it refers to in other places, such as `#/components`."""
    found: dict[int, Schema] = {}
    waiting: list[object] = [schema]
    while waiting:
        start = waiting.pop()
        if not isinstance(start, dict) or id(start) in found:
            continue
        for node in _walk(start):
            if id(node) not in found:
                found[id(node)] = node
                waiting.append(_target(node.get("$ref"), schema))
    return list(found.values())


def _target(reference: object, schema: Schema) -> object:
    """What a JSON pointer within the schema leads to, or None."""
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    node: object = schema
    for step in unquote(reference).split("/")[1:]:
        if isinstance(node, dict):
            node = node.get(step.replace("~1", "/").replace("~0", "~"))
        elif isinstance(node, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(node):
            node = node[int(step)]
        else:
            return None
    return node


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


def _merges(node: Schema) -> bool:
    """Whether it lays two descriptions over one object, so that neither lists all properties."""
    parts = node.get("allOf")
    layers = len(parts) if isinstance(parts, list) else 0
    layers += sum(key in node for key in ("$ref", "anyOf", "oneOf"))
    return layers + bool(node.keys() & {"properties", "required", *_OPEN}) > 1


def lists_all_properties(node: Schema) -> bool:
    listed, required = node.get("properties"), node.get("required", [])
    if not isinstance(listed, dict) or not isinstance(required, list) or node.keys() & _OPEN:
        return False
    return all(isinstance(name, str) and name in listed for name in required)
