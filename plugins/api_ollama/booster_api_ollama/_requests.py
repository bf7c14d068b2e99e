"""The bodies of `/api/chat` and `/api/generate` are checked here, and become GenerateRequests."""

import json
import secrets
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from booster_core import (
    GenerateRequest,
    Image,
    InvalidRequest,
    Message,
    ModelInfo,
    Preset,
    Sampling,
    ToolCall,
    current_caller,
    parse_request,
    report_ignored,
)

from ._models.parameters import KNOWN, PROCESSOR_NAMES, parse_options
from ._protocol import Count, Json, ModelBody, OllamaObject

_STOP_THAT_NEVER_MATCHES = "\0" * 1024
_UNLIMITED_TOKENS = 2**30
THINK_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_EFFORTS = {None: None, "": None, False: "none", True: "medium"} | {
    name: name for name in THINK_LEVELS
}


class _FunctionCall(OllamaObject):
    """The function that an earlier answer called, and its arguments."""

    name: str = ""
    arguments: Json | str = Field(default_factory=dict)
    """It is text in a call that came through another API, or that was cut off."""


class _Call(OllamaObject):
    """One entry of a message's `tool_calls`."""

    id: str = ""
    function: _FunctionCall


class _MessageBody(OllamaObject):
    """One entry of `messages`."""

    role: str
    content: str = ""
    thinking: str = ""
    images: list[str] = Field(default=[], fail_fast=True)
    tool_calls: list[_Call] = Field(default=[], fail_fast=True)
    tool_name: str = ""
    tool_call_id: str = ""


def _check_count(given: object) -> object:
    if isinstance(given, list):
        current_caller().limits.check("messages", len(given), "messages")
    return given


MessageBodies = Annotated[list[_MessageBody], Field(fail_fast=True), BeforeValidator(_check_count)]


def parse_messages(bodies: Sequence[_MessageBody]) -> list[Message]:
    messages = []
    for index, body in enumerate(bodies):
        path = f"messages.{index}"
        fields = {
            "role": body.role.lower(),
            "content": body.content,
            "name": body.tool_name or None,
            "images": _parse_images(body.images, f"{path}.images"),
            "reasoning": body.thinking,
            "tool_calls": [_tool_call(call) for call in body.tool_calls],
            "tool_call_id": body.tool_call_id,
        }
        messages.append(parse_request(Message, fields, path))
    return messages


def _parse_images(encoded: Sequence[str], path: str) -> tuple[Image, ...]:
    images = []
    for index, data in enumerate(encoded):
        try:
            images.append(parse_request(Image, {"data": data}))
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}.{index}: {error.problem}", f"{path}.{index}") from None
    return tuple(images)


def _tool_call(call: _Call) -> ToolCall:
    arguments = call.function.arguments
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=call.id, name=call.function.name, arguments=arguments)


class _Function(OllamaObject):
    """A function that the model may call. Its fields are those of the Engine's Tool."""

    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class _ToolBody(OllamaObject):
    """One entry of `tools`."""

    type: Literal["function", ""] = "function"
    function: _Function


def refuse_if_asked(fields: Json, prefix: str = "") -> None:
    """Refuse any of these fields that is set. Clients send empty values for unused features."""
    for key, value in fields.items():
        if value:
            field = prefix + key
            raise InvalidRequest(f"this server does not support {field}; leave it out", field)


