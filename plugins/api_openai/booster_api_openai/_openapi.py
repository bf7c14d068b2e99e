"""This module builds the plugin's part of `GET /openapi.json`.

A request's schema comes from the model that parses it. Where that model leaves a field untyped, a
shape given here stands in. As in `schema_of`, a tuple means "any of" and a list "an array of".
"""

from typing import Literal

from pydantic import BaseModel

from booster_core import (
    Constraint,
    EmbedRequest,
    GenerateRequest,
    Overflow,
    Sampling,
    describe_route,
    schema_of,
)

from ._chat_request import ChatBody, ChatMessage
from ._completions import TextCompletionBody
from ._constraints import CONSTRAINT_NAMES, ResponseFormat, StructuredOutputs
from ._generation import MAX_TOKENS_NAMES, SAMPLING_NAMES
from ._llama_server.completion import InfillBody, LlamaCompletionBody
from ._llama_server.settings import LlamaSettings
from ._parsing import ClosedObject, Json
from ._reasoning import REASONING_BUDGET_NAMES
from ._responses import items
from ._responses.request import ResponseBody
from ._responses.routes import PageQuery
from ._responses.tools import Namespace
from ._retrieval import EmbeddingsBody, RerankBody
from ._tokens import DetokenizeBody, TokenizeBody
from ._tools import CustomTool, Function

_SSE = "text/event-stream"
_ENGINE_FIELDS = schema_of(GenerateRequest)["properties"]


class _ModelQuery(BaseModel):
    """The query of a route that describes a model."""

    model: str | None = None


def fragment() -> Json:
    # Each route is listed with and without /v1, so the schemas are shared by reference.
    schemas = {f"openai.{name}.request": body for name, body in _request_schemas().items()}
    schemas |= {f"openai.{name}": answer for name, answer in _answer_schemas().items()}
    hello = {"messages": [{"role": "user", "content": "Hello!"}]}
    count = describe_route(
        "Count the tokens of a response's prompt",
        body=_ref("response.request"),
        example={"input": "Hello!"},
        answer=schema_of(object=str, input_tokens=int),
    )
    deleted = schema_of(id=str, object=str, deleted=bool)
    page = schema_of(object=str, data=[dict], first_id=str, last_id=str, has_more=bool)
    models = schema_of(object=str, data=[_ref("model")])
    paths = {
        "/chat/completions": _post("chat", "Answer a conversation", hello, _SSE),
        "/completions": _post("completion", "Continue a text", {"prompt": "Once upon"}, _SSE),
        "/responses": _post("response", "Make and store a response", {"input": "Hello!"}, _SSE),
        "/responses/input_tokens": {"post": count},
        "/responses/{id}": {
            "get": describe_route("Read a stored response", answer=_ref("response")),
            "delete": describe_route("Delete a stored response", answer=deleted),
        },
        "/responses/{id}/input_items": {
            "get": describe_route("List a stored response's input", query=PageQuery, answer=page)
        },
        "/embeddings": _post("embeddings", "Embed texts", {"input": ["A cat", "A dog"]}),
        "/rerank": _post(
            "rerank", "Rank documents", {"query": "What purrs?", "documents": ["Dogs", "Cats"]}
        ),
        "/tokenize": _post("tokenize", "Turn text into token ids", {"content": "Hello!"}),
        "/detokenize": _post("detokenize", "Turn token ids into text", {"tokens": [75, 108]}),
        "/tokenizer_info": _get("tokenizer_info", "Read a model's special tokens and template"),
        "/completion": _post(
            "llama_completion", "Continue a text, as llama-server", {"prompt": "Once upon"}, _SSE
        ),
        "/apply-template": _post("template", "Show the prompt of a conversation", hello),
        "/props": _get("props", "Read a model's settings, as llama-server's"),
        "/infill": _post(
            "infill", "Fill in the middle", {"input_prefix": "f(", "input_suffix": ")"}, _SSE
        ),
        "/models": {"get": describe_route("List the models", answer=models)},
        "/models/{name}": {"get": describe_route("Describe a model", answer=_ref("model"))},
    }
    versioned = {f"/v1{path}": item for path, item in paths.items()}
    versioned["/v2/rerank"] = paths["/rerank"]
    return {"paths": paths | versioned, "components": {"schemas": schemas}}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/openai.{name}"}


