"""The ids of responses and their items. An item's id holds its response's, to find it by."""

import re
import uuid

_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}


def new_response_id() -> str:
    return f"resp_{uuid.uuid4().hex}"


def item_id(response_id: str, kind: str, place: str) -> str:
    return f"{_PREFIXES.get(kind, 'item')}_{response_id.removeprefix('resp_')}_{place}"


def response_of(item: str) -> str:
    found = re.fullmatch(r"[a-z]+_([0-9a-f]{32})_\w+", item)
    return f"resp_{found[1]}" if found else ""
