"""The Engine's events build up a response here, and yield the stream events that describe it.

A response's output is a list of items, of which only the last is open. A stream announces each
item, sends its deltas and closes it. A whole response is built the same way, without the sending.
"""

import time

from booster_core import (
    BoosterError,
    Event,
    Finished,
    InvalidRequest,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
)

from .._free_form import InputReader
from .._parsing import Json, invalid
from .._replies import logprobs_json
from .ids import item_id, new_response_id
from .request import Turn

# A response is encoded whole, for several events and for storage. With more log probabilities,
# that encoding would hold up other streams.
_MAX_LOGPROBS = 40_000
# For each type of call: the field that holds its text, and the name of its events.
_CALLS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}


class ResponseBuilder:
    """A response while it is being generated."""

    def __init__(self, turn: Turn, *, store: bool) -> None:
        self.id = new_response_id(turn.conversation.id)
        self.fields: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "model": "",
            "store": store,
            **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
            **turn.echo,
        }
        self._tools = turn.tools
        self._shows_reasoning = turn.shows_reasoning
        self._items: list[_OutputItem] = []
        self._call_count = 0
        self._logprob_count = 0

    def response(self) -> Json:
        closed = [item.to_json() for item in self._items if item.status != "in_progress"]
        return self.fields | {"output": closed}

    def status_event(self) -> Json:
        return {"type": f"response.{self.fields['status']}", "response": self.response()}

    def add(self, event: Event) -> list[Json]:
        """Return the stream events for `event`. The caller sends the final `status_event`."""
        match event:
            case Started():
                self.fields["model"] = event.model
                if event.dropped_messages:
                    self.fields["dropped_messages"] = event.dropped_messages
                return [self.status_event() | {"type": "response.created"}, self.status_event()]
            case Reasoning() if self._shows_reasoning:
                return self._switch_to("reasoning") + self._items[-1].append(event.text)
            case Text():
                self._count_logprobs(event)
                events = self._switch_to("message")
                return events + self._items[-1].append(event.text, logprobs_json(event.logprobs))
            case ToolCallPart():
                events = []
                if event.index >= self._call_count:
                    self._call_count += 1
                    call = {"call_id": event.id, **self._tools.client_name(event.name)}
                    is_custom = self._tools.type_of(event.name) == "custom"
                    events = self._open("custom_tool_call" if is_custom else "function_call", call)
                return events + self._items[-1].append(event.arguments)
            case Finished():
                return self._finish(event)
        return []

    def fail(self, error: BoosterError) -> None:
        """The open item gets no `done` event, since on that a client would run a partial call."""
        code = "invalid_prompt" if isinstance(error, InvalidRequest) else "server_error"
        self.fields |= {"status": "failed", "error": {"code": code, "message": str(error)}}
        if self._items:
            self._items[-1].status = "incomplete"

    def _count_logprobs(self, text: Text) -> None:
        self._logprob_count += sum(1 + len(logprob.top) for logprob in text.logprobs)
        if self._logprob_count > _MAX_LOGPROBS:
            raise invalid(
                "top_logprobs",
                f"a response holds at most {_MAX_LOGPROBS} log probabilities, alternatives "
                "included; lower it or max_output_tokens, or use chat completions",
            )

    def _finish(self, finished: Finished) -> list[Json]:
        if finished.reason == "length":
            details = {"reason": "max_output_tokens"}
            self.fields |= {"status": "incomplete", "incomplete_details": details}
        else:
            self.fields |= {"status": "completed", "completed_at": int(time.time())}
        usage = finished.usage
        self.fields["usage"] = {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.prompt_tokens + usage.output_tokens,
        }
        events = [] if self._items else self._switch_to("message")  # even an empty answer has one
        return events + self._items[-1].close(self.fields["status"])

    def _switch_to(self, kind: str) -> list[Json]:
        """Open a message or a reasoning item, unless the open item is of that kind."""
        if self._items and self._items[-1].kind == kind:
            return []
        return self._open(kind, {"role": "assistant"} if kind == "message" else {"summary": []})

    def _open(self, kind: str, fields: Json) -> list[Json]:
        events = self._items[-1].close("completed") if self._items else []
        index = len(self._items)
        self._items.append(_OutputItem(item_id(self.id, kind, str(index)), index, kind, fields))
        return events + self._items[-1].open()


class _OutputItem:
    """A `message` or `reasoning` item with one part of text, or a call of a tool."""

    def __init__(self, id_: str, index: int, kind: str, fields: Json) -> None:
        self.kind = kind
        self.status = "in_progress"
        self._id = id_
        self._index = index
        self._fields = fields
        self._part_type = "output_text" if kind == "message" else "reasoning_text"
        self._reader = InputReader() if kind == "custom_tool_call" else None
        self._pieces: list[str] = []
        self._logprobs: list[Json] = []

    def to_json(self) -> Json:
        item = {"id": self._id, "type": self.kind, "status": self.status, **self._fields}
        if self.kind in _CALLS:
            field, _ = _CALLS[self.kind]
            return item | {field: "".join(self._pieces)}
        # An item is announced without content, since its part has an event of its own.
        return item | {"content": [] if self.status == "in_progress" else [self._part()]}

    def open(self) -> list[Json]:
        events = [self._item_event("added")]
        if self.kind not in _CALLS:
            events.append(self._part_event("content_part.added", part=self._part()))
        return events

    def append(self, piece: str, logprobs: list[Json] | None = None) -> list[Json]:
        if self._reader:
            piece = self._reader.feed(piece)
        self._pieces.append(piece)
        if self.kind in _CALLS:
            _, events_name = _CALLS[self.kind]
            return [self._event(f"{events_name}.delta", delta=piece)] if piece else []
        event = self._part_event(f"{self._part_type}.delta", delta=piece)
        if logprobs is not None:
            self._logprobs += logprobs
            event["logprobs"] = logprobs
        return [event]

    def close(self, status: str) -> list[Json]:
        self.status = status
        if self.kind in _CALLS:
            field, events_name = _CALLS[self.kind]
            events = [self._event(f"{events_name}.done", **{field: "".join(self._pieces)})]
        else:
            part = self._part()
            whole = {key: part[key] for key in ("text", "logprobs") if key in part}
            events = [
                self._part_event(f"{self._part_type}.done", **whole),
                self._part_event("content_part.done", part=part),
            ]
        return [*events, self._item_event("done")]

    def _part(self) -> Json:
        part: Json = {"type": self._part_type, "text": "".join(self._pieces)}
        if self.kind == "message":
            part |= {"annotations": [], "logprobs": list(self._logprobs)}
        return part

    def _item_event(self, name: str) -> Json:
        kind = f"response.output_item.{name}"
        return {"type": kind, "output_index": self._index, "item": self.to_json()}

    def _part_event(self, name: str, **fields: object) -> Json:
        return self._event(name, content_index=0, **fields)

    def _event(self, name: str, **fields: object) -> Json:
        position = {"item_id": self._id, "output_index": self._index}
        return {"type": f"response.{name}", **position, **fields}
