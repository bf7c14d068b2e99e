"""The ids of responses and their items. An item's id holds its response's, to find it by.

A response's id begins with that of its conversation. So deleting a response that never reached the
store, as when its client hung up, still tells the Engine what to forget.
"""

import re
import secrets

_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}


def new_conversation_id() -> str:
    return secrets.token_hex(8)


def new_response_id(conversation: str) -> str:
    return f"resp_{conversation}{secrets.token_hex(8)}"


def conversation_of(response_id: str) -> str:
    found = re.fullmatch(r"resp_([0-9a-f]{16})[0-9a-f]{16}", response_id)
    return found[1] if found else ""


def record_of(tenant: str, conversation: str) -> str:
    """The name under which the Engine caches a conversation, whose turns repeat each other."""
    return f"openai/{tenant}/{conversation}"


def item_id(response_id: str, kind: str, place: str) -> str:
    return f"{_PREFIXES.get(kind, 'item')}_{response_id.removeprefix('resp_')}_{place}"


def response_of(item: str) -> str:
    found = re.fullmatch(r"[a-z]+_([0-9a-f]{32})_\w+", item)
    return f"resp_{found[1]}" if found else ""
