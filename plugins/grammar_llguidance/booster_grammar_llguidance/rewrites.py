"""Rewords one node of a schema, so that llguidance enforces it rightly or at all.

Each rewrite allows the same values or fewer, so an answer still fits the schema as it was given.
"""

from typing import Any

from booster_core._contracts.errors import InvalidRequest

from .dates import DATE_FORMATS

Schema = dict[str, Any]

MAX_PATTERN_CHARACTERS = 8192  # compiling takes time and memory with the square of the length
_EXACT = 2**53 - 1  # llguidance reads numbers as doubles
# They say how a string is used, and any string fits.
_HINTS = ("path", "file-path", "directory-path", "binary", "password")
_NARROWER = {"uri-reference": "uri", "iri": "uri", "iri-reference": "uri", "url": "uri"}
_UUID4 = "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"


def rewrite(node: Schema, root: Schema) -> None:
    """Raises InvalidRequest for what llguidance would accept and then get wrong."""
    node.pop("x-guidance", None)  # it could turn enforcement off
    if node.get("uniqueItems") is False:
        del node["uniqueItems"]
    if node.get("not") in ({}, True):  # zod's word for a value that is absent
        del node["not"]
        node["enum"] = []
    _strings(node)
    _numbers(node)
    _objects(node, root)


def rewrite_dates(node: Schema) -> None:
    """This is apart from `rewrite`, since the grammar of unquoted strings reads `format` itself."""
    if regex := DATE_FORMATS.get(str(node.get("format"))):
        del node["format"]
        _add_pattern(node, f"^{regex}$")


def definition(node: object, root: Schema) -> Schema:
    """The one of the root's definitions that the node refers to, or else the node itself."""
    if not isinstance(node, dict):
        return {}
    for key in ("$defs", "definitions"):
        name, named = str(node.get("$ref")).removeprefix(f"#/{key}/"), root.get(key)
        if "$ref" in node and isinstance(named, dict) and isinstance(named.get(name), dict):
            found: Schema = named[name]
            return found
    return node


def _strings(node: Schema) -> None:
    kind = str(node.get("format"))
    if kind in _HINTS:
        del node["format"]
    elif kind in _NARROWER:
        node["format"] = _NARROWER[kind]
    elif kind == "uuid4":
        node["format"] = "uuid"
        _add_pattern(node, _UUID4)
    keyed = node.get("patternProperties")
    patterns = [node.get("pattern"), *(keyed if isinstance(keyed, dict) else ())]
    if any(len(str(pattern)) > MAX_PATTERN_CHARACTERS for pattern in patterns):
        raise InvalidRequest(f"the keyword pattern may have {MAX_PATTERN_CHARACTERS} characters")


def _add_pattern(node: Schema, regex: str) -> None:
    """A node has room for one pattern, so a second goes into its `allOf`."""
    if "pattern" not in node:
        node["pattern"] = regex
    elif isinstance(parts := node.setdefault("allOf", []), list):
        parts.append({"pattern": regex})


def _numbers(node: Schema) -> None:
    for key in ("const", "enum"):
        if _has_huge_integer(node.get(key)):
            raise InvalidRequest(f"the keyword {key} cannot be enforced past 2^53; use a string")
    lows, highs = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")
    bounds = {key: node[key] for key in (*lows, *highs) if type(node.get(key)) in (int, float)}
    for key, bound in bounds.items():
        outwards = 1 if key in highs else -1
        if bound * outwards < -_EXACT:
            raise InvalidRequest(f"the keyword {key} cannot be enforced past 2^53; use a string")
        bounds[key] = node[key] = outwards * _EXACT if abs(bound) > _EXACT else bound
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
    return isinstance(value, int) and abs(value) > _EXACT


def _objects(node: Schema, root: Schema) -> None:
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
    if isinstance(least, int) and least > max(
        len(required) if isinstance(required, list) else 0, 1
    ):
        raise InvalidRequest("the keyword minProperties cannot be enforced, as a key may repeat")
    match node:
        case {"discriminator": {"propertyName": str(tag)}, "oneOf": [*branches]}:
            for branch in (definition(branch, root) for branch in branches):
                # A tag with a default is optional, and without it the branches would overlap.
                if isinstance(listed := branch.setdefault("required", []), list):
                    listed += [tag] * (tag not in listed)
