"""This module builds the plugin's part of `GET /openapi.json`, from the models that parse."""

from booster_core import Overflow, Sampling, describe_route, schema_of

from ._messages import BLOCK_TYPES, ImageSource, ToolResult, ToolUse, Turn
from ._parsing import ClosedObject, Json
from ._request import PROCESSOR_NAMES, SAMPLING_NAMES, MessagesBody, OutputConfig, OutputFormat
from ._thinking import Thinking
from ._tools import CustomTool, ToolChoice

_SSE = "text/event-stream"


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
    limited = example | {"max_tokens": 20}
    post = describe_route(
        "Answer a conversation", body=body, example=limited, answer=answer, streams=_SSE
    )
    count = describe_route(
        "Count a prompt's tokens", body=body, example=example, answer=schema_of(input_tokens=int)
    )
    return {
        "paths": {"/v1/messages": {"post": post}, "/v1/messages/count_tokens": {"post": count}},
        "components": {"schemas": {"anthropic.request": _request_schema()}},
    }


def _request_schema() -> Json:
    text = _block("text", schema_of(text=str) | {"required": ["text"]})
    image = _block("image", schema_of(source=ImageSource) | {"required": ["source"]})
    result = _block("tool_result", schema_of(ToolResult, content=(str, [text, image, dict])))
    others = {*BLOCK_TYPES["user"], *BLOCK_TYPES["assistant"]}
    others -= {"text", "image", "tool_use", "tool_result"}
    other = schema_of(type={"enum": sorted(others)}) | {"required": ["type"]}
    content = (str, [text, image, _block("tool_use", ToolUse), result, other])
    sampling = schema_of(Sampling)["properties"]
    return _closed(
        MessagesBody,
        messages=schema_of([schema_of(Turn, content=content)]) | {"minItems": 1},
        system=(str, [text]),
        stop_sequences=[str],
        tools=[_closed(CustomTool), schema_of(type=str) | {"required": ["type"]}],
        tool_choice=_closed(ToolChoice),
        thinking=_closed(Thinking),
        output_config=_closed(OutputConfig, format=_closed(OutputFormat)),
        output_format=_closed(OutputFormat),
        overflow=Overflow,
        **{name: {} for name in PROCESSOR_NAMES},
        **{client_name: sampling[name] for client_name, name in SAMPLING_NAMES.items()},
    )


def _block(kind: str, shape: object) -> Json:
    schema = schema_of(shape, type={"const": kind})
    return schema | {"required": ["type", *schema["required"]]}


def _closed(model: type[ClosedObject], **shapes: object) -> Json:
    anything: Json = {name: {} for name in model.without_effect}
    return schema_of(model, **anything, **shapes)