class GenerationBody(ModelBody):
    """What the bodies of chat and generate have in common."""

    stream: bool = True
    truncate: bool | None = None
    logprobs: bool = False
    top_logprobs: Count = Field(default=0, ge=0, le=20)
    think: Any = None
    shift: bool = False
    format: Any = None
    template: Any = None
    render_only: bool = Field(default=False, alias="_debug_render_only")

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """Whether the request has no input, and so only asks to load or unload the model."""

    @abstractmethod
    def answer_fields(self, text: str, extra: Json) -> Json:
        """Put an answer's text, and its `extra` thinking and calls, where this route has them."""

    @abstractmethod
    def _input_fields(self) -> Json:
        """The GenerateRequest's messages or prompt, and what goes with them."""

    def refuse_unsupported(self) -> None:
        refuse_if_asked(
            {"shift": self.shift, "template": self.template, "_debug_render_only": self.render_only}
        )
        if not isinstance(self.think, bool | str | None) or self.think not in _EFFORTS:
            levels = ", ".join(THINK_LEVELS)
            raise InvalidRequest(f"think: should be true, false or one of {levels}", "think")

    def field_paths(self) -> dict[str, str]:
        """Map the Engine's name of a field to the client's, for error messages."""
        return {
            "history_tokens": "context",
            "constraint": "format",
            "constraint.json_schema": "format",
            "reasoning_effort": "think",
            **{f"sampling.processor_options.{name}": name for name in PROCESSOR_NAMES},
        }

    def parsed_options(self) -> Preset:
        if isinstance(stop := self.options.get("stop"), list):
            current_caller().limits.check("stop_strings", len(stop), "options.stop")
        report_ignored(f"options.{name}" for name in self.options if name not in KNOWN)
        return parse_options(self.options)

    def engine_request(self, model: ModelInfo) -> GenerateRequest:
        options = self.parsed_options()
        # The Engine fills an unset value from the model's preset. So the options that ask for no
        # setting (`num_predict: -1`, `seed: -1` and `stop: []`) need a value that overrides it.
        preset = model.preset
        max_tokens = options.max_tokens
        if not max_tokens and preset.max_tokens and self.options.get("num_predict") is not None:
            max_tokens = _UNLIMITED_TOKENS
        sampling = options.sampling
        if preset.sampling.seed is not None and self.options.get("seed") is not None:
            sampling = sampling.over(Sampling(seed=secrets.randbits(63)))
        stop = options.stop
        if preset.stop and self.options.get("stop") == []:
            stop = (_STOP_THAT_NEVER_MATCHES,)
        overflow = model.overflow or "trim"
        if self.truncate is not None:
            overflow = "trim" if self.truncate else "error"
        fields = {
            "sampling": sampling,
            "stop": stop,
            "max_tokens": max_tokens,
            "context": options.context,
            "logprobs": self.top_logprobs if self.logprobs else None,
            "overflow": overflow,
            "constraint": self._constraint(),
            "reasoning_effort": _EFFORTS[self.think],
        }
        return parse_request(GenerateRequest, self.common_fields() | fields | self._input_fields())

    def _constraint(self) -> Json | None:
        match self.format:
            case None | "":
                return None
            case "json":
                return {"json_schema": {"type": "object"}}
            case dict(schema):
                # Ollama's API has no `strict`, so a schema is enforced as far as it can be.
                return {"json_schema": schema, "strict": False}
        raise InvalidRequest('format: should be "json", or a JSON Schema as an object', "format")


class ChatBody(GenerationBody):
    """The body of `POST /api/chat`."""

    messages: MessageBodies = Field(default=[])
    tools: list[_ToolBody] = Field(default=[], max_length=512, fail_fast=True)
    images: Any = None

    @property
    def is_empty(self) -> bool:
        return not self.messages

    def answer_fields(self, text: str, extra: Json) -> Json:
        return {"message": {"role": "assistant", "content": text} | extra}

    def field_paths(self) -> dict[str, str]:
        tools = {f"tools.{i}": f"tools.{i}.function" for i in range(len(self.tools))}
        return super().field_paths() | tools

    def _input_fields(self) -> Json:
        if self.images:
            raise InvalidRequest("images: in a chat they go inside a message", "images")
        tools = [dict(tool.function) for tool in self.tools]
        return {"messages": parse_messages(self.messages), "tools": tools}


class GenerateBody(GenerationBody):
    """The body of `POST /api/generate`."""

    prompt: str = ""
    suffix: str = ""
    system: str = ""
    raw: bool = False
    context: list[int] = Field(default=[], fail_fast=True)
    images: list[str] = Field(default=[], fail_fast=True)
    tools: Any = None

    @property
    def is_empty(self) -> bool:
        return not (self.prompt or self.suffix or self.images)

    def answer_fields(self, text: str, extra: Json) -> Json:
        return {"response": text} | extra

    def field_paths(self) -> dict[str, str]:
        user_index = 1 if self.system else 0
        return super().field_paths() | {f"messages.{user_index}.images": "images"}

    def _input_fields(self) -> Json:
        if self.tools:
            raise InvalidRequest("tools: generate takes none; use /api/chat", "tools")
        if self.raw or self.suffix:
            mode = "raw" if self.raw else "suffix"
            for name in ("system", "context", "images", "think"):
                if getattr(self, name):
                    raise InvalidRequest(f"{mode} does not go with {name}; leave one out", mode)
            suffix = self.suffix or None
            return {"prompt": self.prompt, "suffix": suffix, "return_tokens": not self.raw}
        system = [Message(role="system", content=self.system)] if self.system else []
        images = _parse_images(self.images, "images")
        return {
            "messages": [*system, Message(role="user", content=self.prompt, images=images)],
            "history_tokens": self.context,
            "return_tokens": not self.images,  # token ids cannot carry an image to the next request
        }
