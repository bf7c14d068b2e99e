"""Tools and `tool_choice` are read here, in chat's nested form and Responses' flat one."""

import difflib
from typing import Literal, Self

from pydantic import Field

from booster_core import report_ignored

from ._parsing import FieldPaths, Json, OpenObject, invalid

MAX_TOOLS = 512
_CLIENT_TOOLS = ("function", "custom")
_DEFAULT_NAMESPACE = "functions"


class Function(OpenObject):
    """A function that the model may call. Its fields are those of the Engine's Tool."""

    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None

    def engine_fields(self) -> Json:
        return dict(self)


class _Grammar(OpenObject):
    """The grammar of a custom tool's text."""

    syntax: Literal["lark", "regex"]
    definition: str


class CustomTool(OpenObject):
    """A tool that takes one text, such as Codex's `apply_patch`."""

    name: str
    description: str = ""
    format: Json = Field(default={"type": "text"})

    @classmethod
    def parse(cls, data: object, path: str = "") -> Self:
        """Chat nests the grammar one level deeper than Responses. The result has it unnested."""
        tool = super().parse(data, path)
        match tool.format:
            case {"type": "text"}:
                tool.format = {"type": "text"}
                return tool
            case {"type": "grammar", "grammar": nested}:
                grammar = _Grammar.parse(nested, f"{path}.format.grammar")
            case {"type": "grammar"}:
                grammar = _Grammar.parse(tool.format, f"{path}.format")
            case _:
                raise invalid(f"{path}.format.type", "should be 'text' or 'grammar'")
        tool.format = {"type": "grammar", **dict(grammar)}
        return tool

    def engine_fields(self) -> Json:
        free_form = {key: value for key, value in self.format.items() if key != "type"}
        return {"name": self.name, "description": self.description, "free_form": free_form}


def parse_tool(kind: str, data: object, path: str) -> Function | CustomTool:
    return CustomTool.parse(data, path) if kind == "custom" else Function.parse(data, path)


class _AnyTool(OpenObject):
    """A tool of which only the type is known so far."""

    type: str = "function"


def client_tool_type(tool: Json, path: str) -> str | None:
    """`function` or `custom`. None for a tool that the server would run, which is left out.

    Agents send hosted tools by default, so only one that a user surely wanted is refused.
    """
    kind = _AnyTool.parse(tool, path).type
    if kind in _CLIENT_TOOLS:
        return kind
    if kind in ("file_search", "mcp"):
        problem = f"this server cannot run {kind}, so the model would not see your data"
        raise invalid(f"{path}.type", f"{problem}; offer it through a function")
    if close := difflib.get_close_matches(kind[:40].lower(), _CLIENT_TOOLS, cutoff=0.8):
        raise invalid(f"{path}.type", f"{kind[:40]!r} is unknown; did you mean {close[0]!r}?")
    report_ignored([path])
    return None


def check_some_are_offered(given: list[Json], offered: list[Json], tool_choice: object) -> None:
    """With a web search as its only tool, the model would invent a result."""
    if given and not offered and tool_choice != "none":
        raise invalid("tools", "only functions can be offered to the model; send one, or no tools")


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
        elif tool.get("type") in (*_CLIENT_TOOLS, None):
            raise invalid(f"{path}.tools.{index}", "should have a function's type and name")
    if not names and allowed.mode == "required":
        raise invalid(f"{path}.tools", "a call is required, so allow at least one function")
    return {"tool_choice": allowed.mode if names else "none", "allowed_tools": names}


def qualified_name(namespace: str | None, name: str) -> str:
    """The name under which the model knows a function of a namespace."""
    if not namespace or namespace == _DEFAULT_NAMESPACE:
        return name
    return f"{namespace.rstrip('_')}__{name}"


def _function_name(tool: object) -> str | None:
    match tool:
        case {"type": "function" | "custom", "name": str(name), "namespace": str(namespace)}:
            return qualified_name(namespace, name)
        case {"type": "function", "function": {"name": str(name)}}:
            return name
        case {"type": "custom", "custom": {"name": str(name)}}:
            return name
        case {"name": str(name), **rest} if rest.get("type") in (*_CLIENT_TOOLS, None):
            return name
    return None
