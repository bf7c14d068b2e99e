"""The bodies of chat and generate, as Engine requests. Each field is honoured or refused."""

import secrets
from abc import abstractmethod
from typing import Any

from pydantic import Field

from booster_core import (
    GenerateRequest,
    InvalidRequest,
    Message,
    ModelInfo,
    Preset,
    Sampling,
    current_caller,
    parse_request,
)

from ._durations import keep_alive_s
from ._messages import MessageBodies, read_images, read_messages
from ._models.names import without_defaults
from ._models.parameters import read_parameters
from ._tools import ToolBody
from ._wire import Body, Json, Options

_STOP_THAT_NEVER_MATCHES = "\0" * 1024
_ANY_LENGTH = 2**30
LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_EFFORTS = {None: None, "": None, False: "none", True: "medium"} | {name: name for name in LEVELS}


def refuse_if_asked(fields: Json, where: str = "") -> None:
    """Clients send empty values for what they do not use."""
    for key, value in fields.items():
        if value:
            field = where + key
            raise InvalidRequest(f"this server does not support {field}; leave it out", field)


class Question(Body):
    """What chat and generate have in common."""

    model: str = ""
    stream: bool = True
    options: Options = Field(default_factory=dict)
    keep_alive: Any = None
    truncate: bool | None = None
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=20)
    think: Any = None
    shift: bool = False
    format: Any = None
    template: Any = None
    render_only: bool = Field(default=False, alias="_debug_render_only")

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """It only asks to load or unload the model."""

    @abstractmethod
    def answer_fields(self, text: str, beside: Json) -> Json:
        """Where this route's answers have their text, and the thinking and calls beside it."""

    @abstractmethod
    def _input(self) -> Json: ...

    def refuse_unsupported(self) -> None:
        refuse_if_asked(
            {"shift": self.shift, "template": self.template, "_debug_render_only": self.render_only}
        )
        if not isinstance(self.think, bool | str | None) or self.think not in _EFFORTS:
            levels = ", ".join(LEVELS)
            raise InvalidRequest(f"think: should be true, false or one of {levels}", "think")

    def field_names(self) -> dict[str, str]:
        """From the Engine's to the caller's."""
        return {
            "history_tokens": "context",
            "constraint": "format",
            "constraint.json_schema": "format",
            "reasoning_effort": "think",
        }

    def parameters(self) -> Preset:
        if isinstance(stop := self.options.get("stop"), list):
            current_caller().limits.check("stop_strings", len(stop), "options.stop")
        return read_parameters(self.options)

    def request(self, model: ModelInfo) -> GenerateRequest:
        parameters = self.parameters()
        # To the Engine no limit means the preset's, which `num_predict: -1` asks to lift.
        lifted = model.preset.max_tokens and self.options.get("num_predict") is not None
        sampling = parameters.sampling
        if model.preset.sampling.seed is not None and self.options.get("seed") is not None:
            sampling = sampling.over(Sampling(seed=secrets.randbits(63)))  # -1 asks for any
        # To the Engine no stop strings mean the preset's, which `stop: []` asks to clear.
        stop = parameters.stop
        if not stop and model.preset.stop and self.options.get("stop") == []:
            stop = (_STOP_THAT_NEVER_MATCHES,)
        overflow = {None: model.overflow or "trim", True: "trim", False: "error"}[self.truncate]
        fields = {
            "model": without_defaults(self.model),
            "sampling": sampling,
            "stop": stop,
            "max_tokens": parameters.max_tokens or (_ANY_LENGTH if lifted else None),
            "context": parameters.context,
            "keep_alive_s": keep_alive_s(self.keep_alive),
            "logprobs": self.top_logprobs if self.logprobs else None,
            "overflow": overflow,
            "constraint": self._constraint(),
            "reasoning_effort": _EFFORTS[self.think],
        }
        return parse_request(GenerateRequest, fields | self._input())

    def _constraint(self) -> Json | None:
        match self.format:
            case None | "":
                return None
            case "json":
                return {"json_schema": {"type": "object"}}
            case dict(schema):
                return {"json_schema": schema}
        raise InvalidRequest('format: should be "json", or a JSON Schema as an object', "format")


class ChatBody(Question):
    messages: MessageBodies = Field(default=[])
    tools: list[ToolBody] = Field(default=[], max_length=512, fail_fast=True)
    images: Any = None

    @property
    def is_empty(self) -> bool:
        return not self.messages

    def answer_fields(self, text: str, beside: Json) -> Json:
        return {"message": {"role": "assistant", "content": text} | beside}

    def field_names(self) -> dict[str, str]:
        tools = {f"tools.{at}": f"tools.{at}.function" for at in range(len(self.tools))}
        return super().field_names() | tools

    def _input(self) -> Json:
        if self.images:
            raise InvalidRequest("images: in a chat they go inside a message", "images")
        tools = [tool.fields() for tool in self.tools]
        return {"messages": read_messages(self.messages), "tools": tools}


class GenerateBody(Question):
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

    def answer_fields(self, text: str, beside: Json) -> Json:
        return {"response": text} | beside

    def field_names(self) -> dict[str, str]:
        images = {f"messages.{int(bool(self.system))}.images": "images"}
        return super().field_names() | images

    def _input(self) -> Json:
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
        user = Message(role="user", content=self.prompt, images=read_images(self.images, "images"))
        # Token ids cannot carry an image into the next request.
        keeps = not self.images
        return {"messages": [*system, user], "history_tokens": self.context, "return_tokens": keeps}
