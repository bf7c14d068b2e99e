"""Builds the Engine's requests from decoded gRPC requests. Most fields have one name in both."""

import re

from booster_core import (
    EmbedRequest,
    GenerateRequest,
    InvalidRequest,
    RerankRequest,
    current_caller,
    parse_request,
)

from ._decoding import Fields

_PROTO_NAMES = {"stop": "stops", "n": "choice_count", "logprobs": "top_logprobs"}
# The Engine's fields that the schema carries as JSON text, with `_json` added to the name.
_JSON_FIELD = re.compile(
    r"(template_options|sampling\.options|tools\.\d+\.parameters|messages.*\.arguments)\b"
)


def generate_request(fields: Fields) -> GenerateRequest:
    if len(fields.keys() & {"prompt", "prompt_tokens"}) != 1:
        raise InvalidRequest("give exactly one of prompt and prompt_tokens")
    return _parse_generation(fields)


def chat_request(fields: Fields) -> GenerateRequest:
    for message in fields.setdefault("messages", ()):
        message.setdefault("content", "")
        for tool_call in message.get("tool_calls", ()):
            _rename(tool_call, "arguments_json", "arguments")
    return _parse_generation(fields)


def embed_request(fields: Fields) -> EmbedRequest:
    fields["tokens"] = [each.get("tokens", ()) for each in fields.pop("token_lists", ())]
    return parse_request(EmbedRequest, fields)


def rerank_request(fields: Fields) -> RerankRequest:
    return parse_request(RerankRequest, {"query": ""} | fields)


def with_proto_names(error: InvalidRequest, *, is_embed: bool) -> InvalidRequest:
    """Make an error name its field as the schema does, and not as the Engine does."""
    if is_embed:
        return error.renamed({"tokens": "token_lists"})
    if found := _JSON_FIELD.match(error.field or ""):
        return error.renamed({found[0]: f"{found[0]}_json"})
    return error.renamed(_PROTO_NAMES)


def _parse_generation(fields: Fields) -> GenerateRequest:
    for engine_name, proto_name in _PROTO_NAMES.items():
        _rename(fields, proto_name, engine_name)
    _parse_json_fields(fields)
    constraint = fields.get("constraint", {})
    if "choice" in constraint:
        constraint["choice"] = constraint["choice"].get("texts", ())
    return parse_request(GenerateRequest, fields)


def _rename(fields: Fields, old: str, new: str) -> None:
    if old in fields:
        fields[new] = fields.pop(old)


def _parse_json_fields(fields: Fields) -> None:
    """Replace each field of JSON text by its value. The limits apply to all the texts together."""
    tools = enumerate(fields.get("tools", ()))
    parents = {f"tools.{index}.parameters_json": tool for index, tool in tools}
    parents["template_options_json"] = fields
    parents["sampling.options_json"] = fields.get("sampling", {})
    parents["constraint.json_schema"] = fields.get("constraint", {})
    names = {path: path.rpartition(".")[2] for path in parents}
    texts = {path: parents[path].pop(name) for path, name in names.items() if name in parents[path]}
    limits = current_caller().limits
    longest = max(texts, key=lambda path: len(texts[path]), default=None)
    limits.check_json(list(texts.values()), longest)
    for path, text in texts.items():
        value = limits.parse_json(text, path)
        if not isinstance(value, dict):
            raise InvalidRequest(f"{path}: should be a JSON object, in braces", path)
        parents[path][names[path].removesuffix("_json")] = value
