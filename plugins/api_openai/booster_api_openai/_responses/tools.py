"""The `tools` of a response. The model is offered the functions, and the rest are left out."""

import difflib

from pydantic import Field

from .._bodies import Json, Names, Wire, invalid, read_part
from .._tools import MAX_TOOLS, Function, flat_name


class _Tool(Wire):
    type: str


class Namespace(Wire):
    name: str = Field(max_length=128)
    description: str = ""
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


class Offer:
    def __init__(self, tools: list[Json], names: Names) -> None:
        self.functions: list[Json] = []
        """For the Engine."""
        self.echo: list[Json] = []
        """For the caller, who can see from it what was left out."""
        self.callers_names: dict[str, Json] = {}
        """The `name` and `namespace` of each function that the model knows by another name."""
        self._names = names
        for at, tool in enumerate(tools):
            match read_part(_Tool, tool, where := f"tools.{at}").type:
                case "function":
                    function = read_part(Function, tool, where)
                    self._add(dict(function), where)
                    self.echo.append({"type": "function", **dict(function)})
                case "namespace":
                    self._add_namespace(read_part(Namespace, tool, where), where)
                case kind:
                    _check_left_out(kind, where)

    def _add_namespace(self, space: Namespace, where: str) -> None:
        members: list[Json] = []
        for at, tool in enumerate(space.tools):
            kind = read_part(_Tool, tool, inside := f"{where}.tools.{at}").type
            if kind != "function":
                _check_left_out(kind, inside)
                continue
            function = read_part(Function, tool, inside)
            name = flat_name(space.name, function.name)
            self.callers_names[name] = {"name": function.name, "namespace": space.name}
            # Templates have no place for what is said of a group, so its first member says it.
            said = f"{'' if members else space.description}\n\n{function.description}".strip()
            self._add(dict(function) | {"name": name, "description": said}, inside)
            members.append({"type": "function", **dict(function)})
        if members:
            self.echo.append({"type": "namespace", **dict(space), "tools": members})

    def _add(self, function: Json, where: str) -> None:
        if len(self.functions) == MAX_TOOLS:
            raise invalid("tools", f"may have at most {MAX_TOOLS} functions")
        self._names[f"tools.{len(self.functions)}"] = where
        self.functions.append(function)


def _check_left_out(kind: str, where: str) -> None:
    """Agents send hosted tools unasked, so most are passed over. These ones were surely meant."""
    if kind in ("file_search", "mcp"):
        problem = f"this server cannot run {kind}, so the model would not see your data"
        raise invalid(f"{where}.type", f"{problem}; offer it through a function")
    if difflib.get_close_matches(kind[:40].lower(), ["function"], cutoff=0.8):
        raise invalid(f"{where}.type", f"{kind[:40]!r} is unknown; did you mean 'function'?")
