"""Function tools and the choice among them. Chat nests what Responses has flat; both are read."""

from typing import Any, Literal

from pydantic import Field

from ._bodies import Json, Names, Wire, invalid, read_part

MAX_TOOLS = 512


class Function(Wire):
    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class _Allowed(Wire):
    mode: Literal["auto", "required"] = "auto"
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


def tool_choice(given: Any, where: str, names: Names) -> Json:
    """The Engine's `tool_choice` and `allowed_tools`."""
    names["tool_choice"] = names["allowed_tools"] = where
    if isinstance(given, str):
        return {"tool_choice": given}
    if name := _function_name(given):
        names["allowed_tools.0"] = where
        return {"tool_choice": "required", "allowed_tools": [name]}
    if not isinstance(given, dict) or given.get("type") != "allowed_tools":
        raise invalid(where, "should be 'auto', 'none', 'required', a function or allowed_tools")
    if given.get("allowed_tools") is not None:
        given, where = given["allowed_tools"], f"{where}.allowed_tools"
    allowed, chosen = read_part(_Allowed, given, where), list[str]()
    for at, tool in enumerate(allowed.tools):
        if name := _function_name(tool):
            names[f"allowed_tools.{len(chosen)}"] = f"{where}.tools.{at}"
            chosen.append(name)
        elif tool.get("type") in ("function", None):
            raise invalid(f"{where}.tools.{at}", "should have a function's type and name")
    if not chosen and allowed.mode == "required":
        raise invalid(f"{where}.tools", "a call is required, so allow at least one function")
    return {"tool_choice": allowed.mode if chosen else "none", "allowed_tools": chosen}


def flat_name(namespace: str | None, name: str) -> str:
    """The name under which the model knows a function of a namespace."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


def _function_name(tool: object) -> str | None:
    match tool:
        case {"type": "function", "name": str(name), "namespace": str(namespace)}:
            return flat_name(namespace, name)
        case {"type": "function", "function": {"name": str(name)}}:
            return name
        case {"name": str(name), **rest} if rest.get("type") in ("function", None):
            return name
    return None
