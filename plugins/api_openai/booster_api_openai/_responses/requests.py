"""The body of a response, as an Engine request."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from booster_core import GenerateRequest, parse_request

from .._bodies import Form, Json, Names, Unsupported, Wire, invalid, present
from .._constraints import CONSTRAINT_FIELDS, constraint
from .._settings import GENERATION_FIELDS, TEMPLATE_FIELDS, generation, template
from .._tools import MAX_TOOLS, tool_choice
from .conversation import messages
from .tools import Offer

_ELSEWHERE = {
    *(*GENERATION_FIELDS, *CONSTRAINT_FIELDS, *TEMPLATE_FIELDS, "max_output_tokens"),
    # These cannot change the answer. `max_tool_calls` counts only hosted tools.
    *("stream_options", "client_metadata", "max_tool_calls", "access_programs", "storage_routing"),
}
_UNSUPPORTED: Unsupported = {
    "background": [False],
    "background_options": [{}],
    "context_management": [[]],
    "conversation": [],
    "image": [{}, {"context_compression": "auto"}, {"context_compression": "disabled"}],
    "moderation": [],
    "personality": [],
    "prompt": [],
}
_OVERFLOW = {"auto": "trim", "disabled": "error"}


class _Text(Wire):
    format: Any = None


class _Reasoning(Wire):
    effort: Any = None


class Body(Wire):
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


RESPONSE = Form(Body, _ELSEWHERE, _UNSUPPORTED)


@dataclass(frozen=True)
class Call:
    request: GenerateRequest
    settings: Json
    """The fields of the response that repeat what was asked."""
    callers_names: dict[str, Json]


def read_response_body(data: Json) -> Body:
    if "messages" in data:
        raise invalid("messages", "belongs to /v1/chat/completions; here it is called input")
    return RESPONSE.read(data)


def translate(data: Json, body: Body, earlier: list[Json], items: list[Json], names: Names) -> Call:
    """`earlier` are the items of the responses before it, and `items` its own input."""
    text = Form(_Text, (), {"verbosity": ["medium"]}).read(body.text, "text")
    unsupported: Unsupported = {"context": ["auto"], "mode": ["standard"]}
    summaries = ("summary", "generate_summary")  # the reasoning itself is sent instead
    reasoning = Form(_Reasoning, summaries, unsupported).read(body.reasoning, "reasoning")
    if not (conversation := messages(body.instructions, earlier, items, names)):
        raise invalid("input", "is required, and may not be empty")
    offer = Offer(body.tools, names)
    names |= {"logprobs": "top_logprobs", "reasoning_effort": "reasoning.effort"}
    wants_logprobs = body.top_logprobs or "message.output_text.logprobs" in body.include
    fields = {
        **generation(data, ("max_output_tokens",), names),
        **template(data, reasoning.effort, names),
        **tool_choice(body.tool_choice, "tool_choice", names),
        "messages": conversation,
        "continue_turn": bool(items) and _is_unfinished(items[-1]),
        "constraint": constraint(data, text.format, "text.format", names),
        "tools": offer.functions,
        "parallel_tool_calls": body.parallel_tool_calls,
        "logprobs": (body.top_logprobs or 0) if wants_logprobs else None,
    }
    if body.truncation:
        if fields["overflow"] not in (None, _OVERFLOW[body.truncation]):
            raise invalid("truncation", "says otherwise than overflow; send only one of the two")
        fields["overflow"] = _OVERFLOW[body.truncation]
    request = parse_request(GenerateRequest, fields)
    # A request for a web search alone would get an invented result.
    if body.tools and not offer.functions and request.tool_choice != "none":
        raise invalid("tools", "only functions can be offered to the model; send one, or no tools")
    form = present(text.format or {"type": "text"})
    settings = {
        "instructions": body.instructions or None,
        "previous_response_id": body.previous_response_id or None,
        "tools": offer.echo,
        "tool_choice": _choice(body.tool_choice, request, offer),
        "parallel_tool_calls": body.parallel_tool_calls,
        "text": {"format": {"name": "answer"} | form if form["type"] == "json_schema" else form},
        "reasoning": {"effort": request.reasoning_effort, "summary": None},
        "truncation": body.truncation,
        "max_output_tokens": request.max_tokens,
        "temperature": request.sampling.temperature,
        "top_p": request.sampling.top_p,
        "top_logprobs": request.logprobs,
        **body.model_dump(include={"metadata", "prompt_cache_key", "safety_identifier", "user"}),
    }
    return Call(request, settings, offer.callers_names)


def _choice(given: Any, request: GenerateRequest, offer: Offer) -> Json | str:
    """The choice of tools as it was understood, without the tools that were left out."""
    if not request.allowed_tools:
        return request.tool_choice
    named = [
        {"type": "function", **offer.callers_names.get(name, {"name": name})}
        for name in request.allowed_tools
    ]
    if given.get("type") != "allowed_tools":
        return named[0]
    return {"type": "allowed_tools", "mode": request.tool_choice, "tools": named}


def _is_unfinished(item: Json) -> bool:
    return item.get("role") == "assistant" and item["status"] == "incomplete"
