"""Prepares a JSON Schema for llguidance, and explains why one cannot be enforced.

Some nodes are rewritten, so that llguidance enforces them rightly or at all. Each rewrite allows
the same values or fewer, so an answer still fits the schema as it was given.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

JSON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "object": (dict,),
    "array": (list,),
}
MAX_PATTERN_CHARACTERS = 8192  # compiling takes time and memory with the square of the length
_MAX_EXACT_INTEGER = 2**53 - 1  # llguidance reads numbers as doubles
# These formats say how a string is used, and any string fits them.
_HINT_FORMATS = ("path", "file-path", "directory-path", "binary", "password")
_NARROWER_FORMATS = {"uri-reference": "uri", "iri": "uri", "iri-reference": "uri", "url": "uri"}
_UUID4 = "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"

# llguidance's own formats allow 29 February in any year, the year 0000, and a 60th second in any
# minute. Date parsers refuse all three.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_MULTIPLE_OF_FOUR = "(?:0[48]|[2468][048]|[13579][26])"  # from 04 to 96
_LEAP_YEAR = f"(?:[0-9]{{2}}{_MULTIPLE_OF_FOUR}|{_MULTIPLE_OF_FOUR}00)"
_MONTH_AND_DAY = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)"
    "|(?:0[13578]|1[02])-31)"
)
_DATE = f"(?:{_YEAR}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_HOUR_AND_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_HOUR_AND_MINUTE}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{_HOUR_AND_MINUTE})"
DATE_FORMATS = {"date": _DATE, "time": _TIME, "date-time": f"{_DATE}T{_TIME}"}

# With the spacing fixed, all text between two values is forced, and needs no decode step.
_LAYOUT = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "json_allow_general_unicode_escapes": False,
}
DEFINITIONS = ("$defs", "definitions")
BY_NAME = ("properties", "patternProperties", *DEFINITIONS)
IN_PLACE = ("items", "prefixItems", "additionalItems", "additionalProperties")
BRANCHES = ("anyOf", "oneOf", "allOf")
_OPEN_OBJECT = {"additionalProperties", "patternProperties", "minProperties"}
# For llguidance's messages that name no keyword: a phrase in each, the keyword, and a reason.
_KEYWORDS = {
    "oneOf constraints": ("oneOf", "its branches may overlap; use anyOf"),
    "Unknown format": ("format", None),
    "Invalid type": ("type", None),
    "Pointer ": ("$ref", None),
    "Resource ": ("$ref", "only references within the schema are followed"),
    " range": ("minimum or maximum", None),
    "regex": ("pattern", None),
}


class GrammarError(ValueError):
    """A grammar cannot be compiled. The message is usually llguidance's own."""


class SchemaError(ValueError):
    """A schema cannot be enforced. The message is ready for the user."""


class UnenforceableKeyword(SchemaError):
    """A SchemaError that is due to one keyword."""

    def __init__(self, keyword: str, problem: str) -> None:
        super().__init__(f"the keyword {keyword} {problem}")


def explain(error: Exception) -> SchemaError:
    """Reword an error from compiling a schema, so that it names the keyword at fault."""
    if isinstance(error, SchemaError):
        return error
    cause = str(error).partition("JSON schema: ")[2] or str(error)
    if cause.startswith("Unimplemented keys: "):
        keywords = ", ".join(re.findall(r'"(.*?)"', cause))
        return UnenforceableKeyword(keywords, "cannot be enforced; leave it out")
    for phrase, (keyword, reason) in _KEYWORDS.items():
        if phrase in cause:
            return UnenforceableKeyword(keyword, f"cannot be enforced here: {reason or cause}")
    return SchemaError(f"the schema cannot be enforced: {cause}")


def json_rule(schema: Schema, checks: list[str]) -> str:
    """Lark's `%json` for the schema. Grammars that must also compile are added to `checks`."""
    schema = prepared(schema, checks)
    for node in reachable(schema):
        # Dates are rewritten only here, since the grammar of bare strings reads `format` itself.
        if regex := DATE_FORMATS.get(str(node.get("format"))):
            del node["format"]
            _add_pattern(node, f"^{regex}$")
    return f"%json {json.dumps(schema)}"


