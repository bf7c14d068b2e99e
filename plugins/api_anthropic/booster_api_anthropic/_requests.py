"""A request's body, as the Engine's request. Each field is honoured or refused."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from booster_core import GenerateRequest, InvalidRequest, Sampling, current_caller

from ._conversation import Conversation
from ._fields import Json, Settings, read, refusal
from ._thinking import Thinking, cleared
from ._tools import Tools

SAMPLING = {name: name for name in Sampling.model_fields} | {"options": "sampler_options"}
_PATHS = {
    **{f"sampling.{ours}": theirs for ours, theirs in SAMPLING.items()},
    "stop": "stop_sequences",
    "template_options": "chat_template_kwargs",
    "reasoning_effort": "thinking",
    "max_reasoning_tokens": "thinking.budget_tokens",
}


class Body(Settings):
    without_effect = (
        *("metadata", "cache_control", "diagnostics", "service_tier", "speed", "inference_geo"),
        *("billing_policy", "fallbacks", "fallback_credit_token", "anthropic_version"),
    )

    messages: list[Any] = Field(min_length=1)
    model: str | None = None
    system: Any = ""
    max_tokens: int | None = Field(default=None, ge=0)
    stream: bool = False
    stop_sequences: list[Any] = Field(default_factory=list)
    tools: list[Any] = Field(default_factory=list, max_length=512)
    tool_choice: Json = Field(default={"type": "auto"})
    thinking: Json | None = None
    output_config: Json = Field(default_factory=dict)
    output_format: Json | None = None
    """Where earlier SDKs put `output_config.format`."""
    context_management: Json = Field(default_factory=dict)
    mcp_servers: list[Any] = Field(default_factory=list)
    chat_template_kwargs: Json = Field(default_factory=dict)
    overflow: str | None = None


class Output(Settings):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: Json | None = None


class Format(Settings):
    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


@dataclass(frozen=True, kw_only=True)
class Call:
    request: GenerateRequest
    stream: bool
    only_warms: bool
    """`max_tokens: 0` asks to cache the prompt, and for no answer."""
    shows_thinking: bool
    warnings: list[str]
    paths: dict[str, str]
    """From the Engine's names for fields to the caller's."""


def read_call(data: Json) -> Call:
    sampling = {ours: data[theirs] for ours, theirs in SAMPLING.items() if theirs in data}
    body = read(Body, {key: data[key] for key in data if key not in SAMPLING.values()})
    limits = current_caller().limits
    limits.check("messages", len(body.messages), "messages")
    limits.check("stop_strings", len(body.stop_sequences), "stop_sequences")
    if body.mcp_servers:
        raise refusal("mcp_servers", "this server connects to none; send their tools in tools")
    conversation = Conversation(body.system, body.messages)
    tools = Tools(body.tools, body.tool_choice, conversation.referenced)
    output = read(Output, body.output_config, "output_config")
    # As in Anthropic's API, the model thinks only if it is asked to.
    unasked = {"type": "adaptive" if output.effort else "disabled"}
    thinking = read(Thinking, body.thinking or unasked, "thinking")
    thinks = thinking.type != "disabled"
    format_path, constraint = _constraint(body, output)
    paths = _PATHS | conversation.paths | tools.paths
    paths |= dict.fromkeys(("constraint", "constraint.json_schema"), f"{format_path}.schema")
    fields = {
        "model": body.model,
        "messages": cleared(conversation.messages, body.context_management),
        "sampling": sampling,
        "max_tokens": 1 if body.max_tokens == 0 else body.max_tokens,
        "stop": body.stop_sequences,
        "constraint": constraint,
        "reasoning_effort": (output.effort or "medium") if thinks else "none",
        "max_reasoning_tokens": thinking.budget_tokens if thinks else None,
        "template_options": body.chat_template_kwargs,
        "overflow": body.overflow,
    }
    try:
        request = read(GenerateRequest, fields | tools.fields())
    except InvalidRequest as error:
        raise error.renamed(paths) from None
    return Call(
        request=request,
        stream=body.stream,
        only_warms=body.max_tokens == 0,
        shows_thinking=thinking.display == "summarized",
        warnings=tools.warnings,
        paths=paths,
    )


def _constraint(body: Body, output: Output) -> tuple[str, Json | None]:
    """Where the caller put it, and the constraint."""
    if body.output_format is None:
        where, given = "output_config.format", output.format
    elif output.format is None:
        where, given = "output_format", body.output_format
    else:
        raise refusal("output_format", "output_config.format is given too; leave one out")
    return where, None if given is None else {"json_schema": read(Format, given, where).json_schema}
