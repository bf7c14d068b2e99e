"""Tools as real generators write them, which cannot be enforced in full or are not quite valid."""

# In the manner of zod's: two look-aheads rule out a dot at the start, and two dots in a row.
EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"  # noqa: E501
_TEXT = {"type": "string"}
_WHOLE = {"type": "integer"}

# The schema of one argument, a value that it allows, and one that must still be ruled out.
ARGUMENTS = [
    ({"type": "array", "items": _WHOLE, "uniqueItems": True, "maxItems": 2}, [1, 2], [1, 2, 3]),
    ({"type": "string", "format": "email", "pattern": EMAIL}, "a.b@c.no", "nobody"),
    ({"type": "string", "pattern": r"^(?=.*\d)\b[a-z0-9]+(?<!x)$"}, "ab1", "AB"),
    ({"type": "string", "pattern": r"^(a)\1$", "maxLength": 2}, "aa", "aaa"),
    ({"type": "string", "pattern": "[", "maxLength": 2}, "ab", "abc"),
    ({"type": "string", "format": "cuid2", "maxLength": 2}, "ab", "abc"),
    ({"type": "integer", "format": "int32", "not": {"const": 3}, "maximum": 5}, 4, 6),
    ({"type": "integer", "minimum": 2**60}, 2**61, "a"),
    ({"type": "integer", "minimum": 0, "exclusiveMinimum": True, "maximum": "5"}, 1, 0),
    ({"type": "INTEGER", "nullable": True}, None, "a"),
    ({"type": "int", "enum": [], "items": None, "description": None}, 1, "a"),
    ({"type": "integer, boolean"}, True, "a"),
    ({"type": "List[int]", "items": "int"}, [1], ["a"]),
    ({"type": "array", "enum": ["a", "b"]}, ["a"], ["c"]),
    ({"type": "string", "enum": [1, 2]}, 2, 3),
    ({"type": "dict", "properties": {"a": {"type": "bool", "required": True}}}, {"a": True}, {}),
    ({"type": "object", "properties": [], "required": None}, {}, [1]),
    ({"type": "object", "propertyNames": {"pattern": "^a"}, "minProperties": 2}, {"a": 1}, [1]),
    ({"oneOf": [{"type": "number"}, _WHOLE]}, 1, "a"),
    ({"type": "array", "items": {"$ref": "#/components/schemas/Lost"}}, [1], 1),
    ({"type": "array", "items": {"$ref": "other.json"}, "contains": _WHOLE}, [1], 1),
    ({"type": "array", "items": {"type": "any"}}, [1, "a"], 1),
    ({"type": "array", "items": True}, [1, "a"], 1),
    ("boolean", True, 1),
]
# The same for a tool's whole `parameters`.
_TWO = {"type": "object", "properties": {"a": _WHOLE, "b": _WHOLE}}
_BAD = {"a": "x"}
PARAMETERS = [
    (_TWO | {"dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 2}, _BAD),
    (_TWO | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": 1}, _BAD),
    (_TWO | {"if": {"required": ["a"]}, "then": {"properties": {"c": _TEXT}}}, {"c": "x"}, _BAD),
    (_TWO | {"type": "dict", "required": "a"}, {"a": 1}, {"b": 1}),
    (
        {"properties": {"a": _WHOLE, "b": {"allOf": [_TEXT, _WHOLE]}}, "required": ["a", "b"]},
        {"a": 1, "b": 2},
        _BAD | {"b": 2},
    ),
    ({"type": "object", "properties": None, "required": None}, {}, None),
    ({"type": "object"}, {"a": 1}, None),
    ({"type": "string"}, {"a": 1}, None),
    ({"city": _TEXT}, {"city": "Oslo"}, None),
]

# A patch language that uses the same features of Lark as Codex's.
PATCH = r"""
start: "*** Begin Patch" LF (added | edited)+ "*** End Patch" LF?
added: "*** Add File: " path LF ("+" /(.*)/ LF)+ -> new_file
edited: "*** Update File: " path LF edit+
edit: ("@@" | "@@ " /(.+)/) LF
    | ("+" | "-" | " ") /(.*)/ LF  // a line of context has a space
path: /(.+)/

%import common.LF
"""
