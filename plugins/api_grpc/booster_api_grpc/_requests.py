"""From the schema's requests to the Engine's. Most fields have the same name in both."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from booster_core import (
    EmbedRequest,
    GenerateRequest,
    InvalidRequest,
    RerankRequest,
    current_caller,
    parse_request,
)

from ._fields import Fields

# The Engine's names, and the schema's.
_NAMES = {"stop": "stops", "n": "choice_count", "logprobs": "top_logprobs"}
_JSON = re.compile(
    r"(template_options|sampling\.options|tools\.\d+\.parameters|messages.*\.arguments)\b"
)


@dataclass(frozen=True)
class Call:
    fields: Fields
    """Those that the request set."""
    terms: Fields
    """What the Engine's requests take from the call itself, and not from its message."""
    write: Callable[[Message], Awaitable[None]]


def generate_request(call: Call) -> GenerateRequest:
    if ("prompt" in call.fields) == ("prompt_tokens" in call.fields):
        raise InvalidRequest("give exactly one of prompt and prompt_tokens")
    return _generation(call.fields | call.terms)


def chat_request(call: Call) -> GenerateRequest:
    fields: Fields = {"messages": ()} | call.fields | call.terms
    for message in fields["messages"]:
        message.setdefault("content", "")
        for tool_call in message.get("tool_calls", ()):
            _rename(tool_call, "arguments_json", "arguments")
    return _generation(fields)


def embed_request(call: Call) -> EmbedRequest:
    fields = call.fields | call.terms
    fields["tokens"] = [each.get("tokens", ()) for each in fields.pop("token_lists", ())]
    return parse_request(EmbedRequest, fields)


def rerank_request(call: Call) -> RerankRequest:
    return parse_request(RerankRequest, {"query": ""} | call.fields | call.terms)


def in_our_words(error: InvalidRequest, *, embeds: bool) -> InvalidRequest:
    if embeds:
        return error.renamed({"tokens": "token_lists"})
    if found := _JSON.match(error.field or ""):
        return error.renamed({found[0]: f"{found[0]}_json"})
    return error.renamed(_NAMES)


def _generation(fields: Fields) -> GenerateRequest:
    for theirs, ours in _NAMES.items():
        _rename(fields, ours, theirs)
    constraint = fields.get("constraint", {})
    tools = enumerate(fields.get("tools", ()))
    _parse_json(
        {
            **{f"tools.{at}.parameters_json": tool for at, tool in tools},
            "template_options_json": fields,
            "sampling.options_json": fields.get("sampling", {}),
            "constraint.json_schema": constraint,
        }
    )
    if "choice" in constraint:
        constraint["choice"] = constraint["choice"].get("texts", ())
    return parse_request(GenerateRequest, fields)


def _rename(fields: Fields, old: str, new: str) -> None:
    if old in fields:
        fields[new] = fields.pop(old)


def _parse_json(owners: dict[str, Fields]) -> None:
    """`owners` has, for the path of each field that holds JSON, the message that it is in."""
    names = {path: path.rpartition(".")[2] for path in owners}
    texts = {path: owners[path].pop(name) for path, name in names.items() if name in owners[path]}
    limits = current_caller().limits
    limits.check_json(list(texts.values()), max(texts, key=lambda p: len(texts[p]), default=None))
    for path, text in texts.items():
        if not isinstance(value := limits.parse_json(text, path), dict):
            raise InvalidRequest(f"{path}: should be a JSON object, in braces", path)
        owners[path][names[path].removesuffix("_json")] = value
