"""`tools` and `tool_choice`, as the Engine's."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal

from pydantic import Field

from booster_core import InvalidRequest, Tool

from ._fields import Fields, Json, Settings, read, refusal

# The tools that run on Anthropic's servers. Each type ends with a date.
_HOSTED = ("web_search", "web_fetch", "code_execution", "tool_search_tool", "advisor")
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}


class _Typed(Fields):
    type: str = "custom"


class Custom(Settings):
    without_effect = ("type", "cache_control", "eager_input_streaming")

    name: str
    input_schema: Json
    description: str = ""
    input_examples: list[Any] = Field(default_factory=list)
    allowed_callers: list[str] = Field(default=["direct"], fail_fast=True)
    defer_loading: bool = False
    strict: bool | None = None


class Choice(Settings):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class Tools:
    def __init__(self, tools: Sequence[object], choice: Json, referenced: Collection[str]) -> None:
        self.paths = {"allowed_tools": "tool_choice.name"}
        """From the Engine's names for fields to the caller's."""
        self.warnings: list[str] = []
        self._offered: list[Tool] = []
        self._choice = read(Choice, choice, "tool_choice")
        if (self._choice.type == "tool") != (self._choice.name is not None):
            raise refusal("tool_choice.name", "goes with the type tool, which requires it")
        kinds = [read(_Typed, data, f"tools.{at}").type[:60] for at, data in enumerate(tools)]
        # Where a hosted search was to find the deferred tools, nothing else would.
        offers_all = any(kind.startswith("tool_search_tool") for kind in kinds)
        found = {*referenced, self._choice.name}
        for at, kind in enumerate(kinds):
            where = f"tools.{at}"
            if kind.startswith(_HOSTED):
                self.warnings.append(f"{where} ({kind}) was not offered: this server cannot run it")
                continue
            tool = _custom(kind, tools[at], where)
            if offers_all or not tool.defer_loading or tool.name in found:
                self._offer(tool, where)
        # A request for a web search alone would get an invented result.
        if self.warnings and not self._offered and self._choice.type != "none":
            raise refusal("tools", "this server runs no tools itself; send ones that you run")

    def fields(self) -> Json:
        return {
            "tools": self._offered,
            "tool_choice": _CHOICES[self._choice.type],
            "allowed_tools": [] if self._choice.name is None else [self._choice.name],
            "parallel_tool_calls": not self._choice.disable_parallel_tool_use,
        }

    def _offer(self, tool: Custom, where: str) -> None:
        examples = [f"Example: {json.dumps(e, ensure_ascii=False)}" for e in tool.input_examples]
        ours = f"tools.{len(self._offered)}"
        schema = f"{where}.input_schema"
        self.paths |= {ours: where, f"{ours}.parameters": schema}
        fields = {
            "name": tool.name,
            "description": "\n".join(filter(None, [tool.description, *examples])),
            "parameters": {k: v for k, v in tool.input_schema.items() if v is not None},
            "strict": tool.strict,
        }
        try:
            self._offered.append(read(Tool, fields, where))
        except InvalidRequest as error:
            raise error.renamed({f"{where}.parameters": schema}) from None


def _custom(kind: str, data: object, where: str) -> Custom:
    if kind != "custom":
        problem = f"the model does not know {kind!r}; leave type out and give an input_schema"
        raise refusal(f"{where}.type", problem)
    tool = read(Custom, data, where)
    if "direct" not in tool.allowed_callers:
        raise refusal(f"{where}.allowed_callers", "this server runs no code; add 'direct'")
    return tool
