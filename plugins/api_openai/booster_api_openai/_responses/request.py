"""The JSON body of `POST /v1/responses` is checked here, and becomes a GenerateRequest."""

import difflib
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import Field

from booster_core import GenerateRequest, parse_request

from .._constraints import parse_constraint
from .._generation import GENERATION_FIELDS, TEMPLATE_FIELDS, generation_fields, template_fields
from .._parsing import (
    ClosedObject,
    FieldPaths,
    Json,
    OpenObject,
    Unsupported,
    invalid,
    without_nulls,
)
from .._tools import MAX_TOOLS, Function, qualified_name, tool_choice_fields
from .items import items_to_messages
from .store import Conversation

_OVERFLOW_OF_TRUNCATION = {"auto": "trim", "disabled": "error"}


class ResponseBody(ClosedObject):
    """The body of `POST /v1/responses`."""

    other_fields = frozenset(
        {*GENERATION_FIELDS, *TEMPLATE_FIELDS, "max_output_tokens"}
        # These fields cannot change the answer. `max_tool_calls` counts only hosted tools.
        | {"stream_options", "client_metadata", "max_tool_calls"}
        | {"access_programs", "storage_routing"}
    )
    unsupported: ClassVar[Unsupported] = {
        "background": [False],
        "background_options": [{}],
        "context_management": [[]],
        "conversation": [],
        "image": [{}, {"context_compression": "auto"}, {"context_compression": "disabled"}],
        "moderation": [],
        "personality": [],
        "prompt": [],
    }

    input: Any = Field(default_factory=list)
    instructions: str = ""
    previous_response_id: str = ""
    tools: list[Json] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    text: Json = Field(default_factory=dict)
    reasoning: Json = Field(default_factory=dict)
    truncation: Literal["auto", "disabled"] | None = None
    include: list[str] = Field(default=[], fail_fast=True)
    top_logprobs: Any = None
    metadata: dict[str, str] = Field(default={}, max_length=16, fail_fast=True)
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    user: str | None = None
    store: bool | None = None
    stream: bool = False


class _TextSettings(ClosedObject):
    """The body's `text`."""

    unsupported: ClassVar[Unsupported] = {"verbosity": ["medium"]}

    format: Any = None


class _ReasoningSettings(ClosedObject):
    """The body's `reasoning`. No summary is made, since the reasoning itself is sent."""

    other_fields = frozenset({"summary", "generate_summary"})
    unsupported: ClassVar[Unsupported] = {"context": ["auto"], "mode": ["standard"]}

    effort: Any = None


class _AnyTool(OpenObject):
    """A tool of which only the type is known so far."""

    type: str


class Namespace(OpenObject):
    """A named group of tools."""

    name: str = Field(max_length=128)
    description: str = ""
    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


class OfferedTools:
    """The functions among a request's tools and namespaces. Hosted tools are left out."""

    def __init__(self, tools: list[Json], paths: FieldPaths) -> None:
        self.functions: list[Json] = []
        self.echo: list[Json] = []
        """The response's `tools`, from which a client can see what was left out."""
        self._namespaced: dict[str, Json] = {}
        self._paths = paths
        for index, tool in enumerate(tools):
            path = f"tools.{index}"
            match _tool_type(tool, path):
                case "function":
                    function = dict(Function.parse(tool, path))
                    self._add(function, path)
                    self.echo.append({"type": "function", **function})
                case "namespace":
                    self._add_namespace(Namespace.parse(tool, path), path)

    def client_name(self, name: str) -> Json:
        """The `name`, and any `namespace`, by which the client knows the model's function."""
        return self._namespaced.get(name, {"name": name})

    def _add_namespace(self, namespace: Namespace, namespace_path: str) -> None:
        members: list[Json] = []
        for index, tool in enumerate(namespace.tools):
            path = f"{namespace_path}.tools.{index}"
            if _tool_type(tool, path) != "function":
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


