"""Decodes a request's bytes into a dict, in which a field that was not set is absent.

The bytes are scanned against the server's limits before protobuf parses them. A parse cannot be
interrupted, and an empty nested message takes two bytes, so `body_mb` alone would allow millions.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from booster_core import InvalidRequest, RequestTooLarge, ServerLimits, current_caller

Fields = dict[str, Any]

# Protobuf's wire types. The other two are for groups, which no proto3 schema has.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES_BY_WIRE_TYPE = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
_CONTINUATION_BYTES = bytes(range(0x80, 0x100))
_TOKEN_IDS_PER_VALUE = 4  # the same weight as in a JSON body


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
