"""A request's bytes become a dict of the fields that were set, and then the Engine's request.

The bytes are scanned against the server's limits before protobuf parses them. A parse cannot be
interrupted, and an empty nested message takes two bytes, so `body_mb` alone would allow millions.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from booster_core import (
    EmbedRequest,
    GenerateRequest,
    InvalidRequest,
    RequestTooLarge,
    RerankRequest,
    ServerLimits,
    current_caller,
    parse_request,
)

Fields = dict[str, Any]

# Protobuf's wire types. The other two are for groups, which no proto3 schema has.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES_BY_WIRE_TYPE = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
_CONTINUATION_BYTES = bytes(range(0x80, 0x100))
_TOKEN_IDS_PER_VALUE = 4  # the same weight as in a JSON body

_PROTO_NAMES = {"stop": "stops", "n": "choice_count", "logprobs": "top_logprobs"}
# The Engine's fields that the schema carries as JSON text, with `_json` added to the name.
_JSON_FIELD = re.compile(
    r"(template_options|sampling\.(?:processor_)?options|tools\.\d+\.parameters"
    r"|messages.*\.arguments)\b"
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
    parents["sampling.processor_options_json"] = fields.get("sampling", {})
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


def decode(request_type: type[Message], data: bytes) -> Fields:
    """Parse here and not in grpc, which reports a malformed request as the server's fault."""
    limits = current_caller().limits
    try:
        _check_size(request_type.DESCRIPTOR, data, limits)
        request = request_type.FromString(data)
    except DecodeError:
        raise InvalidRequest(
            f"the request is not a valid {request_type.DESCRIPTOR.full_name} with UTF-8 strings; "
            "generate the client from `booster grpc proto`"
        ) from None
    limits.check("messages", len(getattr(request, "messages", ())), "messages")
    return _to_dict(request, "")


def _to_dict(message: Message, prefix: str) -> Fields:
    # Protobuf would skip a newer client's field, though the field might have changed the answer.
    if unknown := UnknownFieldSet(message):
        raise InvalidRequest(
            f"this server does not know field {unknown[0].field_number} of "
            f"{message.DESCRIPTOR.full_name}; leave it out"
        )
    fields: Fields = {}
    for field, value in message.ListFields():
        path = prefix + field.name
        if isinstance(value, Mapping):
            value = {key: value[key] for key in value}  # dict(value) would hold the GIL throughout
        elif field.message_type and field.is_repeated:
            value = [_to_dict(item, f"{path}.{index}.") for index, item in enumerate(value)]
        elif field.message_type:
            value = _to_dict(value, f"{path}.")
        elif field.is_repeated:
            value = list(value)
        elif field.enum_type:
            value = _enum_to_string(field.enum_type, value, path)
        fields[field.name] = value
    return fields


def _enum_to_string(enum: EnumDescriptor, number: int, path: str) -> str:
    """Return the Engine's name for an enum value: ToolChoice's TOOL_CHOICE_AUTO becomes `auto`."""
    if number not in enum.values_by_number:
        known = ", ".join(value.name for value in enum.values if value.number)
        raise InvalidRequest(f"{path}: should be one of {known}, not {number}", path)
    prefix_words = len(re.findall("[A-Z]", enum.name))
    name: str = enum.values_by_number[number].name
    return name.split("_", prefix_words)[-1].lower()


def _check_size(descriptor: Any, data: bytes, limits: ServerLimits) -> None:
    """Apply the JSON limits, counting nested messages as containers and fields as values."""
    messages, values = 0, 0.0
    for is_message, weight in _scan_fields(descriptor, data, 0, len(data)):
        if is_message:
            messages += 1
        values += weight
        if messages > limits.json_containers:
            raise RequestTooLarge(
                f"the request has more than {limits.json_containers} nested messages; "
                "send less, or raise the server's --limit json_containers"
            )
        if values > limits.json_values:
            raise RequestTooLarge(
                f"the request has more than {limits.json_values} values, where four token ids "
                "count as one; send less, or raise the server's --limit json_values"
            )


def _scan_fields(descriptor: Any, data: bytes, at: int, end: int) -> Iterator[tuple[bool, float]]:
    """For each field at any depth, yield whether it is a message and its weight in values."""
    while at < end:
        tag, at = _read_varint(data, at, end)
        field = descriptor.fields_by_number.get(tag >> 3)
        wire_type = tag & 7
        if wire_type == _VARINT:
            _, at = _read_varint(data, at, end)
            yield False, 1
        elif wire_type in _FIXED_BYTES_BY_WIRE_TYPE:
            at += _FIXED_BYTES_BY_WIRE_TYPE[wire_type]
            yield False, 1
        elif wire_type == _LENGTH_DELIMITED:
            length, start = _read_varint(data, at, end)
            at = start + length
            if at > end:
                raise DecodeError
            if field and field.message_type:
                yield not field.message_type.GetOptions().map_entry, 1
                yield from _scan_fields(field.message_type, data, start, at)
            elif field and field.type == field.TYPE_INT32:
                # A packed list of token ids. Each id has one byte without the continuation bit.
                count = len(data[start:at].translate(None, _CONTINUATION_BYTES))
                yield False, 1 + count / _TOKEN_IDS_PER_VALUE
            else:
                yield False, 1
        else:
            raise DecodeError


def _read_varint(data: bytes, start: int, end: int) -> tuple[int, int]:
    """Return the varint's value and the offset just after it."""
    value = 0
    for at in range(start, min(start + _MAX_VARINT_BYTES, end)):
        value |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return value, at + 1
    raise DecodeError
