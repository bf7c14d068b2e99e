"""Function tools and `tool_choice` are read here, in chat's nested form and Responses' flat one."""

from typing import Literal

from pydantic import Field

from ._parsing import FieldPaths, Json, OpenObject, invalid

MAX_TOOLS = 512


class Function(OpenObject):
    """A function that the model may call. Its fields are those of the Engine's Tool."""

    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class _AllowedTools(OpenObject):
    """A `tool_choice` that limits the model to some of the tools."""

    mode: Literal["auto", "required"] = "auto"
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


def tool_choice_fields(given: object, path: str, paths: FieldPaths) -> Json:
    """Return the `tool_choice` and `allowed_tools` of a GenerateRequest."""
    paths["tool_choice"] = paths["allowed_tools"] = path
    if given is None:
        return {"tool_choice": "auto"}
    if isinstance(given, str):
        return {"tool_choice": given}
    if name := _function_name(given):
        paths["allowed_tools.0"] = path
        return {"tool_choice": "required", "allowed_tools": [name]}
    if not isinstance(given, dict) or given.get("type") != "allowed_tools":
        raise invalid(path, "should be 'auto', 'none', 'required', a function or allowed_tools")
    if given.get("allowed_tools") is not None:
        given = given["allowed_tools"]
        path += ".allowed_tools"
    allowed = _AllowedTools.parse(given, path)
    names: list[str] = []
    for index, tool in enumerate(allowed.tools):
        if name := _function_name(tool):
            paths[f"allowed_tools.{len(names)}"] = f"{path}.tools.{index}"
            names.append(name)
        elif tool.get("type") in ("function", None):
            raise invalid(f"{path}.tools.{index}", "should have a function's type and name")
    if not names and allowed.mode == "required":
        raise invalid(f"{path}.tools", "a call is required, so allow at least one function")
    return {"tool_choice": allowed.mode if names else "none", "allowed_tools": names}


def qualified_name(namespace: str | None, name: str) -> str:
    """The name under which the model knows a function of a namespace."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


def _function_name(tool: object) -> str | None:
    match tool:
        case {"type": "function", "name": str(name), "namespace": str(namespace)}:
            return qualified_name(namespace, name)
        case {"type": "function", "function": {"name": str(name)}}:
            return name
        case {"name": str(name), **rest} if rest.get("type") in ("function", None):
            return name
    return None
