"""The tools of a response come from its `tools`, from namespaces in it, and from its input."""

from pydantic import Field

from .._parsing import FieldPaths, Json, OpenObject, invalid
from .._tools import MAX_TOOLS, client_tool_type, parse_tool, qualified_name


class Namespace(OpenObject):
    """A named group of tools."""

    name: str = Field(max_length=128)
    description: str = ""
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


class OfferedTools:
    """The tools that the client runs, as the Engine takes them. Hosted tools are left out."""

    def __init__(
        self, tools: list[Json], history: list[Json], items: list[Json], paths: FieldPaths
    ) -> None:
        self.offered: list[Json] = []
        self._namespaced: dict[str, Json] = {}
        self._paths = paths
        self.echo = self._add_all(tools, "tools")
        """The response's `tools`, from which a client can see what was left out."""
        for field, listed in ("previous_response_id", history), ("input", items):
            for index, item in enumerate(listed):
                if item["type"] == "additional_tools":
                    self._add_all(item["tools"], f"{field}.{index}.tools", may_replace=True)

    def client_name(self, name: str) -> Json:
        """The `name`, and any `namespace`, by which the client knows the model's tool."""
        return self._namespaced.get(name, {"name": name})

    def type_of(self, name: str) -> str:
        is_custom = any(tool["name"] == name and "free_form" in tool for tool in self.offered)
        return "custom" if is_custom else "function"

    def _add_all(
        self, tools: list[Json], list_path: str, *, may_replace: bool = False
    ) -> list[Json]:
        """Return the tools that were added, in the client's form."""
        added = []
        for index, given in enumerate(tools):
            path = f"{list_path}.{index}"
            if given.get("type") == "namespace":
                namespace = Namespace.parse(given, path)
                if members := self._add_members(namespace, path, may_replace=may_replace):
                    added.append({"type": "namespace", **dict(namespace), "tools": members})
            elif kind := client_tool_type(given, path):
                tool = parse_tool(kind, given, path)
                self._add(tool.engine_fields(), path, may_replace=may_replace)
                added.append({"type": kind, **dict(tool)})
        return added

    def _add_members(self, namespace: Namespace, own_path: str, *, may_replace: bool) -> list[Json]:
        members: list[Json] = []
        for index, given in enumerate(namespace.tools):
            path = f"{own_path}.tools.{index}"
            if not (kind := client_tool_type(given, path)):
                continue
            tool = parse_tool(kind, given, path)
            name = qualified_name(namespace.name, tool.name)
            self._namespaced[name] = {"name": tool.name, "namespace": namespace.name}
            description = tool.description
            if not members:  # a chat template has no other place for a namespace's description
                description = f"{namespace.description}\n\n{description}"
            renamed = tool.engine_fields() | {"name": name, "description": description.strip()}
            self._add(renamed, path, may_replace=may_replace)
            members.append({"type": kind, **dict(tool)})
        return members

    def _add(self, tool: Json, path: str, *, may_replace: bool) -> None:
        """A later item of a conversation may define a tool again."""
        names = [one["name"] for one in self.offered] if may_replace else []
        index = names.index(tool["name"]) if tool["name"] in names else len(self.offered)
        if index == MAX_TOOLS:
            raise invalid("tools", f"may have at most {MAX_TOOLS} functions")
        self._paths[f"tools.{index}"] = path
        self.offered[index : index + 1] = [tool]
