"""The limits on what a server takes from its clients, and on how long it waits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from pydantic import Field
from pydantic_core import from_json

from .errors import InvalidRequest, RequestTooLarge
from .request import MAX_CHOICES, MAX_STOP_STRINGS
from .validation import Data, Float, Int

_DAY_S = 86400
CountLimit = Literal["messages", "stop_strings", "choices", "text_characters", "token_ids"]
_UNITS = {"stop_strings": "stop strings", "text_characters": "characters", "token_ids": "tokens"}
_BLOCK_CHARACTERS = 32 * 1024
_INTEGERS_PER_VALUE = 4
_SHORT_INTEGER = re.compile(r"(?<![0-9.eE+-])-?[0-9]{1,10}(?![0-9.eE])")
# Each of true, false and null has exactly one of these letters.
_DIGIT_OR_LITERAL = re.compile(r"[0-9tfn]")


class ServerLimits(Data):
    """The config's `limits`, and `--limit NAME=VALUE`."""

    body_mb: Int = Field(default=16, ge=1, le=2047)
    """The size of a request's body, in MiB. A file upload is exempt."""
    json_depth: Int = Field(default=128, ge=4, le=200)
    json_containers: Int = Field(default=100_000, ge=1)
    """The arrays and objects in one piece of JSON."""
    json_values: Int = Field(default=300_000, ge=1)
    """The keys and values in it. Four integers of up to ten digits, like token ids, count as one.

    Any other number counts once for each digit, since such numbers are slow to write as text.
    """
    messages: Int = Field(default=20_000, ge=1)
    stop_strings: Int = Field(default=64, ge=1, le=MAX_STOP_STRINGS)
    choices: Int = Field(default=128, ge=1, le=MAX_CHOICES)
    """The answers that one request asks for: its `n`."""
    text_characters: Int = Field(default=2_000_000, ge=1)
    """The length of a text to tokenize. A prompt is held to the context instead."""
    token_ids: Int = Field(default=500_000, ge=1)
    """The tokens to turn back into text or pieces."""
    queue: Int = Field(default=2048, ge=1)
    """Requests that wait for a model. A key with none waiting always gets a place."""
    key_requests: Int = Field(default=1024, ge=1)
    """One key's requests at a time. Without keys, all clients count as one."""
    key_requests_per_minute: Int = Field(default=60_000, ge=1, le=10**9)
    connections: Int = Field(default=4096, ge=1, le=10**6)
    receive_s: Float = Field(default=60, gt=0, le=_DAY_S)
    """The time for the headers, and again for the body. For an upload, the longest silence."""
    send_s: Float = Field(default=300, gt=0, le=_DAY_S)
    """How long a client may read nothing of an answer that is waiting for it."""
    hang_s: Float = Field(default=300, gt=0, le=_DAY_S)
    """A worker that spends this long on one step is killed."""
    drain_s: Float = Field(default=60, ge=0, le=_DAY_S)
    """How long answers may go on once the server is told to stop."""

    def check(self, limit: CountLimit, count: int, field: str, *, unit: str = "") -> None:
        """Refuse a count past a limit. The Engine does too, but only after each item is parsed."""
        most = getattr(self, limit)
        if count > most:
            unit = unit or _UNITS.get(limit, limit)
            raise InvalidRequest(
                f"{field}: a request may have at most {most} {unit}, "
                f"not {count}; ask for fewer, or raise the server's --limit {limit}",
                field,
            )

    def parse_json(self, text: str, field: str | None = None) -> Any:
        """Parse the JSON that a request's `field` holds as a string, within the limits on JSON.

        Raises InvalidRequest. With no field, the text is the whole body.
        """
        self.check_json([text], field)
        too_deep = f"is nested more than {self.json_depth} deep; flatten it"
        try:
            # Unlike `json`, this parser refuses lone surrogates, and nesting past 200.
            data = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            is_deep = "recursion limit" in str(error)
            raise _refusal(field, too_deep if is_deep else f"is not valid JSON: {error}") from None
        if _is_deeper(data, self.json_depth):
            raise _refusal(field, f"{too_deep}, or raise the server's --limit json_depth")
        return data

    def check_json(self, texts: Sequence[str], field: str | None = None) -> None:
        """Hold texts of JSON, all together, to `json_containers` and `json_values`.

        Call this before parsing them, because nothing can interrupt the parser.
        """
        if sum(map(len, texts)) <= min(self.json_containers, self.json_values):
            return
        fix = "send less, or raise the server's --limit"
        for containers, values in _running_totals(texts):
            if containers > self.json_containers:
                cause = f"has more than {self.json_containers} arrays and objects"
                raise _refusal(field, f"{cause}; {fix} json_containers")
            if values > self.json_values:
                cause = f"has more than {self.json_values} keys and values"
                rule = "four short integers count as one and other numbers by their digits"
                raise _refusal(field, f"{cause}, where {rule}; {fix} json_values")

    def check_body(self, size_bytes: int) -> None:
        if size_bytes > self.body_mb << 20:
            raise RequestTooLarge(
                f"the request body is larger than {self.body_mb} MiB; "
                "send less, or raise the server's --limit body_mb"
            )


def _refusal(field: str | None, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{field}: {problem}" if field else f"the body {problem}", field)


def _running_totals(texts: Iterable[str]) -> Iterator[tuple[int, float]]:
    """Yield the containers and the values so far, counted as `ServerLimits` describes.

    The texts are not parsed, and need not be valid. They are scanned a block at a time, so that
    other threads can run meanwhile and the caller can stop early.
    """
    containers, values = 0, 0.0
    for text in texts:
        in_string = False
        open_escape = ""
        for start in range(0, len(text), _BLOCK_CHARACTERS):
            block = open_escape + text[start : start + _BLOCK_CHARACTERS]
            block = block.replace("\\\\", "").replace('\\"', "")
            open_escape = "\\" if block.endswith("\\") else ""
            parts = block.split('"')
            outside_strings = parts[1::2] if in_string else parts[::2]
            quotes = len(parts) - 1
            if quotes % 2:
                in_string = not in_string
            rest, integers = _SHORT_INTEGER.subn("", " ".join(outside_strings))
            opened = rest.count("[") + rest.count("{")
            others = len(_DIGIT_OR_LITERAL.findall(rest))
            containers += opened
            values += opened + quotes / 2 + others + integers / _INTEGERS_PER_VALUE
            yield containers, values


def _is_deeper(data: object, depth: int) -> bool:
    """Whether parsed JSON has more than `depth` levels of arrays and objects."""
    level: list[Any] = [[data]]
    for _ in range(depth + 1):
        items = (item for box in level for item in (box.values() if type(box) is dict else box))
        level = [item for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True
