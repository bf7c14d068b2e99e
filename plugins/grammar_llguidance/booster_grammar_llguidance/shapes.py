"""Takes a tool's schema apart into the shapes of its values.

llguidance enforces a schema only as JSON, with properties in the schema's order. Models write
arguments in any order and in notations of their own, so Booster writes the grammar of objects,
lists and unions itself. What it does not take apart, such as a number's range, stays a schema,
which llguidance enforces or refuses.
"""

from dataclasses import dataclass, field

from . import json_schema
from .json_schema import JSON_TYPES, Schema, SchemaError, UnenforceableKeyword

_BY_TYPE = {
    "object": {"properties", "required", "additionalProperties", "patternProperties"}
    | {"minProperties", "maxProperties"},
    "array": {"items", "minItems", "maxItems", "prefixItems", "additionalItems"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_ENFORCED = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}.union(*_BY_TYPE.values())
UNENFORCEABLE = {
    *("not", "if", "then", "else", "uniqueItems", "contains", "minContains", "maxContains"),
    *("dependencies", "dependentRequired", "dependentSchemas", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"),
}
KEYWORDS = _ENFORCED | UNENFORCEABLE
"""The keywords that limit a value. All others, such as `description`, are annotations."""
_PLAIN_OBJECT = {"properties", "required", "additionalProperties"}
# Unions that refer to one another can make a small schema describe very many values.
_MAX_BRANCHES = 100_000


@dataclass(eq=False)
class ObjectShape:
    """The objects that a schema allows."""

    members: dict[str, "Shape"]
    required: set[str]
    extra: "Shape | None"
    """The shape of members that are not listed, if there may be any."""

    def member(self, key: str) -> "Shape | None":
        return self.members.get(key, self.extra)

    def surely_allows(self, value: dict[str, object]) -> bool:
        for key, item in value.items():
            member = self.member(key)
            if member is None or not member.surely_allows(item):
                return False
        return self.required <= value.keys()


@dataclass(eq=False)
class ListShape:
    """The arrays that a schema allows."""

    item: "Shape"
    min_items: int = 0
    max_items: int | None = None

    def surely_allows(self, value: list[object]) -> bool:
        most = len(value) if self.max_items is None else self.max_items
        return self.min_items <= len(value) <= most and all(map(self.item.surely_allows, value))


@dataclass(eq=False)
class Shape:
    """The values that a schema allows, as alternatives. A shape may contain itself."""

    constants: list[object] = field(default_factory=list)
    """Strings, numbers, booleans and None."""
    strings: list[Schema] = field(default_factory=list)
    """The limits, such as `maxLength`, of each kind of string."""
    objects: list[ObjectShape] = field(default_factory=list)
    lists: list[ListShape] = field(default_factory=list)
    schemas: list[object] = field(default_factory=list)
    """Numbers, and whatever else is left to llguidance."""

    @property
    def is_empty(self) -> bool:
        return not (self.constants or self.strings or self.objects or self.lists or self.schemas)

    def surely_allows(self, value: object) -> bool:
        """Whether the value fits. False if that depends on a limit that only the grammar checks."""
        if isinstance(value, dict):
            return any(shape.surely_allows(value) for shape in self.objects)
        if isinstance(value, list):
            return any(shape.surely_allows(value) for shape in self.lists)
        if any(type(value) is type(one) and value == one for one in self.constants):
            return True
        if isinstance(value, str):
            return {} in self.strings
        kinds = [kind for kind in ("integer", "number") if {"type": kind} in self.schemas]
        return any(type(value) in JSON_TYPES[kind] for kind in kinds)

    def has_limits(self) -> bool:
        """Whether `surely_allows` may be false for a value that the shape allows."""
        waiting, seen = [self], {self}
        while waiting:
            shape = waiting.pop()
            if any(shape.strings) or any(one not in _ANY_NUMBER for one in shape.schemas):
                return True
            inner = {one.item for one in shape.lists}
            for one in shape.objects:
                inner.update(one.members.values(), [one.extra] if one.extra else [])
            waiting += inner - seen
            seen |= inner
        return False


_ANY_NUMBER = ({"type": "integer"}, {"type": "number"})
ANY_VALUE = Shape(constants=[True, False, None], strings=[{}], schemas=[{"type": "number"}])
ANY_VALUE.objects.append(ObjectShape({}, set(), ANY_VALUE))
ANY_VALUE.lists.append(ListShape(ANY_VALUE))


class ShapeFinder:
    """Finds the shapes in one schema, or raises SchemaError. For `checks`, see `json_rule`."""

    def __init__(self, schema: Schema, checks: list[str]) -> None:
        self.schema = json_schema.prepared(schema, checks)
        self.checks = checks
        self._by_node: dict[int, tuple[Shape, object]] = {}  # keeping a node keeps its id unique
        self._unfilled: list[tuple[Shape, object]] = []
        self._branches = 0

    def of(self, node: object) -> Shape:
        """The shape of the schema, or of a node in it."""
        shape = self._placeholder(node)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return shape

    def arguments(self) -> ObjectShape:
        """The members of the whole schema, for a model that writes its arguments one by one."""
        top = self._constraining(self.schema)
        others = top.keys() - _PLAIN_OBJECT - {"type"}
        if others:
            problem = "cannot be enforced at the top of this model's arguments"
            raise UnenforceableKeyword(min(others), f"{problem}; move it into a property")
        objects = self.of(top).objects
        if not objects:
            raise SchemaError("properties should be an object, and required a list of names")
        return objects[0]

    def _constraining(self, node: Schema) -> Schema:
        """The node without its annotations, such as `description`."""
        return {key: value for key, value in node.items() if key in KEYWORDS}

    def _placeholder(self, node: object) -> Shape:
        """A shape that is filled later, so that recursive schemas need no recursion here."""
        if node is True or (isinstance(node, dict) and not self._constraining(node)):
            return ANY_VALUE
        if id(node) not in self._by_node:
            self._by_node[id(node)] = (Shape(), node)
            self._unfilled.append(self._by_node[id(node)])
        return self._by_node[id(node)][0]

    def _fill(self, shape: Shape, node: object) -> None:
        waiting, seen = [node], set()
        while waiting:
            node = waiting.pop()
            if id(node) in seen or node is False:
                continue
            seen.add(id(node))
            self._branches += 1
            if self._branches > _MAX_BRANCHES:
                raise SchemaError("the schema has too many alternatives; simplify it")
            if node is True:
                node = {}
            if not isinstance(node, dict):
                shape.schemas.append(node)
            elif branches := self._branches_of(self._constraining(node)):
                waiting += reversed(branches)
            else:
                self._add(shape, self._constraining(node))

    def _branches_of(self, node: Schema) -> list[object]:
        """The alternatives of a node that is nothing but a union or a reference."""
        match node:
            # That the branches of oneOf do not overlap is checked for the schema as a whole.
            case {"anyOf": [*branches], **rest} | {"oneOf": [*branches], **rest} if not rest:
                return branches
            case {"allOf": [only], **rest} if not rest:
                return [only]
            case {"$ref": "#", **rest} if not rest:
                return [self.schema]
            case {"$ref": _, **rest} if not rest:
                target = json_schema.definition(node, self.schema)
                return [] if target is node else [target]
        return []

    def _add(self, shape: Shape, node: Schema) -> None:
        node = node or {"type": ["boolean", "null", "string", "object", "array", "number"]}
        kinds = node.get("type") or [k for k, keys in _BY_TYPE.items() if keys & node.keys()]
        kinds = kinds if isinstance(kinds, list) else [kinds]
        others = node.keys() - {"type"} - set().union(*_BY_TYPE.values())
        if not all(isinstance(kind, str) and kind in JSON_TYPES for kind in kinds):
            shape.schemas.append(node)
        elif (constants := _constants(node, kinds)) is not None:
            shape.constants += constants
        elif others or not kinds:
            shape.schemas.append(node)
        else:
            for kind in kinds:
                keys = _BY_TYPE.get("number" if kind == "integer" else kind, set())
                self._add_type(shape, kind, {key: node[key] for key in sorted(keys & node.keys())})

    def _add_type(self, shape: Shape, kind: str, limits: Schema) -> None:
        if kind == "null":
            shape.constants.append(None)
        elif kind == "boolean":
            shape.constants += [True, False]
        elif kind == "string":
            shape.strings.append(limits)
        elif kind == "object" and (members := self._object(limits)):
            shape.objects.append(members)
        elif kind == "array" and (items := self._list(limits)):
            shape.lists.append(items)
        else:
            shape.schemas.append({"type": kind, **limits})

    def _object(self, node: Schema) -> ObjectShape | None:
        listed, required = node.get("properties", {}), node.get("required", [])
        if not (isinstance(listed, dict) and isinstance(required, list)):
            return None
        if node.keys() - _PLAIN_OBJECT or not all(isinstance(name, str) for name in required):
            return None
        extra = node.get("additionalProperties", not json_schema.lists_all_properties(node))
        members = listed | {name: extra for name in required if name not in listed}
        return ObjectShape(
            members={name: self._placeholder(member) for name, member in members.items()},
            required=set(required),
            extra=None if extra is False else self._placeholder(extra),
        )

    def _list(self, node: Schema) -> ListShape | None:
        item, least, most = node.get("items", True), node.get("minItems", 0), node.get("maxItems")
        if node.keys() - {"items", "minItems", "maxItems"} or not isinstance(item, dict | bool):
            return None
        if type(least) is not int or least < 0:
            return None
        if most is not None and (type(most) is not int or most < least):
            return None
        return ListShape(self._placeholder(item), least, most)


def _constants(node: Schema, kinds: list[str]) -> list[object] | None:
    """The values of a node that only lists strings, numbers, booleans or null."""
    if node.get("enum") == []:
        return []
    listing = node.keys() - {"type"}
    if listing not in ({"enum"}, {"const"}):
        return None
    values = node["enum"] if "enum" in listing else [node["const"]]
    if not isinstance(values, list) or any(isinstance(value, dict | list) for value in values):
        return None
    types = {one for kind in kinds for one in JSON_TYPES[kind]}
    return [value for value in values if not types or type(value) in types] or None
