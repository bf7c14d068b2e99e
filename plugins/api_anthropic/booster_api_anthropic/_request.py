"""The JSON body of a request is checked here, and becomes the Engine's GenerateRequest."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from booster_core import GenerateRequest, InvalidRequest, Sampling, current_caller

from ._messages import Conversation
from ._parsing import ClosedObject, Count, FieldPaths, Json, invalid, parse
from ._thinking import Thinking, clear_old_thinking
from ._tools import OfferedTools

# Maps the client's name of each sampling setting to the Engine's.
SAMPLING_NAMES = {
    "sampler_options" if name == "options" else name: name for name in Sampling.model_fields
} | {"repeat_penalty": "repetition_penalty", "repeat_last_n": "repetition_window"}
# llama-server's fields that are keys of the Engine's `processor_options`.
PROCESSOR_NAMES = (
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n"),
    *("dry_sequence_breakers", "xtc_probability", "xtc_threshold", "top_n_sigma"),
)
_PATHS = {
    "stop": "stop_sequences",
    "template_options": "chat_template_kwargs",
    "reasoning_effort": "thinking",
    "max_reasoning_tokens": "thinking.budget_tokens",
}


class MessagesBody(ClosedObject):
    """The body of `POST /v1/messages`, apart from its sampling settings."""

    without_effect = (
        *("metadata", "cache_control", "diagnostics", "service_tier", "speed", "inference_geo"),
        *("billing_policy", "fallbacks", "fallback_credit_token", "anthropic_version"),
        *("betas", "safeguards", "server_timeout_minutes", "user_profile_id", "workspace_id"),
    )
    read_elsewhere = (*SAMPLING_NAMES, *PROCESSOR_NAMES)
    refused: ClassVar[dict[str, str]] = {
        "mcp_servers": "this server connects to none, so send their tools in tools",
        "container": "this server runs no code",
        "compaction": "ask for a summary in a message",
        "thread": "send the whole conversation in messages",
        "response_format": "send output_config.format",
        "reasoning_effort": "send output_config.effort",
        "stop": "send stop_sequences",
    }

    messages: list[Any] = Field(min_length=1)
    model: str | None = None
    system: Any = ""
    max_tokens: Count | None = Field(default=None, ge=0)
    stream: bool = False
    stop_sequences: list[Any] = Field(default_factory=list)
    tools: list[Any] = Field(default_factory=list, max_length=512)
    tool_choice: Json = Field(default={"type": "auto"})
    thinking: Json | None = None
    output_config: Json = Field(default_factory=dict)
    output_format: Json | None = None
    """Where earlier SDKs put `output_config.format`."""
    context_management: Json = Field(default_factory=dict)
    enable_thinking: bool = False
    """As in llama-server's and vLLM's chat, for a body that has no `thinking`."""
    chat_template_kwargs: Json = Field(default_factory=dict)
    overflow: str | None = None


class OutputConfig(ClosedObject):
    """The body's `output_config`."""

    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: Json | None = None


class OutputFormat(ClosedObject):
    """An output constraint."""

    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class ParsedRequest:
    """The `request` for the Engine, and how the client wants its answer written."""

    def __init__(self, data: Json) -> None:
        sampling = {
            name: data[key] for key, name in SAMPLING_NAMES.items() if data.get(key, "") != ""
        }
        body = parse(MessagesBody, data)
        limits = current_caller().limits
        limits.check("messages", len(body.messages), "messages")
        limits.check("stop_strings", len(body.stop_sequences), "stop_sequences")
        conversation = Conversation(body.system, body.messages)
        tools = OfferedTools(body.tools, body.tool_choice, conversation.referenced_tools)
        output = parse(OutputConfig, body.output_config, "output_config")
        # As in Anthropic's API, the model thinks only if it is asked to.
        default_thinking = {
            "type": "adaptive" if output.effort or body.enable_thinking else "disabled"
        }
        thinking = parse(Thinking, body.thinking or default_thinking, "thinking")
        thinks = thinking.type != "disabled"
        self.paths = _PATHS | conversation.paths | tools.paths
        self.paths |= {
            f"sampling.{name}": key for key, name in SAMPLING_NAMES.items() if key in data
        }
        _add_processor_options(sampling, data, self.paths)
        constraint = _parse_constraint(body, output, self.paths)
        fields = {
            "model": body.model,
            "messages": clear_old_thinking(conversation.messages, body.context_management),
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
            self.request = parse(GenerateRequest, fields | tools.fields())
        except InvalidRequest as error:
            raise error.renamed(self.paths) from None
        self.stream = body.stream
        self.prefill_only = body.max_tokens == 0  # which asks only to cache the prompt
        self.shows_thinking = thinking.display == "summarized"
        self.warnings = tools.warnings


def _add_processor_options(sampling: Json, data: Json, paths: FieldPaths) -> None:
    given = {name: data[name] for name in PROCESSOR_NAMES if data.get(name) not in (None, "")}
    own = sampling.get("processor_options") or {}
    if given and isinstance(own, dict):  # the Engine's request refuses anything else
        sampling["processor_options"] = own | given
        paths |= {f"sampling.processor_options.{name}": name for name in given}


def _parse_constraint(body: MessagesBody, output: OutputConfig, paths: FieldPaths) -> Json | None:
    if body.output_format is not None and output.format is not None:
        raise invalid("output_format", "output_config.format is given too; leave one out")
    path = "output_config.format" if body.output_format is None else "output_format"
    given = output.format if body.output_format is None else body.output_format
    if given is None:
        return None
    paths["constraint"] = paths["constraint.json_schema"] = f"{path}.schema"
    return {"json_schema": parse(OutputFormat, given, path).json_schema}
