"""Counts a request's parts before protobuf parses it, which nothing can interrupt.

An empty message takes two bytes to send, so `body_mb` alone would allow millions.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from booster_core import RequestTooLarge, ServerLimits

# Protobuf's wire types. Groups, the other two, are in no proto3 schema.
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_VARINT_BYTES = 10
_CONTINUATION_BYTES = bytes(range(0x80, 0x100))
_INTEGERS_PER_VALUE = 4  # as in JSON


def check_size(descriptor: Any, data: bytes, limits: ServerLimits) -> None:
    """Nested messages count as JSON's containers do, and fields as its values."""
    messages, values = 0, 0.0
    for is_message, weight in _fields(descriptor, data, 0, len(data)):
        messages += is_message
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


def _fields(descriptor: Any, data: bytes, at: int, end: int) -> Iterator[tuple[bool, float]]:
    """For each field at any depth: whether it is a message, and how many values it counts as."""
    while at < end:
        tag, at = _varint(data, at, end)
        field, wire_type = descriptor.fields_by_number.get(tag >> 3), tag & 7
        if wire_type == _VARINT:
            _, at = _varint(data, at, end)
            yield False, 1
        elif wire_type in _FIXED_BYTES:
            at += _FIXED_BYTES[wire_type]
            yield False, 1
        elif wire_type == _LENGTH_DELIMITED:
            length, start = _varint(data, at, end)
            if (at := start + length) > end:
                raise DecodeError
            if field and field.message_type:
                yield not field.message_type.GetOptions().map_entry, 1
                yield from _fields(field.message_type, data, start, at)
            elif field and field.type == field.TYPE_INT32:  # a packed list of token ids
                count = len(data[start:at].translate(None, _CONTINUATION_BYTES))
                yield False, 1 + count / _INTEGERS_PER_VALUE
            else:
                yield False, 1
        else:
            raise DecodeError


def _varint(data: bytes, start: int, end: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for at in range(start, min(start + _LONGEST_VARINT_BYTES, end)):
        value |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return value, at + 1
    raise DecodeError