def prepared(schema: Schema, checks: list[str]) -> Schema:
    """A copy of the schema, as it is to be enforced.

    An object that lists its properties gets no others, unless it says that it may. Whether the
    branches of `oneOf` overlap is judged before that, as a validator would.
    """
    schema = dict(json.loads(json.dumps(schema)))
    nodes = reachable(schema)
    for node in nodes:
        _rewrite(node, schema)
    schema["x-guidance"] = _LAYOUT
    if any("oneOf" in node for node in nodes):
        checks.append(f"%json {json.dumps(schema)}")
    if not any(map(_merges_objects, nodes)):
        for node in nodes:
            if lists_all_properties(node):
                node["additionalProperties"] = False
    return schema


def member_schema(member: object, schema: Schema) -> Schema:
    """A part of a schema, with the definitions that it may refer to."""
    if "$ref" not in json.dumps(member):
        return {"allOf": [member]}
    whole = {key: value for key, value in schema.items() if key != "$id"}
    shared = {key: whole.pop(key) for key in DEFINITIONS if key in whole}
    parts: Schema = json.loads(json.dumps({"allOf": [member], **shared, "anyOf": [whole]}))
    refers_to_whole = False
    for node in _subschemas(parts):
        target = str(node.get("$ref"))
        root, _, path = target.partition("/")
        if root == "#" and path.partition("/")[0] not in shared:
            node["$ref"] = f"#/$defs/the-whole{target[1:]}"
            refers_to_whole = True
    (whole,) = parts.pop("anyOf")
    if refers_to_whole:
        parts["$defs"] = {**parts.get("$defs", {}), "the-whole": whole}
    return parts


def definition(node: object, root: Schema) -> Schema:
    """The definition of the root that the node refers to, or else the node itself."""
    if not isinstance(node, dict):
        return {}
    for key in ("$defs", "definitions"):
        name, named = str(node.get("$ref")).removeprefix(f"#/{key}/"), root.get(key)
        if "$ref" in node and isinstance(named, dict) and isinstance(named.get(name), dict):
            found: Schema = named[name]
            return found
    return node


def reachable(schema: Schema) -> list[Schema]:
    """A schema's subschemas, and those that it refers to elsewhere, as in `#/components`."""
    found: dict[int, Schema] = {}
    waiting: list[object] = [schema]
    while waiting:
        start = waiting.pop()
        if not isinstance(start, dict) or id(start) in found:
            continue
        for node in _subschemas(start):
            if id(node) not in found:
                found[id(node)] = node
                waiting.append(follow_pointer(node.get("$ref"), schema))
    return list(found.values())


def follow_pointer(reference: object, schema: Schema) -> object:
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


def _subschemas(node: object) -> Iterator[Schema]:
    """A schema and its subschemas. Values, such as an enum's, are not schemas."""
    if isinstance(node, list):
        for item in node:
            yield from _subschemas(item)
    elif isinstance(node, dict):
        yield node
        for key in BY_NAME:
            if isinstance(named := node.get(key), dict):
                yield from _subschemas(list(named.values()))
        for key in (*IN_PLACE, *BRANCHES):
            yield from _subschemas(node.get(key))


def _merges_objects(node: Schema) -> bool:
    """Whether a node lays two schemas over one object, so that neither lists all properties."""
    parts = node.get("allOf")
    layers = len(parts) if isinstance(parts, list) else 0
    layers += len(node.keys() & {"$ref", "anyOf", "oneOf"})
    describes_object = bool(node.keys() & {"properties", "required", *_OPEN_OBJECT})
    return layers > (0 if describes_object else 1)


def lists_all_properties(node: Schema) -> bool:
    listed, required = node.get("properties"), node.get("required", [])
    if not isinstance(listed, dict) or not isinstance(required, list) or node.keys() & _OPEN_OBJECT:
        return False
    return all(isinstance(name, str) and name in listed for name in required)


