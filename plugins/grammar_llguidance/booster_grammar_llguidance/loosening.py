"""Reduces a schema that is not strict to the part of it that can be enforced.

No list says what llguidance can enforce, as that depends on a pattern's text or a number's range.
So parts of the schema are compiled on trial. Each step gives up more than the one before, and is
taken only if that one was not enough. Giving a keyword up allows more values, and never fewer.
"""

import copy
import json
import re
from collections.abc import Callable

from . import json_schema
from .json_schema import BRANCHES, DEFINITIONS, IN_PLACE, Schema
from .shapes import KEYWORDS

# With these, the trials of one request take a few seconds at most.
_MAX_TRIALS = 2000
_MAX_TRIED_CHARACTERS = 4 << 20
# Without one of these, an object may have properties that it does not list.
_ADD_PROPERTIES = {"patternProperties", "then", "else", "dependentSchemas", "dependencies"}
_ADD_PROPERTIES |= {*BRANCHES, "$ref"}
_REGEX_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|\(\?<?[=!]|.", re.DOTALL)


class Loosener:
    """Loosens the schemas of one request, which share a budget of trials."""

    def __init__(self, compiles: Callable[[Schema], bool]) -> None:
        self._compiles = compiles
        self._trials = _Trials(compiles)

    def loosen(self, schema: Schema, last_resort: Schema) -> Schema:
        """A schema that compiles, or else `last_resort`. The given one is not changed."""
        if self._compiles(schema):
            return schema
        schema = copy.deepcopy(schema)
        try:
            for node in json_schema.reachable(schema):
                _weaken(node, schema)
                _drop_failing_keywords(node, self._trials)
            if self._compiles(schema):
                return schema
            schema = _with_working_properties(schema, self._trials)
        except _BudgetSpent:
            return last_resort
        return schema if schema and self._compiles(schema) else last_resort


class _BudgetSpent(Exception):
    """One more trial would make the request too slow."""


class _Trials:
    """Compiles parts of schemas on trial, each only once."""

    def __init__(self, compiles: Callable[[Schema], bool]) -> None:
        self._compiles = compiles
        self._results: dict[str, bool] = {}
        self._characters = 0

    def passes(self, member: object, definitions: Schema | None = None) -> bool:
        """It is tried as a required property, since an optional one compiles if no value fits."""
        schema = {"type": "object", "properties": {"x": member}, "required": ["x"]}
        schema |= definitions or {}
        text = json.dumps(schema)
        if text not in self._results:
            self._characters += len(text)
            if len(self._results) == _MAX_TRIALS or self._characters > _MAX_TRIED_CHARACTERS:
                raise _BudgetSpent
            self._results[text] = self._compiles(schema)
        return self._results[text]


def _weaken(node: Schema, root: Schema) -> None:
    """Replace the keywords that have a weaker form which can be enforced."""
    json_schema.require_discriminator(node, root)
    if "oneOf" in node:
        node.setdefault("anyOf", node.pop("oneOf"))
    if isinstance(node.get("pattern"), str):
        node["pattern"] = _without_assertions(node["pattern"])
    if node.get("$ref", "#") != "#" and json_schema.follow_pointer(node["$ref"], root) is None:
        del node["$ref"]


def _without_assertions(regex: str) -> str:
    """The pattern without its look-arounds and word boundaries, which only rule matches out."""
    if len(regex) > json_schema.MAX_PATTERN_CHARACTERS:
        return regex
    kept = []
    depth = 0  # of the brackets, from the start of the look-around that is being skipped
    for piece in _REGEX_PIECE.findall(regex):
        if piece.startswith("(?") or (depth and piece == "("):
            depth += 1
        elif depth:
            depth -= piece == ")"
        elif piece not in (r"\b", r"\B"):
            kept.append(piece)
    return "".join(kept)


def _drop_failing_keywords(node: Schema, trials: _Trials) -> None:
    """Try the node without its subschemas. If it fails, add its keywords one by one."""
    own = {key: _emptied(key, node[key]) for key in node if key in KEYWORDS - {*BRANCHES, "$ref"}}
    if trials.passes(own):
        return
    kept: Schema = {}
    for key in sorted(own, key=lambda key: key not in ("type", "properties", "required")):
        if trials.passes(kept | {key: own[key]}):
            kept[key] = own[key]
        else:
            del node[key]
    if (own.keys() - kept.keys()) & _ADD_PROPERTIES:
        node["additionalProperties"] = True


def _emptied(key: str, value: object) -> object:
    """A keyword's value, with `true` for each subschema in it. Those get trials of their own."""
    if key in ("properties", "patternProperties") and isinstance(value, dict):
        return {name: member is not False for name, member in value.items()}
    if key in IN_PLACE:
        return [True] * len(value) if isinstance(value, list) else value is not False
    return value


def _with_working_properties(schema: Schema, trials: _Trials) -> Schema:
    """A plain object with the schema's properties, of which those that fail take any value."""
    definitions = {key: schema[key] for key in DEFINITIONS if key in schema}
    top = schema if "properties" in schema else json_schema.definition(schema, schema)
    if "properties" not in top:
        return {}
    properties = {}
    for name, member in top["properties"].items():
        needed = definitions if "$ref" in json.dumps(member) else None
        is_absent = member is False and name not in top.get("required", ())
        properties[name] = member if is_absent or trials.passes(member, needed) else {}
    plain = {"type": "object", "properties": properties, "required": top.get("required", [])}
    if top.keys() & _ADD_PROPERTIES or top.get("additionalProperties", False) is not False:
        plain["additionalProperties"] = True
    return plain | definitions if "$ref" in json.dumps(properties) else plain