def _post(name: str, summary: str, example: Json, streams: str | None = None) -> Json:
    operation = describe_route(
        summary, body=_ref(f"{name}.request"), example=example, answer=_ref(name), streams=streams
    )
    return {"post": operation}


def _get(name: str, summary: str) -> Json:
    return {"get": describe_route(summary, query=_ModelQuery, answer=_ref(name))}


def _request_schemas() -> dict[str, Json]:
    roles = Literal["system", "developer", "user", "assistant", "tool", "function"]
    text = _tagged(_required(text=str), "text")
    image = _tagged(_required(image_url=_required(url=str)), "image_url")
    message = schema_of(ChatMessage, role=roles, content=(str, [text, image], None))
    tool = _required(type=Literal["function"], function=Function)
    custom = _required(type=Literal["custom"], custom=CustomTool)
    texts_or_ids = (str, [str], [int], [[int]])
    dimensions = schema_of(EmbedRequest)["properties"]["dimensions"]
    document = (str, _required(text=str))
    chat = _body_schema(ChatBody, messages=[message], tools=[tool, custom])
    return {
        "chat": chat,
        "completion": _body_schema(TextCompletionBody, prompt=texts_or_ids),
        "response": _response_schema(),
        "embeddings": _body_schema(EmbeddingsBody, input=texts_or_ids, dimensions=dimensions),
        "rerank": _body_schema(RerankBody, query=document, documents=[*document]),
        "tokenize": _body_schema(TokenizeBody),
        "detokenize": _body_schema(DetokenizeBody),
        "infill": _body_schema(InfillBody),
        "llama_completion": _body_schema(LlamaCompletionBody, prompt=texts_or_ids),
        "template": chat,
    }


def _response_schema() -> Json:
    text = _tagged(_required(text=str), "input_text", "output_text")
    content = (str, [text, _tagged(_required(image_url=str), "input_image")])
    input_items = [
        schema_of(items.MessageItem, type=Literal["message"], content=content),
        _tagged(items.ReasoningItem, "reasoning"),
        _tagged(items.CallItem, "function_call", "custom_tool_call"),
        _tagged(
            schema_of(items.CallOutputItem, output=content),
            "function_call_output",
            "custom_tool_call_output",
        ),
        _tagged(items.ItemReference, "item_reference"),
    ]
    tools = [_tagged(Function, "function"), _tagged(CustomTool, "custom")]
    return _body_schema(
        ResponseBody,
        input=(str, input_items),
        tools=[*tools, _tagged(schema_of(Namespace, tools=tools), "namespace"), dict],
        text=schema_of(format=ResponseFormat),
        reasoning=schema_of(effort=_ENGINE_FIELDS["reasoning_effort"]),
    )


def _body_schema(model: type[ClosedObject], **own_shapes: object) -> Json:
    """The schema of a body. A field with no type and no shape takes any value."""
    schema = schema_of(model)
    shared = _shared_shapes()
    fields = {name: shared.get(name, {}) for name in sorted(model.other_fields)}
    for name, parsed in schema["properties"].items():
        is_typed = bool(parsed.keys() - {"default"})
        fields[name] = parsed if is_typed else shared.get(name, {})
    fields |= own_shapes
    lacking = {name: {"enum": values} for name, values in model.unsupported.items() if values}
    fields = lacking | fields
    return schema_of(schema, **fields)


