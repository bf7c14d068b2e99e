"""Rewrites a tool's schema for a template that fails on it. Calls are held to the original."""

import json
from collections.abc import Callable
from typing import Any

Node = dict[str, Any]
SchemaRepair = Callable[[Node], Node]


def repaired(value: Any, repair: SchemaRepair) -> Any:
    """The value, with every object in it repaired."""
    if isinstance(value, list):
        return [repaired(item, repair) for item in value]
    if isinstance(value, dict):
        return repair({key: repaired(item, repair) for key, item in value.items()})
    return value


def _single_types(node: Node) -> Node:
    if isinstance(node.get("type"), list):
        node["anyOf"] = [{"type": kind} for kind in node.pop("type")]
    return node


def _defaults_as_text(node: Node) -> Node:
    has_choices = any(isinstance(node.get(key), list) for key in ("enum", "oneOf"))
    if has_choices and not isinstance(node.get("default", ""), str):
        node["default"] = json.dumps(node["default"], ensure_ascii=False)
    return node


def _described(node: Node) -> Node:
    if node.get("type") == "object" and isinstance(node.get("properties"), dict):
        for member in node["properties"].values():
            if isinstance(member, dict):
                member.setdefault("description", "")
    return node


def _with_value_types(node: Node) -> Node:
    if node.get("type") == "object" and "description" in node:
        node.setdefault("additionalProperties", {})
    return node


SCHEMA_REPAIRS: list[tuple[SchemaRepair, Node]] = [
    (_described, {"type": "string"}),
    (_single_types, {"type": ["string", "null"], "description": "Any."}),
    (_defaults_as_text, {"type": "integer", "enum": [1], "default": 1, "description": "Any."}),
    (_with_value_types, {"type": "object", "description": "Any."}),
]
"""Each repair, and the schema of an argument on which a template fails if it needs that repair."""
