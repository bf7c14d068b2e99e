"""What a server takes from its clients, and how long it waits."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from pydantic_core import from_json

from .data import Data, Float, Int
from .errors import InvalidRequest, RequestTooLarge
from .json_size import block_sizes
from .request import MAX_CHOICES, MAX_STOP_STRINGS

_DAY_S = 86400
_Counted = Literal["messages", "stop_strings", "choices", "text_characters", "token_ids"]
_UNITS = {"stop_strings": "stop strings", "text_characters": "characters", "token_ids": "tokens"}


class ServerLimits(Data):
    """The config's `limits`, and `--limit NAME=VALUE`."""

    body_mb: Int = Field(default=16, ge=1, le=2047)
    """Of one request, in MiB. A file's upload is not held to it."""
    json_depth: Int = Field(default=128, ge=4, le=200)
    json_containers: Int = Field(default=100_000, ge=1)
    """The arrays and objects in one piece of JSON."""
    json_values: Int = Field(default=300_000, ge=1)
    """Its keys and values. Four integers of up to ten digits, such as token ids, count as one.

    Any other number counts once for each digit, since those are slow to write as text again.
    """
    messages: Int = Field(default=20_000, ge=1)
    stop_strings: Int = Field(default=64, ge=1, le=MAX_STOP_STRINGS)
    choices: Int = Field(default=128, ge=1, le=MAX_CHOICES)
    """The answers that one request asks for: its `n`."""
    text_characters: Int = Field(default=2_000_000, ge=1)
    """Of a text to tokenize. A prompt is held to the context instead."""
    token_ids: Int = Field(default=500_000, ge=1)
    """The tokens to turn back into text or pieces."""
    queue: Int = Field(default=2048, ge=1)
    """Requests that wait for a model. A key with none waiting always gets a place."""
    key_requests: Int = Field(default=1024, ge=1)
    """One key's requests at a time. Without keys, all clients count as one."""
    key_requests_per_minute: Int = Field(default=60_000, ge=1, le=10**9)
    connections: Int = Field(default=4096, ge=1, le=10**6)
    receive_s: Float = Field(default=60, gt=0, le=_DAY_S)
    """For a request's headers, and again for its body. For an upload, the longest silence."""
    send_s: Float = Field(default=300, gt=0, le=_DAY_S)
    """How long a client may take nothing of an answer that is waiting for it."""
    hang_s: Float = Field(default=300, gt=0, le=_DAY_S)
    """A worker that spends this long on one step is killed."""
    drain_s: Float = Field(default=5, ge=0, le=_DAY_S)
    """How long answers may go on once the server is told to stop."""

    def check(self, limit: _Counted, count: int, field: str, *, unit: str = "") -> None:
        """The Engine does this too. A frontend calls it to refuse before it parses each item."""
        if count > (most := getattr(self, limit)):
            unit = unit or _UNITS.get(limit, limit)
            raise InvalidRequest(
                f"{field}: a request may have at most {most} {unit}, "
                f"not {count}; ask for fewer, or raise the server's --limit {limit}",
                field,
            )

    def parse_json(self, text: str, field: str | None = None) -> Any:
        """The JSON that a request's `field` holds as a string, or InvalidRequest.

        It is held to `json_depth` and by `check_json`. With no field, it is the whole body.
        """
        self.check_json([text], field)
        too_deep = f"{_subject(field)} is nested more than {self.json_depth} deep; flatten it"
        try:
            # This parser refuses half characters, which `json` lets through, and nesting past 200.
            data = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            problem = f"{_subject(field)} is not valid JSON: {error}"
            is_deep = "recursion limit" in str(error)
            raise InvalidRequest(too_deep if is_deep else problem, field) from None
        if _is_deeper(data, self.json_depth):
            raise InvalidRequest(f"{too_deep}, or raise the server's --limit json_depth", field)
        return data

    def check_json(self, texts: Sequence[str], field: str | None = None) -> None:
        """Hold texts of JSON, all together, to `json_containers` and `json_values`.

        Call it before they are parsed, which nothing can interrupt.
        """
        if sum(map(len, texts)) <= min(self.json_containers, self.json_values):
            return
        containers, values = 0, 0.0
        for text in texts:
            for size in block_sizes(text):
                containers += size.containers
                values += size.values
                if containers > self.json_containers:
                    raise InvalidRequest(
                        f"{_subject(field)} has more than {self.json_containers} arrays and "
                        "objects; send less, or raise the server's --limit json_containers",
                        field,
                    )
                if values > self.json_values:
                    raise InvalidRequest(
                        f"{_subject(field)} has more than {self.json_values} keys and values, "
                        "where four short integers count as one and other numbers by their "
                        "digits; send less, or raise the server's --limit json_values",
                        field,
                    )

    def check_body(self, size_bytes: int) -> None:
        if size_bytes > self.body_mb << 20:
            raise RequestTooLarge(
                f"the request body is larger than {self.body_mb} MiB; "
                "send less, or raise the server's --limit body_mb"
            )


def _subject(field: str | None) -> str:
    return f"{field}:" if field else "the body"


def _is_deeper(data: object, depth: int) -> bool:
    level: list[Any] = [[data]]
    for _ in range(depth + 1):
        items = (item for box in level for item in (box.values() if type(box) is dict else box))
        if not (level := [item for item in items if type(item) in (dict, list)]):
            return False
    return True