def _shared_shapes() -> Json:
    """The shapes of the fields that several bodies leave for the Engine's request to check."""
    sampling = schema_of(Sampling)["properties"]
    constraints = schema_of(Constraint)["properties"]
    del constraints["strict"]
    structured = {"json" if key == "json_schema" else key: constraints[key] for key in constraints}
    named_tool = schema_of(type=str, name=str, function=schema_of(name=str))
    return {
        **{name: _ENGINE_FIELDS[name] for name in ("model", "n", "reasoning_effort", "store")},
        **{client_name: sampling[name] for client_name, name in SAMPLING_NAMES.items()},
        **{client_name: constraints[name] for client_name, name in CONSTRAINT_NAMES.items()},
        **dict.fromkeys(MAX_TOKENS_NAMES, (_ENGINE_FIELDS["max_tokens"], Literal[-1])),
        **{name: {"type": "integer", "minimum": -1} for name in REASONING_BUDGET_NAMES},
        **schema_of(LlamaSettings)["properties"],
        "n_predict": {"type": "integer", "minimum": -1},
        "cache_prompt": _ENGINE_FIELDS["use_cache"],
        "stop": (str, [str]),
        "overflow": Overflow,
        "top_logprobs": _ENGINE_FIELDS["logprobs"],
        "response_format": ResponseFormat,
        "structured_outputs": schema_of(StructuredOutputs, **structured),
        **dict.fromkeys(("chat_template_kwargs", "options", "reasoning", "thinking"), dict),
        **dict.fromkeys(("enable_thinking", "include_reasoning", "think"), bool),
        "tool_choice": (_ENGINE_FIELDS["tool_choice"], named_tool),
        "function_call": (_ENGINE_FIELDS["tool_choice"], named_tool),
    }


def _required(**fields: object) -> Json:
    return schema_of(**fields) | {"required": list(fields)}


def _tagged(shape: object, *types: str) -> Json:
    """`shape` with a required field `type` that has one of these values."""
    schema = schema_of(shape, type={"enum": list(types)})
    return schema | {"required": ["type", *schema.get("required", ())]}


def _answer_schemas() -> dict[str, Json]:
    head = schema_of(id=str, object=str, model=str)
    usage = schema_of(prompt_tokens=int, total_tokens=int)
    completion = schema_of(head, created=int, usage=schema_of(usage, completion_tokens=int))
    choice = schema_of(index=int, finish_reason=str, logprobs=(dict, None))
    call = schema_of(id=str, type=str, function=schema_of(name=str, arguments=str))
    message = schema_of(role=str, content=str | None, reasoning_content=str, tool_calls=[call])
    output = schema_of(id=str, type=str, status=str, content=[schema_of(type=str, text=str)])
    result = schema_of(content=str, model=str, stop_type=str, tokens_predicted=int, timings=dict)
    results = {"anyOf": [result, {"type": "array", "items": result}]}
    return {
        "chat": schema_of(completion, choices=[schema_of(choice, message=message)]),
        "completion": schema_of(completion, choices=[schema_of(choice, text=str)]),
        "response": schema_of(
            head,
            status=str,
            store=bool,
            output=[schema_of(output, call_id=str, name=str, arguments=str)],
            usage=(schema_of(input_tokens=int, output_tokens=int, total_tokens=int), None),
        ),
        "embeddings": schema_of(
            object=str,
            model=str,
            data=[schema_of(index=int, embedding=([float], str))],
            usage=usage,
        ),
        "rerank": schema_of(
            head, results=[schema_of(index=int, relevance_score=float, document=dict)], usage=usage
        ),
        "tokenize": schema_of(tokens=[int, dict], count=int, max_model_len=int, token_strs=[str]),
        "detokenize": schema_of(content=str, prompt=str),
        "tokenizer_info": schema_of(
            bos_token=str | None, eos_token=str | None, chat_template=str | None
        ),
        "infill": results,
        "llama_completion": results,
        "template": schema_of(prompt=str),
        "props": schema_of(
            default_generation_settings=schema_of(n_ctx=int, params=dict),
            total_slots=int,
            chat_template=str,
        ),
        "model": schema_of(id=str, object=str, created=int, owned_by=str, max_model_len=int),
    }
