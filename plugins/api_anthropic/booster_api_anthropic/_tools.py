"""A body's `tools` and `tool_choice` become the Engine's here. Hosted tools are left out."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal

from pydantic import Field

from booster_core import InvalidRequest, Tool, report_ignored

from ._parsing import ClosedObject, FieldPaths, Json, invalid, parse, string_field

# The tools that run on Anthropic's servers. Each type ends with a date.
_HOSTED = ("web_search", "web_fetch", "code_execution", "tool_search_tool", "advisor")
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}


class CustomTool(ClosedObject):
    """A tool that the client runs."""

    without_effect = ("type", "cache_control", "eager_input_streaming")

    name: str
    input_schema: Json
    description: str = ""
    input_examples: list[Any] = Field(default_factory=list)
    allowed_callers: list[str] = Field(default=["direct"], fail_fast=True)
    defer_loading: bool = False
    strict: bool | None = None


class ToolChoice(ClosedObject):
    """The body's `tool_choice`."""

    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class OfferedTools:
    """The tools that the model may call. A deferred tool is offered once it is referenced."""

    def __init__(self, tools: Sequence[object], choice: Json, referenced: Collection[str]) -> None:
        self.paths: FieldPaths = {"allowed_tools": "tool_choice.name"}
        self.warnings: list[str] = []
        self._offered: list[Tool] = []
        self._choice = parse(ToolChoice, choice, "tool_choice")
        if (self._choice.type == "tool") != (self._choice.name is not None):
            raise invalid("tool_choice.name", "goes with the type tool, which requires it")
        kinds = [
            string_field(data, f"tools.{index}", "type", default="custom")[:60]
            for index, data in enumerate(tools)
        ]
        # A hosted tool search cannot run here, so the tools that it would find are all offered.
        offers_all = any(kind.startswith("tool_search_tool") for kind in kinds)
        wanted = {*referenced, self._choice.name}
        for index, kind in enumerate(kinds):
            path = f"tools.{index}"
            if kind.startswith(_HOSTED):
                self.warnings.append(f"{path} ({kind}) was not offered: this server cannot run it")
                report_ignored([path])
                continue
            tool = _parse_custom_tool(kind, tools[index], path)
            if offers_all or not tool.defer_loading or tool.name in wanted:
                self._offer(tool, path)
        # With a web search as its only tool, the model would invent a result.
        if self.warnings and not self._offered and self._choice.type != "none":
            raise invalid("tools", "this server runs no tools itself; send ones that you run")

    def fields(self) -> Json:
        return {
            "tools": self._offered,
            "tool_choice": _CHOICES[self._choice.type],
            "allowed_tools": [] if self._choice.name is None else [self._choice.name],
            "parallel_tool_calls": not self._choice.disable_parallel_tool_use,
        }

    def _offer(self, tool: CustomTool, path: str) -> None:
        examples = [f"Example: {json.dumps(e, ensure_ascii=False)}" for e in tool.input_examples]
        engine_path = f"tools.{len(self._offered)}"
        self.paths |= {engine_path: path, f"{engine_path}.parameters": f"{path}.input_schema"}
        fields = {
            "name": tool.name,
            "description": "\n".join(line for line in (tool.description, *examples) if line),
            "parameters": {k: v for k, v in tool.input_schema.items() if v is not None},
            "strict": tool.strict,
        }
        try:
            self._offered.append(parse(Tool, fields, path))
        except InvalidRequest as error:
            raise error.renamed({f"{path}.parameters": f"{path}.input_schema"}) from None


def _parse_custom_tool(kind: str, data: object, path: str) -> CustomTool:
    if kind != "custom":
        problem = f"the model does not know {kind!r}; leave type out and give an input_schema"
        raise invalid(f"{path}.type", problem)
    tool = parse(CustomTool, data, path)
    if "direct" not in tool.allowed_callers:
        raise invalid(f"{path}.allowed_callers", "this server runs no code; add 'direct'")
    return tool
