"""Of a request's `tools`, the model is offered the functions. Hosted tools are left out."""

import difflib

from pydantic import Field

from .._parsing import FieldPaths, Json, OpenObject, invalid
from .._tools import MAX_TOOLS, Function, qualified_name


class _AnyTool(OpenObject):
    """A tool of which only the type is known so far."""

    type: str


class Namespace(OpenObject):
    """A named group of tools."""

    name: str = Field(max_length=128)
    description: str = ""
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


class OfferedTools:
    """The functions that the model may call, with those of namespaces flattened into one list."""

    def __init__(self, tools: list[Json], paths: FieldPaths) -> None:
        self.functions: list[Json] = []
        self.echo: list[Json] = []
        """The response's `tools`, from which a client can see what was left out."""
        self._namespaced: dict[str, Json] = {}
        self._paths = paths
        for index, tool in enumerate(tools):
            path = f"tools.{index}"
            match _AnyTool.parse(tool, path).type:
                case "function":
                    function = dict(Function.parse(tool, path))
                    self._add(function, path)
                    self.echo.append({"type": "function", **function})
                case "namespace":
                    self._add_namespace(Namespace.parse(tool, path), path)
                case kind:
                    _check_can_be_left_out(kind, path)

    def client_name(self, name: str) -> Json:
        """The `name`, and any `namespace`, by which the client knows the model's function."""
        return self._namespaced.get(name, {"name": name})

    def _add_namespace(self, namespace: Namespace, namespace_path: str) -> None:
        members: list[Json] = []
        for index, tool in enumerate(namespace.tools):
            path = f"{namespace_path}.tools.{index}"
            kind = _AnyTool.parse(tool, path).type
            if kind != "function":
                _check_can_be_left_out(kind, path)
                continue
            function = Function.parse(tool, path)
            name = qualified_name(namespace.name, function.name)
            self._namespaced[name] = {"name": function.name, "namespace": namespace.name}
            description = function.description
            if not members:  # a chat template has no other place for a namespace's description
                description = f"{namespace.description}\n\n{description}"
            self._add(dict(function) | {"name": name, "description": description.strip()}, path)
            members.append({"type": "function", **dict(function)})
        if members:
            self.echo.append({"type": "namespace", **dict(namespace), "tools": members})

    def _add(self, function: Json, path: str) -> None:
        if len(self.functions) == MAX_TOOLS:
            raise invalid("tools", f"may have at most {MAX_TOOLS} functions")
        self._paths[f"tools.{len(self.functions)}"] = path
        self.functions.append(function)


def _check_can_be_left_out(kind: str, path: str) -> None:
    """Agents send hosted tools by default, so only one that a user surely wanted is refused."""
    if kind in ("file_search", "mcp"):
        problem = f"this server cannot run {kind}, so the model would not see your data"
        raise invalid(f"{path}.type", f"{problem}; offer it through a function")
    if difflib.get_close_matches(kind[:40].lower(), ["function"], cutoff=0.8):
        raise invalid(f"{path}.type", f"{kind[:40]!r} is unknown; did you mean 'function'?")
