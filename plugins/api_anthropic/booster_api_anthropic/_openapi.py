"""The routes, as OpenAPI describes them. A request has the fields of the model that reads it."""

from booster_core import Overflow, Sampling, describe_route, schema_of

from ._content import ImageSource
from ._conversation import BLOCKS, ToolResult, ToolUse, Turn
from ._fields import Json, Settings
from ._requests import SAMPLING, Body, Format, Output
from ._thinking import Thinking
from ._tools import Choice, Custom


def fragment() -> Json:
    body = {"$ref": "#/components/schemas/anthropic.request"}
    example = {"messages": [{"role": "user", "content": "Hello!"}]}
    answer = schema_of(
        id=str,
        role=str,
        model=str,
        content=[schema_of(type=str, text=str, thinking=str, id=str, name=str, input=dict)],
        stop_reason=str,
        stop_sequence=str | None,
        usage=schema_of(input_tokens=int, cache_read_input_tokens=int, output_tokens=int),
    )
    posts = {
        "/v1/messages": describe_route(
            "Answer a conversation",
            body=body,
            example=example | {"max_tokens": 20},
            answer=answer,
            streams="text/event-stream",
        ),
        "/v1/messages/count_tokens": describe_route(
            "Count a prompt's tokens",
            body=body,
            example=example,
            answer=schema_of(input_tokens=int),
        ),
    }
    return {
        "paths": {path: {"post": operation} for path, operation in posts.items()},
        "components": {"schemas": {"anthropic.request": _request()}},
    }


def _request() -> Json:
    text = _block("text", schema_of(text=str) | {"required": ["text"]})
    image = _block("image", schema_of(source=ImageSource) | {"required": ["source"]})
    result = _block("tool_result", schema_of(ToolResult, content=(str, [text, image, dict])))
    others = {*BLOCKS["user"], *BLOCKS["assistant"]} - {"text", "image", "tool_use", "tool_result"}
    other = schema_of(type={"enum": sorted(others)}) | {"required": ["type"]}
    content = (str, [text, image, _block("tool_use", ToolUse), result, other])
    sampling, form = schema_of(Sampling)["properties"], _closed(Format)
    return _closed(
        Body,
        messages=schema_of([schema_of(Turn, content=content)]) | {"minItems": 1},
        system=(str, [text]),
        stop_sequences=[str],
        tools=[_closed(Custom), schema_of(type=str) | {"required": ["type"]}],
        tool_choice=_closed(Choice),
        thinking=_closed(Thinking),
        output_config=_closed(Output, format=form),
        output_format=form,
        overflow=Overflow,
        **{theirs: sampling[ours] for ours, theirs in SAMPLING.items()},
    )


def _block(kind: str, shape: object) -> Json:
    schema = schema_of(shape, type={"const": kind})
    return schema | {"required": ["type", *schema["required"]]}


def _closed(model: type[Settings], **shapes: object) -> Json:
    anything: Json = {name: {} for name in model.without_effect}
    return schema_of(model, **anything, **shapes) | {"additionalProperties": False}
