"""The `form` workload has servers fill in a support ticket. This module writes and checks it."""

import json
import random
from typing import Any

from .._client import ServerError


def _choice(*names: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(names)}


def _text(max_length: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": max_length}


_FIELDS: dict[str, dict[str, Any]] = {
    "customer_name": _text(30),
    "city": _text(30),
    "product": _text(30),
    "quantity": {"type": "integer", "minimum": 1, "maximum": 99},
    "category": _choice("billing", "delivery", "defect", "other"),
    "priority": _choice("low", "medium", "high"),
    "sentiment": _choice("positive", "neutral", "negative"),
    "preferred_contact": _choice("email", "phone", "none"),
    "refund_requested": {"type": "boolean"},
    "replacement_requested": {"type": "boolean"},
    "has_contacted_before": {"type": "boolean"},
    "needs_follow_up": {"type": "boolean"},
}
SCHEMA = {
    "type": "object",
    "properties": _FIELDS,
    "required": list(_FIELDS),
    "additionalProperties": False,
}
INSTRUCTIONS = (
    "Fill in a support ticket from the customer's message. Answer in JSON with this schema:\n"
    f"{json.dumps(SCHEMA)}"
)

_TYPES: dict[str, Any] = {"string": str, "integer": int, "boolean": bool}
_MESSAGE = "Hello, this is {} {} from {}. I ordered {} {} last month. {} {} {}"
_BLANKS = (
    "Anna|Ben|Chloe|David|Elena|Farid|Grace|Hiro|Ines|Jonas|Kofi|Laura|Mateo|Nora|Omar|Priya",
    "Adams|Berg|Costa|Dubois|Evans|Fischer|Garcia|Haddad|Ito|Jensen|Khan|Lopez|Meyer|Novak",
    "Leeds|Porto|Denver|Lyon|Osaka|Nairobi|Toronto|Graz|Perth|Austin|Malaga|Bergen|Pune|Cork",
    "2|3|4|5|6|8|10|12|20",
    "desk lamps|office chairs|kettles|keyboards|rain jackets|garden hoses|backpacks|monitors",
    "The parcel has still not arrived.|One of them broke on the first day.|"
    "My card was charged twice.|They work well, but the invoice has the wrong address.",
    "I would like my money back.|Please send new ones.|This is my third message about it.|"
    "There is no hurry.",
    "Please call me.|Please answer by email.|Thank you.",
)


def message(rng: random.Random) -> str:
    return _MESSAGE.format(*(rng.choice(blank.split("|")) for blank in _BLANKS))


def compact_size(answer: str) -> int:
    """Return an answer's length as compact JSON, or raise ServerError if it breaks the schema."""
    try:
        form = json.loads(answer)
    except ValueError:
        form = None
    if not isinstance(form, dict) or form.keys() != _FIELDS.keys():
        raise ServerError(
            f"its answer is not the form, so it may ignore response_format: {answer[:200]!r}"
        )
    for name, value in form.items():
        if not _is_valid(value, _FIELDS[name]):
            raise ServerError(f"its answer breaks the schema: {name} is {value!r:.100}")
    return len(json.dumps(form, separators=(",", ":"), ensure_ascii=False))


def _is_valid(value: Any, rules: dict[str, Any]) -> bool:
    if type(value) is not _TYPES[rules["type"]]:
        return False
    if "maxLength" in rules:
        return bool(rules["minLength"] <= len(value) <= rules["maxLength"])
    if "maximum" in rules:
        return bool(rules["minimum"] <= value <= rules["maximum"])
    return "enum" not in rules or value in rules["enum"]
