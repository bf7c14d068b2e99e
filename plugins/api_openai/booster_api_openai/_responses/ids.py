"""An item's id contains its response's id, which in turn contains its conversation's id.

So an item can be found without an index. And deleting a response that never reached the store, as
when its client hung up, still says which conversation to purge from the prefix cache.
"""

import re
import secrets

_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}


def new_conversation_id() -> str:
    return secrets.token_hex(8)


def new_response_id(conversation_id: str) -> str:
    return f"resp_{conversation_id}{secrets.token_hex(8)}"


def conversation_of(response_id: str) -> str:
    found = re.fullmatch(r"resp_([0-9a-f]{16})[0-9a-f]{16}", response_id)
    return found[1] if found else ""


def cache_record(tenant: str, conversation_id: str) -> str:
    """The `GenerateRequest.record` that all turns of a conversation share, for `Engine.forget`."""
    return f"openai/{tenant}/{conversation_id}"


def item_id(response_id: str, kind: str, position: str) -> str:
    return f"{_PREFIXES.get(kind, 'item')}_{response_id.removeprefix('resp_')}_{position}"


def response_of(item: str) -> str:
    found = re.fullmatch(r"[a-z]+_([0-9a-f]{32})_\w+", item)
    return f"resp_{found[1]}" if found else ""
