"""Learns how a template writes a call's arguments, from calls whose arguments differ."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from booster_core._contracts.prompt_format import ArgumentSyntax
from booster_grammar_llguidance.argument_grammar import PYTHON_QUOTES

from .diffs import after, before, common_prefix, common_suffix
from .probes import KEYS, VALUES

_NUMBER = 8675309
_OTHER_VALUES = (_NUMBER, 0.5, True, None, [_NUMBER], {KEYS[1]: _NUMBER})

WriteCall = Callable[[dict[str, object]], str]
"""It renders one call with these arguments, and returns all that follows the tool's name."""


@dataclass(frozen=True)
class Arguments:
    pairs: ArgumentSyntax | None
    """None for a JSON object."""
    lead: str
    """What stands between the tool's name and the arguments."""
    last_text: str
    """What the arguments end with, from the last value on, where that value is VALUES[1]."""
    free_spacing: bool = False


def learn_arguments(write: WriteCall) -> Arguments | None:
    written = write(dict(zip(KEYS, VALUES, strict=True)))
    lead = before(KEYS[0], written)
    if lead is None or VALUES[1] not in written:
        return None
    return _as_json(written, lead.rfind("{")) or _as_pairs(write, written, lead)


def _as_json(written: str, start: int) -> Arguments | None:
    try:
        value, end = json.JSONDecoder().raw_decode(written, max(start, 0))
    except ValueError:
        return None
    if value != dict(zip(KEYS, VALUES, strict=True)):
        return None
    text = written[start:end]
    last_text = VALUES[1] + after(VALUES[1], text)
    return Arguments(None, written[:start], last_text, free_spacing=text != json.dumps(value))


def _as_pairs(write: WriteCall, written: str, lead: str) -> Arguments | None:
    """`written` reads: lead, key, head, value, middle, key, head, value, tail."""
    head = before(VALUES[0], written.partition(KEYS[0])[2])
    middle = before(KEYS[1], after(VALUES[0], written))
    number_head = before(str(_NUMBER), write({KEYS[0]: _NUMBER}).partition(KEYS[0])[2])
    if not head or middle is None or not number_head:
        return None
    middle = middle.replace(KEYS[0], "{key}")
    tail = after(VALUES[1], written).replace(KEYS[1], "{key}")

    quote = head.removeprefix(number_head)
    if not (head.startswith(number_head) and middle.startswith(quote)):
        quote = ""
    middle, tail = middle.removeprefix(quote), tail.removeprefix(quote)
    before_key = common_suffix(lead, middle).lstrip()
    middle = middle.removesuffix(before_key)
    after_value = common_prefix(middle, tail)
    if not (quote or after_value.strip()):  # nothing would tell where a string ends
        return None

    pairs = ArgumentSyntax(
        before_key=before_key,
        before_value=head.removesuffix(quote),
        after_value=after_value,
        separator=middle.removeprefix(after_value),
        quote=quote,
    )
    last_text = VALUES[1] + quote + after_value.replace("{key}", KEYS[1])
    if not quote:
        pairs = _with_bare_strings(write, pairs, names_types=head != number_head)
    elif quote in PYTHON_QUOTES and middle.startswith(",") and tail.startswith(")"):
        quoted = quote.join(VALUES)
        pairs = replace(pairs, unescaped_quotes=quoted in write({KEYS[0]: quoted}))
    return Arguments(pairs, lead.removesuffix(before_key), last_text)


def _with_bare_strings(
    write: WriteCall, pairs: ArgumentSyntax, *, names_types: bool
) -> ArgumentSyntax:
    """Where strings have no quotes, find how the other values are told from them."""

    def from_key(value: object) -> str:
        return write({KEYS[0]: value}).partition(KEYS[0])[2]

    if names_types:
        heads = [_typed_head(from_key(value), pairs.before_value) for value in _OTHER_VALUES]
        pairs = replace(pairs, before_other_value=list(dict.fromkeys(filter(None, heads))))

    listed = from_key([VALUES[0]]).removeprefix(pairs.before_value)
    item = before(pairs.before_value + VALUES[0], listed)
    if item and item.startswith(pairs.before_key):
        pairs = replace(pairs, item_key=item.removeprefix(pairs.before_key))
    pairs = replace(pairs, python_literals=f"['{VALUES[0]}']" in listed)

    awkward = f"{VALUES[0]}<\n&{VALUES[1]}"
    wrapped = from_key(awkward).removeprefix(pairs.before_value)
    opener = before(awkward, wrapped)
    closer = before(pairs.after_value.partition("{key}")[0], after(awkward, wrapped))
    return replace(pairs, wrapper=(opener, closer)) if opener and closer else pairs


def _typed_head(text: str, string_head: str) -> str:
    """What stands before a value of another type. It differs from a string's in one word."""
    start = common_prefix(text, string_head)
    end = string_head.removeprefix(start).lstrip("abcdefghijklmnopqrstuvwxyz")
    word = before(end, text.removeprefix(start)) if end else None
    return f"{start}{word}{end}" if word and not text.startswith(string_head) else ""