def _tool_type(tool: Json, path: str) -> str:
    """Agents send hosted tools by default, so only one that a user surely wanted is refused."""
    kind = _AnyTool.parse(tool, path).type
    if kind == "function":
        return kind
    if kind in ("file_search", "mcp"):
        problem = f"this server cannot run {kind}, so the model would not see your data"
        raise invalid(f"{path}.type", f"{problem}; offer it through a function")
    if difflib.get_close_matches(kind[:40].lower(), ["function"], cutoff=0.8):
        raise invalid(f"{path}.type", f"{kind[:40]!r} is unknown; did you mean 'function'?")
    return kind


@dataclass(frozen=True)
class Turn:
    """A parsed body, with its own input items and the stored conversation that it continues."""

    body: ResponseBody
    items: list[Json]
    conversation: Conversation
    request: GenerateRequest
    tools: OfferedTools
    echo: Json
    """The fields of the response that repeat the request's settings."""


def parse_turn(
    data: Json, body: ResponseBody, items: list[Json], conversation: Conversation, paths: FieldPaths
) -> Turn:
    text = _TextSettings.parse(body.text, "text")
    reasoning = _ReasoningSettings.parse(body.reasoning, "reasoning")
    history = conversation.inputs + conversation.output
    messages = items_to_messages(body.instructions, history, items, paths)
    if not messages:
        raise invalid("input", "is required, and may not be empty")
    tools = OfferedTools(body.tools, paths)
    paths |= {"logprobs": "top_logprobs", "reasoning_effort": "reasoning.effort"}
    wants_logprobs = body.top_logprobs or "message.output_text.logprobs" in body.include
    last = items[-1] if items else {}
    fields = {
        **generation_fields(data, ("max_output_tokens",), paths),
        **template_fields(data, reasoning.effort, paths),
        **tool_choice_fields(body.tool_choice, "tool_choice", paths),
        "messages": messages,
        "continue_turn": last.get("role") == "assistant" and last["status"] == "incomplete",
        "constraint": parse_constraint(data, text.format, "text.format", paths),
        "tools": tools.functions,
        "parallel_tool_calls": body.parallel_tool_calls,
        "logprobs": (body.top_logprobs or 0) if wants_logprobs else None,
    }
    if body.truncation:
        overflow = _OVERFLOW_OF_TRUNCATION[body.truncation]
        if fields["overflow"] not in (None, overflow):
            raise invalid("truncation", "contradicts overflow; send only one of the two")
        fields["overflow"] = overflow
    request = parse_request(GenerateRequest, fields)
    # With a web search as its only tool, the model would invent a result.
    if body.tools and not tools.functions and request.tool_choice != "none":
        raise invalid("tools", "only functions can be offered to the model; send one, or no tools")
    echo = _echo_settings(body, text, request, tools)
    return Turn(body, items, conversation, request, tools, echo)


def _echo_settings(
    body: ResponseBody, text: _TextSettings, request: GenerateRequest, tools: OfferedTools
) -> Json:
    text_format = without_nulls(text.format or {"type": "text"})
    if text_format["type"] == "json_schema":
        text_format = {"name": "answer"} | text_format  # the SDK's type requires a name
    return {
        "instructions": body.instructions or None,
        "previous_response_id": body.previous_response_id or None,
        "tools": tools.echo,
        "tool_choice": _echo_tool_choice(body.tool_choice, request, tools),
        "parallel_tool_calls": body.parallel_tool_calls,
        "text": {"format": text_format},
        "reasoning": {"effort": request.reasoning_effort, "summary": None},
        "truncation": body.truncation,
        "max_output_tokens": request.max_tokens,
        "temperature": request.sampling.temperature,
        "top_p": request.sampling.top_p,
        "top_logprobs": request.logprobs,
        **body.model_dump(include={"metadata", "prompt_cache_key", "safety_identifier", "user"}),
    }


def _echo_tool_choice(given: Any, request: GenerateRequest, tools: OfferedTools) -> Json | str:
    """The tool choice as it was understood, without the tools that were left out."""
    if not request.allowed_tools:
        return request.tool_choice
    allowed = [{"type": "function", **tools.client_name(name)} for name in request.allowed_tools]
    if given.get("type") != "allowed_tools":
        return allowed[0]
    return {"type": "allowed_tools", "mode": request.tool_choice, "tools": allowed}
