"""The JSON Schemas of request bodies. Their fields are those of the Forms that parse them."""

from typing import Any, Literal

from booster_core import (
    Constraint,
    EmbedRequest,
    GenerateRequest,
    Overflow,
    Sampling,
    schema_of,
)

from ._bodies import Form, Json
from ._completions.messages import ChatMessage
from ._constraints import SPELLINGS, Format, Structured
from ._responses import items
from ._responses.tools import Namespace
from ._settings import BUDGETS, SAMPLING
from ._tools import Function

_ENGINE = schema_of(GenerateRequest)["properties"]


def body_schema(form: Form[Any], **own: object) -> Json:
    """`own` has the shapes that this route alone gives to fields. One without any takes all."""
    schema = schema_of(form.model)
    shapes = _common_shapes() | own
    fields = {name: shapes.get(name, {}) for name in sorted(form.also)}
    for name, parsed in schema["properties"].items():
        fields[name] = own.get(
            name, parsed if parsed.keys() - {"default"} else shapes.get(name, {})
        )
    fields |= {name: {"enum": unasked} for name, unasked in form.unsupported.items() if unasked}
    return schema_of(schema, **fields) | {"additionalProperties": False}


def chat_shapes() -> Json:
    roles = Literal["system", "developer", "user", "assistant", "tool", "function"]
    content = (str, [_part("text"), _image("image_url", _needing(url=str))], None)
    message = schema_of(ChatMessage, role=roles, content=content)
    tool = _needing(type=Literal["function"], function=Function)
    return {"messages": [message], "tools": [tool]}


def completion_shapes() -> Json:
    return {"prompt": (str, [str], [int], [[int]]), "logprobs": _ENGINE["logprobs"]}


def response_shapes() -> Json:
    content = (str, [_part("input_text", "output_text"), _image("input_image", str)])
    item = (
        schema_of(items.Message, type=Literal["message"], content=content),
        _typed(items.Reasoning, "reasoning"),
        _typed(items.Call, "function_call", "custom_tool_call"),
        _typed(schema_of(items.Output, output=content), "function_call_output"),
        _typed(items.Reference, "item_reference"),
    )
    function = _typed(Function, "function")
    return {
        "input": (str, [*item]),
        "tools": [function, _typed(schema_of(Namespace, tools=[function]), "namespace"), dict],
        "text": schema_of(format=Format),
        "reasoning": schema_of(effort=_ENGINE["reasoning_effort"]),
    }


def embedding_shapes() -> Json:
    dimensions = schema_of(EmbedRequest)["properties"]["dimensions"]
    return {"input": (str, [str], [int], [[int]]), "dimensions": dimensions}


def rerank_shapes() -> Json:
    text = (str, _needing(text=str))
    return {"query": text, "documents": [*text]}


def _common_shapes() -> Json:
    """Of the fields that a Form leaves for the Engine's request to check."""
    sampling, forms = (schema_of(model)["properties"] for model in (Sampling, Constraint))
    limit = (_ENGINE["max_tokens"], Literal[-1])
    choice = (_ENGINE["tool_choice"], schema_of(type=str, name=str, function=schema_of(name=str)))
    structured = {"json" if name == "json_schema" else name: one for name, one in forms.items()}
    return {
        **{name: _ENGINE[name] for name in ("model", "n", "reasoning_effort", "store")},
        **{theirs: sampling[ours] for theirs, ours in SAMPLING.items()},
        **{theirs: forms[ours] for theirs, ours in SPELLINGS.items()},
        **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), limit),
        **dict.fromkeys(BUDGETS, {"type": "integer", "minimum": -1}),  # noqa: RUF024
        "n_predict": limit,
        "stop": (str, [str]),
        "overflow": Overflow,
        "top_logprobs": _ENGINE["logprobs"],
        "response_format": Format,
        "structured_outputs": schema_of(Structured, **structured),
        "chat_template_kwargs": dict,
        "tool_choice": choice,
        "function_call": choice,
    }


def _needing(**fields: object) -> Json:
    return schema_of(**fields) | {"required": list(fields)}


def _typed(shape: object, *kinds: str) -> Json:
    schema = schema_of(shape, type={"enum": list(kinds)})
    return schema | {"required": ["type", *schema.get("required", ())]}


def _part(*kinds: str) -> Json:
    return _typed(_needing(text=str), *kinds)


def _image(kind: str, url: object) -> Json:
    return _typed(_needing(image_url=url), kind)
