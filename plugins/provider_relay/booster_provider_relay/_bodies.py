"""Writes an Engine's request as the body of a chat completion or a text completion."""

import base64
import json
from collections import deque
from collections.abc import Sequence
from typing import Any

from booster_core import GenerateRequest, Image, InvalidRequest, Message, Tool

from ._options import Upstream

Json = dict[str, Any]

# The OpenAI API has no words for these, and an upstream might ignore another server's in silence.
_NOT_RELAYED = (
    *("prompt_tokens", "history_tokens", "files", "logprobs", "prompt_logprobs"),
    *("max_reasoning_tokens", "min_indent", "soft_timeout_s", "prefill_only"),
)
# A client's other keys must not reach the top of the body, where they could name another model.
_LLAMA_SERVER_OPTIONS = {
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n"),
    *("dry_sequence_breakers", "xtc_probability", "xtc_threshold", "top_n_sigma"),
}
_IMAGE_TYPES = {b"\x89P": "png", b"\xff\xd8": "jpeg", b"RI": "webp", b"GI": "gif", b"BM": "bmp"}
_UNSEEN_IMAGE = "[An image was here, which you cannot see.]"


def request_body(request: GenerateRequest, upstream: Upstream) -> Json:
    """Raises InvalidRequest for what cannot be relayed."""
    if not upstream.reasons:  # for a model that does not reason, these change nothing
        request = request.model_copy(
            update={"reasoning_effort": None, "max_reasoning_tokens": None}
        )
    for field in _NOT_RELAYED:
        if getattr(request, field) != GenerateRequest.model_fields[field].default:
            raise _not_relayed(field)
    if request.sampling.sampler or request.sampling.options:
        raise _not_relayed("sampling.sampler")
    processor_options = request.sampling.processor_options or {}
    if processor_options.keys() - _LLAMA_SERVER_OPTIONS:
        raise _not_relayed("sampling.processor_options")
    if request.suffix is not None and not upstream.takes_suffix:
        raise _not_relayed("suffix")
    body = {
        "model": upstream.model or request.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        **request.sampling.model_dump(mode="json", exclude={"processor_options"}),
        **processor_options,
        upstream.token_limit_field: request.max_tokens,
        "stop": list(request.stop) or None,
        "n": request.n if request.n > 1 else None,
        "store": None if request.store else False,
        "response_format": _response_format(request),
        "prompt": request.prompt,
        "suffix": request.suffix,
        **(_chat_fields(request, request.messages, upstream) if request.messages else {}),
    }
    return {key: value for key, value in body.items() if value is not None}


def _not_relayed(field: str) -> InvalidRequest:
    return InvalidRequest(f"{field}: cannot be relayed to this model's server; leave it out", field)


def _response_format(request: GenerateRequest) -> Json | None:
    if not (constraint := request.constraint):
        return None
    if constraint.json_schema is None:
        raise _not_relayed("constraint")
    if constraint.json_schema == {"type": "object"}:
        return {"type": "json_object"}
    schema = {"name": "answer", "schema": constraint.json_schema, "strict": constraint.strict}
    return {"type": "json_schema", "json_schema": schema}


def _chat_fields(request: GenerateRequest, messages: Sequence[Message], upstream: Upstream) -> Json:
    fields: Json = {
        "messages": _messages(messages, upstream),
        "reasoning_effort": request.reasoning_effort,
        "chat_template_kwargs": request.template_options or None,
    }
    if messages[-1].role == "assistant" and not messages[-1].tool_calls:
        fields["continue_final_message"] = request.continue_turn
        fields["add_generation_prompt"] = not request.continue_turn
    allowed = request.allowed_tools or [tool.name for tool in request.tools]
    fields["tools"] = [_tool(tool) for tool in request.tools if tool.name in allowed] or None
    if fields["tools"] or request.tool_choice == "required":
        fields["tool_choice"] = request.tool_choice
        fields["parallel_tool_calls"] = None if request.parallel_tool_calls else False
    if request.tool_choice == "required" and len(allowed) == 1:
        fields["tool_choice"] = {"type": "function", "function": {"name": allowed[0]}}
    return fields


def _tool(tool: Tool) -> Json:
    tool = tool.as_function()
    function = tool.model_dump(include={"name", "description", "strict"}, exclude_none=True)
    function["parameters"] = tool.parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": function}


def _messages(messages: Sequence[Message], upstream: Upstream) -> list[Json]:
    """OpenAI's API needs an id on each call and result. Without ids, results come in order."""
    question = max((at for at, one in enumerate(messages) if one.role == "user"), default=-1)
    unanswered: deque[str] = deque()
    written = []
    for at, message in enumerate(messages):
        content = _content(message, f"messages.{at}.images", upstream, is_new=at == question)
        fields: Json = {"role": message.role, "content": content}
        if message.reasoning and upstream.reasons:
            fields["reasoning_content"] = message.reasoning
        if message.tool_calls:
            fields["tool_calls"] = [
                {
                    "id": call.id or f"call_{at}_{number}",
                    "type": "function",
                    "function": {"name": call.name, "arguments": _as_object(call.arguments)},
                }
                for number, call in enumerate(message.tool_calls)
            ]
            unanswered = deque(call["id"] for call in fields["tool_calls"])
        if message.role == "tool":
            next_in_order = unanswered.popleft() if unanswered else ""
            fields["tool_call_id"] = message.tool_call_id or next_in_order
        elif message.name:
            fields["name"] = message.name
        written.append(fields)
    return written


def _as_object(arguments: str) -> str:
    """Many servers refuse a history that has a call which was cut short."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _content(message: Message, field: str, upstream: Upstream, *, is_new: bool) -> str | list[Json]:
    """A new image that cannot be relayed is refused, and an old one becomes a note."""
    if not message.images:
        return message.content
    parts: list[Json] = []
    start = 0
    for image in sorted(message.images, key=lambda image: image.at):
        parts.append({"type": "text", "text": message.content[start : image.at]})
        start = image.at
        if upstream.takes_images and message.role == "user" and (url := _data_url(image)):
            parts.append({"type": "image_url", "image_url": {"url": url}})
        elif not is_new:
            parts.append({"type": "text", "text": _UNSEEN_IMAGE})
        elif upstream.takes_images:
            raise InvalidRequest(f"{field}: send an image file's bytes, and not a URL", field)
        else:
            raise InvalidRequest(f"{field}: this model reads only text; use another", field)
    parts.append({"type": "text", "text": message.content[start:]})
    return [part for part in parts if part.get("text") != ""]


def _data_url(image: Image) -> str | None:
    """A client's URL is never passed on, since the upstream would fetch it from its own network."""
    kind = _IMAGE_TYPES.get((image.data or b"")[:2])
    return kind and f"data:image/{kind};base64,{base64.b64encode(image.data or b'').decode()}"
