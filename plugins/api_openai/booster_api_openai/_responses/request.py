"""The JSON body of `POST /v1/responses` is checked here, and becomes a GenerateRequest."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import Field

from booster_core import GenerateRequest, Int, parse_request

from .._constraints import parse_constraint
from .._foreign_fields import LACKING
from .._generation import GENERATION_FIELDS, generation_fields
from .._parsing import (
    ClosedObject,
    FieldPaths,
    Json,
    Unsupported,
    invalid,
    without_nulls,
)
from .._reasoning import TEMPLATE_FIELDS, ReasoningSettings
from .._tools import MAX_TOOLS, check_some_are_offered, tool_choice_fields
from .items import items_to_messages
from .store import Conversation
from .tools import OfferedTools

_OVERFLOW_OF_TRUNCATION = {"auto": "trim", "disabled": "error"}


class ResponseBody(ClosedObject):
    """The body of `POST /v1/responses`."""

    other_fields = frozenset(
        {*GENERATION_FIELDS, *TEMPLATE_FIELDS}
        # These fields cannot change the answer. `max_tool_calls` counts only hosted tools.
        | {"stream_options", "client_metadata", "max_tool_calls"}
        | {"access_programs", "storage_routing"}
    )
    unsupported: ClassVar[Unsupported] = {
        **LACKING,
        "background": [False],
        "background_options": [{}],
        "context_management": [[]],
        "conversation": [],
        "image": [{}, {"context_compression": "auto"}, {"context_compression": "disabled"}],
        "personality": [],
        "prompt": [],
        # These belong to chat completions.
        "n": [1],
        "functions": [[]],
        "response_format": [],
    }

    input: Any = Field(default_factory=list)
    instructions: str = ""
    previous_response_id: str = ""
    tools: list[Json] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    text: Json = Field(default_factory=dict)
    truncation: Literal["auto", "disabled"] | None = None
    include: list[str] = Field(default=[], fail_fast=True)
    top_logprobs: Int = 0
    metadata: dict[str, str] = Field(default={}, max_length=16, fail_fast=True)
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    user: str | None = None
    store: bool | None = None
    stream: bool = False


class _TextSettings(ClosedObject):
    """The body's `text`."""

    format: Any = None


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
    shows_reasoning: bool


def parse_turn(
    data: Json, body: ResponseBody, items: list[Json], conversation: Conversation, paths: FieldPaths
) -> Turn:
    text = _TextSettings.parse(body.text, "text")
    reasoning = ReasoningSettings(data, paths)
    history = conversation.inputs + conversation.output
    messages = items_to_messages(body.instructions, history, items, paths)
    if not messages:
        raise invalid("input", "is required, and may not be empty")
    tools = OfferedTools(body.tools, history, items, paths)
    paths["logprobs"] = "top_logprobs"
    wants_logprobs = body.top_logprobs or "message.output_text.logprobs" in body.include
    last = items[-1] if items else {}
    fields = {
        **generation_fields(data, ("max_output_tokens",), paths),
        **reasoning.fields,
        **tool_choice_fields(body.tool_choice, "tool_choice", paths),
        "messages": messages,
        "continue_turn": last.get("role") == "assistant" and last["status"] == "incomplete",
        "constraint": parse_constraint(data, text.format, "text.format", paths),
        "tools": tools.offered,
        "parallel_tool_calls": body.parallel_tool_calls,
        "logprobs": body.top_logprobs if wants_logprobs else None,
    }
    if body.truncation:
        overflow = _OVERFLOW_OF_TRUNCATION[body.truncation]
        if fields["overflow"] not in (None, overflow):
            raise invalid("truncation", "contradicts overflow; send only one of the two")
        fields["overflow"] = overflow
    request = parse_request(GenerateRequest, fields)
    check_some_are_offered(body.tools, tools.offered, request.tool_choice)
    echo = _echo_settings(body, text, request, tools)
    return Turn(body, items, conversation, request, tools, echo, reasoning.is_shown)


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
    allowed = [
        {"type": tools.type_of(name), **tools.client_name(name)} for name in request.allowed_tools
    ]
    if given.get("type") != "allowed_tools":
        return allowed[0]
    return {"type": "allowed_tools", "mode": request.tool_choice, "tools": allowed}