def _rewrite(node: Schema, root: Schema) -> None:
    """Change one node in place, or refuse what llguidance would accept and then get wrong."""
    node.pop("x-guidance", None)  # llguidance's options could turn enforcement off
    if node.get("uniqueItems") is False:
        del node["uniqueItems"]
    if node.get("not") in ({}, True):  # zod's word for a value that is absent
        del node["not"]
        node["enum"] = []
    _rewrite_string(node)
    _rewrite_number(node)
    _rewrite_object(node, root)


def _rewrite_string(node: Schema) -> None:
    kind = str(node.get("format"))
    if kind in _HINT_FORMATS:
        del node["format"]
    elif kind in _NARROWER_FORMATS:
        node["format"] = _NARROWER_FORMATS[kind]
    elif kind == "uuid4":
        node["format"] = "uuid"
        _add_pattern(node, _UUID4)
    keyed = node.get("patternProperties")
    patterns = [node.get("pattern"), *(keyed if isinstance(keyed, dict) else ())]
    if any(len(str(pattern)) > MAX_PATTERN_CHARACTERS for pattern in patterns):
        raise UnenforceableKeyword("pattern", f"may have {MAX_PATTERN_CHARACTERS} characters")


def _add_pattern(node: Schema, regex: str) -> None:
    """A node has room for one pattern, so a second goes into its `allOf`."""
    if "pattern" not in node:
        node["pattern"] = regex
    elif isinstance(parts := node.setdefault("allOf", []), list):
        parts.append({"pattern": regex})


def _rewrite_number(node: Schema) -> None:
    for key in ("const", "enum"):
        if _has_huge_integer(node.get(key)):
            raise UnenforceableKeyword(key, "cannot be enforced past 2^53; use a string")
    lows, highs = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")
    bounds = {key: node[key] for key in (*lows, *highs) if type(node.get(key)) in (int, float)}
    for key, bound in bounds.items():
        outwards = 1 if key in highs else -1
        if bound * outwards < -_MAX_EXACT_INTEGER:
            raise UnenforceableKeyword(key, "cannot be enforced past 2^53; use a string")
        if abs(bound) > _MAX_EXACT_INTEGER:
            bounds[key] = node[key] = outwards * _MAX_EXACT_INTEGER
    low = max((bounds[key] for key in lows if key in bounds), default=None)
    high = min((bounds[key] for key in highs if key in bounds), default=None)
    if low is not None and high is not None and 0 < high - low < 1:
        # Within one whole number's span, llguidance lets that number itself through.
        step = 10.0 ** -(len(str(int(1 / max(high - low, 1e-9)))) + 3)
        if bounds.get("exclusiveMinimum") == low:
            node["minimum"] = round(node.pop("exclusiveMinimum") + step, 14)
        if bounds.get("exclusiveMaximum") == high:
            node["maximum"] = round(node.pop("exclusiveMaximum") - step, 14)


def _has_huge_integer(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_huge_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER


def _rewrite_object(node: Schema, root: Schema) -> None:
    names, required = node.get("propertyNames"), node.get("required")
    if names in (True, {}, {"type": "string"}):
        del node["propertyNames"]
    elif not node.keys() & {"properties", "patternProperties"}:
        match definition(names, root):
            case {"enum": [*keys], **rest} if rest.keys() <= {"type", "title", "description"}:
                value = node.get("additionalProperties", True)
                node["properties"] = {key: value for key in keys if isinstance(key, str)}
                node["additionalProperties"] = False
                del node["propertyNames"]
    least = node.get("minProperties")
    required_count = len(required) if isinstance(required, list) else 0
    if isinstance(least, int) and least > max(required_count, 1):
        raise UnenforceableKeyword("minProperties", "cannot be enforced, as a key may repeat")
    require_discriminator(node, root)


def require_discriminator(node: Schema, root: Schema) -> None:
    """A union's tag is optional if it has a default, and without it the branches would overlap."""
    match node:
        case {"discriminator": {"propertyName": str(tag)}, "oneOf": [*branches]}:
            for branch in (definition(branch, root) for branch in branches):
                listed = branch.setdefault("required", [])
                if isinstance(listed, list) and tag not in listed:
                    listed.append(tag)
