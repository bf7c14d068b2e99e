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
    parse_request,
)

from ._durations import keep_alive_s
from ._models.names import without_defaults
from ._models.parameters import read_parameters
from ._wire import Body, Json

_MAX_MESSAGES = 20_000
_ANY_LENGTH = 2**30


def refuse_if_asked(fields: Json, where: str = "") -> None:
    """Clients send empty values for what they do not use."""
    for key, value in fields.items():
        if value:
            field = where + key
            raise InvalidRequest(f"this server does not support {field}; leave it out", field)


class MessageBody(Body):
    role: str
    content: str = ""
    tool_name: str = ""
    images: Any = None
    tool_calls: Any = None


def read_messages(bodies: list[MessageBody]) -> list[Message]:
    messages = []
    for at, body in enumerate(bodies):
        where = f"messages.{at}."
        refuse_if_asked({"images": body.images, "tool_calls": body.tool_calls}, where)
        fields = {"role": body.role.lower(), "content": body.content}
        try:
            messages.append(parse_request(Message, fields | {"name": body.tool_name or None}))
        except InvalidRequest as error:
            raise InvalidRequest(f"{where}{error}", f"{where}{error.field}") from None
    return messages


class Question(Body):
    """What chat and generate have in common."""

    model: str = ""
    stream: bool = True
    options: Json = Field(default_factory=dict)
    keep_alive: Any = None
    truncate: bool | None = None
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=20)
    think: bool | str | None = None
    shift: bool = False
    format: Any = None
    tools: Any = None
    images: Any = None
    template: Any = None
    render_only: bool = Field(default=False, alias="_debug_render_only")

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """It only asks to load or unload the model."""

    @abstractmethod
    def text_field(self, text: str) -> Json:
        """Where this route's answers have their text."""

    @abstractmethod
    def _input(self) -> Json: ...

    def refuse_unsupported(self) -> None:
        unsupported = {"format", "tools", "images", "think", "template", "shift", "render_only"}
        refuse_if_asked(self.model_dump(include=unsupported, by_alias=True))

    def parameters(self) -> Preset:
        return read_parameters(self.options)

    def request(self, model: ModelInfo) -> GenerateRequest:
        parameters = self.parameters()
        # To the Engine no limit means the preset's, which `num_predict: -1` asks to lift.
        lifted = model.preset.max_tokens and self.options.get("num_predict") is not None
        sampling = parameters.sampling
        if model.preset.sampling.seed is not None and self.options.get("seed") is not None:
            sampling = sampling.over(Sampling(seed=secrets.randbits(63)))  # -1 asks for any
        overflow = {None: model.overflow or "trim", True: "trim", False: "error"}[self.truncate]
        fields = {
            "model": without_defaults(self.model),
            "sampling": sampling,
            "stop": parameters.stop,
            "max_tokens": parameters.max_tokens or (_ANY_LENGTH if lifted else None),
            "context": parameters.context,
            "keep_alive_s": keep_alive_s(self.keep_alive),
            "logprobs": self.top_logprobs if self.logprobs else None,
            "overflow": overflow,
        }
        return parse_request(GenerateRequest, fields | self._input())


class ChatBody(Question):
    messages: list[MessageBody] = Field(default=[], max_length=_MAX_MESSAGES, fail_fast=True)

    @property
    def is_empty(self) -> bool:
        return not self.messages

    def text_field(self, text: str) -> Json:
        return {"message": {"role": "assistant", "content": text}}

    def _input(self) -> Json:
        return {"messages": read_messages(self.messages)}


class GenerateBody(Question):
    prompt: str = ""
    suffix: str = ""
    system: str = ""
    raw: bool = False
    context: list[int] = Field(default=[], fail_fast=True)

    @property
    def is_empty(self) -> bool:
        return not self.prompt and not self.suffix

    def text_field(self, text: str) -> Json:
        return {"response": text}

    def _input(self) -> Json:
        if self.raw or self.suffix:
            if self.system or self.context:
                mode = "raw" if self.raw else "suffix"
                raise InvalidRequest(f"{mode} does not go with system or context", mode)
            suffix = self.suffix or None
            return {"prompt": self.prompt, "suffix": suffix, "return_tokens": not self.raw}
        system = [Message(role="system", content=self.system)] if self.system else []
        messages = [*system, Message(role="user", content=self.prompt)]
        return {"messages": messages, "history_tokens": self.context, "return_tokens": True}
