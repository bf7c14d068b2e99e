"""The items of an answer. Each gives the stream's events for its beginning, growth and end."""

from abc import ABC, abstractmethod

from booster_core import Logprob

from .._bodies import Json
from .._logprobs import entries


class Output(ABC):
    kind: str

    def __init__(self, item_id: str, index: int) -> None:
        self.status = "in_progress"
        self._id, self._index = item_id, index
        self._pieces: list[str] = []

    def item(self) -> Json:
        return {"id": self._id, "type": self.kind, "status": self.status, **self._fields()}

    def begin(self) -> list[Json]:
        return [self._item_event("added")]

    @abstractmethod
    def grow(self, piece: str, logprobs: tuple[Logprob, ...]) -> list[Json]: ...

    def end(self, status: str) -> list[Json]:
        self.status = status
        return [*self._last_events(), self._item_event("done")]

    @abstractmethod
    def _fields(self) -> Json: ...

    @abstractmethod
    def _last_events(self) -> list[Json]: ...

    def _event(self, kind: str, **fields: object) -> Json:
        place = {"item_id": self._id, "output_index": self._index}
        return {"type": f"response.{kind}", **place, **fields}

    def _item_event(self, what: str) -> Json:
        kind = f"response.output_item.{what}"
        return {"type": kind, "output_index": self._index, "item": self.item()}


class CallOutput(Output):
    kind = "function_call"

    def __init__(self, item_id: str, index: int, call: Json) -> None:
        super().__init__(item_id, index)
        self._call = call

    def grow(self, piece: str, logprobs: tuple[Logprob, ...]) -> list[Json]:
        self._pieces.append(piece)
        return [self._event("function_call_arguments.delta", delta=piece)] if piece else []

    def _fields(self) -> Json:
        return self._call | {"arguments": "".join(self._pieces)}

    def _last_events(self) -> list[Json]:
        return [self._event("function_call_arguments.done", arguments="".join(self._pieces))]


class _TextOutput(Output):
    """An item with one part of text, which it has only once that part has been announced."""

    part_kind: str

    def begin(self) -> list[Json]:
        events = super().begin()
        self._pieces.append("")
        return [*events, self._part_event("content_part.added", part=self._part())]

    def grow(self, piece: str, logprobs: tuple[Logprob, ...]) -> list[Json]:
        self._pieces.append(piece)
        return [self._part_event(f"{self.part_kind}.delta", delta=piece)]

    def _fields(self) -> Json:
        return {"content": [self._part()] if self._pieces else []}

    def _part(self) -> Json:
        return {"type": self.part_kind, "text": "".join(self._pieces)}

    def _last_events(self) -> list[Json]:
        part = self._part()
        whole = {key: part[key] for key in ("text", "logprobs") if key in part}
        return [
            self._part_event(f"{self.part_kind}.done", **whole),
            self._part_event("content_part.done", part=part),
        ]

    def _part_event(self, kind: str, **fields: object) -> Json:
        return self._event(kind, content_index=0, **fields)


class ReasoningOutput(_TextOutput):
    kind, part_kind = "reasoning", "reasoning_text"

    def _fields(self) -> Json:
        return {"summary": [], **super()._fields()}


class MessageOutput(_TextOutput):
    kind, part_kind = "message", "output_text"

    def __init__(self, item_id: str, index: int) -> None:
        super().__init__(item_id, index)
        self._logprobs: list[Json] = []

    def grow(self, piece: str, logprobs: tuple[Logprob, ...]) -> list[Json]:
        self._logprobs += (added := entries(logprobs))
        return [event | {"logprobs": added} for event in super().grow(piece, logprobs)]

    def _fields(self) -> Json:
        return {"role": "assistant", **super()._fields()}

    def _part(self) -> Json:
        return super()._part() | {"annotations": [], "logprobs": list(self._logprobs)}
