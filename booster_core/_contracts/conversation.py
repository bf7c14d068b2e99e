"""The parts of a conversation: messages, their images, and tools."""

import base64
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

from .validation import Data, Int

MAX_JSON_DEPTH = 64
MAX_IMAGE_BYTES = 20 * 1024 * 1024
_BLOCK_CHARACTERS = 256 * 1024
_TO_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")


def _check_depth(value: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [value]
    for _ in range(MAX_JSON_DEPTH):
        members = (m for item in level for m in (item.values() if isinstance(item, dict) else item))
        level = [member for member in members if isinstance(member, dict | list | tuple)]
        if not level:
            return value
    raise ValueError(f"is nested deeper than {MAX_JSON_DEPTH} levels; flatten it, or use $ref")


JsonObject = Annotated[dict[str, Any], AfterValidator(_check_depth)]


def _from_base64(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value[:5].lower() == "data:":
        kind, _, value = value.partition(",")
        if not kind.lower().endswith(";base64"):
            raise ValueError("a data URL should look like data:image/png;base64,...")
        if "%" in value:
            value = re.sub("%([0-9a-fA-F]{2})", lambda found: chr(int(found[1], 16)), value)
    try:
        text = value.encode("ascii").translate(_TO_STANDARD_BASE64, b" \t\n\r\f\v").rstrip(b"=")
        if b"=" in text:
            raise ValueError
        text += b"=" * (-len(text) % 4)
        # Decoding holds the GIL, so it goes a block at a time.
        starts = range(0, len(text), _BLOCK_CHARACTERS)
        blocks = (text[start : start + _BLOCK_CHARACTERS] for start in starts)
        return b"".join(base64.b64decode(block, validate=True) for block in blocks)
    except ValueError:
        raise ValueError("is not base64; send the image file's bytes, encoded") from None


FileBytes = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json"),
]


class Image(Data):
    """An image in a message. Give `data` or `url`."""

    data: FileBytes | None = Field(default=None, repr=False)
    """A PNG, JPEG, WebP, GIF or BMP file. A string is read as base64, or as a data URL."""
    url: str | None = None
    """A data URL, or an HTTP URL on a host in the model's `image_hosts`."""
    at: Int = Field(default=0, ge=0)
    """How many characters of the message's content come before the image."""

    @model_validator(mode="before")
    @classmethod
    def _read_data_url(cls, fields: Any) -> Any:
        match fields:
            case {"url": str(url)} if url[:5].lower() == "data:" and not fields.get("data"):
                return {**fields, "url": None, "data": _from_base64(url)}
        return fields

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give an image either data or a url")
        if len(self.data or b"") > MAX_IMAGE_BYTES:
            raise ValueError(f"the image is larger than {MAX_IMAGE_BYTES >> 20} MiB; shrink it")
        return self


class ToolCall(Data):
    """A model's call of a tool."""

    name: str
    arguments: str = "{}"
    """A JSON object, as text. It is unfinished if the token limit cut the answer short."""
    id: str = ""


class Message(Data):
    """A message of a chat. The answer continues a last one by the assistant that calls no tool."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None
    """The speaker. For a tool's result, the tool."""
    images: tuple[Image, ...] = Field(default=(), fail_fast=True)
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = Field(default=(), fail_fast=True)
    tool_call_id: str = ""
    """The call that a tool's result answers. Without one, results answer the calls in order."""

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if (self.tool_calls or self.reasoning) and self.role != "assistant":
            raise ValueError("only the assistant's messages can hold tool calls or reasoning")
        if self.images and self.role in ("system", "assistant"):
            raise ValueError("only a user's message or a tool's result can hold images")
        return self


class FreeForm(Data):
    """The input of a tool that takes one text, such as a patch, and not named arguments."""

    syntax: Literal["text", "lark", "regex"] = "text"
    """The language of `definition`. With `text`, any text will do."""
    definition: str = ""


class Tool(Data):
    """A function that the model may call."""

    name: str
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)
    """The JSON Schema of the arguments, which are an object."""
    strict: bool | None = None
    """If true, what cannot be enforced is refused. If not, it is only shown to the model."""
    free_form: FreeForm | None = None
    """In place of `parameters`. Calls then have one argument, the string `input`."""

    def as_function(self) -> Self:
        """A free-form tool as a function of one string, whose description has the grammar."""
        if not self.free_form:
            return self
        how = "The tool's whole input, as one string."
        if self.free_form.syntax != "text":
            language = "Lark grammar" if self.free_form.syntax == "lark" else "regular expression"
            how += f" It must match this {language}:\n{self.free_form.definition}"
        text = {"type": "string", "description": how}
        parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
        return self.model_copy(update={"parameters": parameters, "free_form": None})

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if self.free_form and self.parameters:
            raise ValueError("give a tool either parameters or free_form")
        return self

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not 0 < len(name) <= 128 or not all(c.isalnum() or c in "_-.:/ " for c in name):
            raise ValueError("should be 1 to 128 letters, digits, spaces or _ - . : /")
        return name
