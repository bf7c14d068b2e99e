"""Reads a request's bytes into plain data, in which a field that was not set is absent."""

import re
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from booster_core import InvalidRequest, current_caller

from ._sizes import check_size

Fields = dict[str, Any]


def decode(request_type: type[Message], data: bytes) -> Fields:
    """Done here because grpc reports a request that it cannot parse as the server's fault."""
    limits = current_caller().limits
    try:
        check_size(request_type.DESCRIPTOR, data, limits)
        request = request_type.FromString(data)
    except DecodeError:
        raise InvalidRequest(
            f"the request is not a valid {request_type.DESCRIPTOR.full_name} with UTF-8 strings; "
            "generate the client from `booster grpc proto`"
        ) from None
    limits.check("messages", len(getattr(request, "messages", ())), "messages")
    return _read(request, "")


def _read(message: Message, path: str) -> Fields:
    # Protobuf would skip what a newer client added, though it might have changed the answer.
    if unknown := UnknownFieldSet(message):
        raise InvalidRequest(
            f"this server does not know field {unknown[0].field_number} of "
            f"{message.DESCRIPTOR.full_name}; leave it out"
        )
    fields: Fields = {}
    for field, value in message.ListFields():
        where = path + field.name
        if isinstance(value, Mapping):
            value = {key: value[key] for key in value}  # in Python, which lets other threads run
        elif field.message_type and field.is_repeated:
            value = [_read(item, f"{where}.{at}.") for at, item in enumerate(value)]
        elif field.message_type:
            value = _read(value, f"{where}.")
        elif field.is_repeated:
            value = list(value)
        elif field.enum_type:
            value = _word(field.enum_type, value, where)
        fields[field.name] = value
    return fields


def _word(enum: EnumDescriptor, number: int, where: str) -> str:
    """TOOL_CHOICE_AUTO is the Engine's `auto`."""
    if number not in enum.values_by_number:
        known = ", ".join(value.name for value in enum.values if value.number)
        raise InvalidRequest(f"{where}: should be one of {known}, not {number}", where)
    words = len(re.findall("[A-Z]", enum.name))
    name: str = enum.values_by_number[number].name
    return name.split("_", words)[-1].lower()
