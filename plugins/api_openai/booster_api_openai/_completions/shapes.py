"""The JSON of chat completions and completions."""

import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence

from pydantic_core import to_json

from booster_core import Choice, Event, Finished, Logprob, Reasoning, Text, ToolCallPart, Usage

from .._bodies import Json
from .._logprobs import entries, token, value
from .requests import Call


class Shape(ABC):
    """One response, whole or in chunks."""

    prefix: str
    whole: str
    chunk: str

    def __init__(self, call: Call) -> None:
        self.model = ""
        self.dropped_messages = 0
        self._id = f"{self.prefix}-{uuid.uuid4().hex}"
        self._created = int(time.time())
        self._logprobs = call.requests[0].logprobs is not None

    def envelope(self, kind: str, choices: list[Json], **more: object) -> Json:
        head = {"id": self._id, "object": kind, "created": self._created, "model": self.model}
        if self.dropped_messages:
            head["dropped_messages"] = self.dropped_messages
        return {**head, "choices": choices, **more}

    @abstractmethod
    def keep_logprobs(self, index: int, logprobs: Sequence[Logprob]) -> None:
        """Encode them for `choice` as they come.

        An answer can have millions, and as objects they would make each garbage collection slow.
        """

    @abstractmethod
    def choice(self, index: int, choice: Choice, echo: str) -> Json:
        """A finished choice. `echo` is the prompt, if it was asked for."""

    @abstractmethod
    def opening(self, index: int, echo: str) -> Json | None:
        """What a choice's stream begins with."""

    @abstractmethod
    def delta(self, index: int, event: Event) -> Json | None:
        """What an event adds to a choice's stream."""


class ChatShape(Shape):
    prefix, whole, chunk = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._functions = call.functions
        self._begun_calls: set[tuple[int, int]] = set()
        self._entries: defaultdict[int, list[bytes]] = defaultdict(list)

    def keep_logprobs(self, index: int, logprobs: Sequence[Logprob]) -> None:
        self._entries[index] += map(to_json, entries(logprobs))

    def choice(self, index: int, choice: Choice, echo: str) -> Json:
        content = choice.text if choice.text or not choice.tool_calls else None
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if choice.reasoning:
            message |= _reasoning(choice.reasoning)
        if choice.tool_calls:
            message |= self._calls([_call(c.id, c.name, c.arguments) for c in choice.tool_calls])
        return {
            "index": index,
            "message": message,
            "logprobs": _chat_logprobs(self._entries[index]) if self._logprobs else None,
            "finish_reason": self._reason(choice.reason),
        }

    def opening(self, index: int, echo: str) -> Json:
        return _delta(index, {"role": "assistant", "content": ""})

    def delta(self, index: int, event: Event) -> Json | None:
        match event:
            case Text(text=text, logprobs=logprobs):
                delta = _delta(index, {"content": text} if text else {})
                return (
                    delta | {"logprobs": _chat_logprobs(entries(logprobs))} if logprobs else delta
                )
            case Reasoning():
                return _delta(index, _reasoning(event.text))
            case ToolCallPart():
                # Clients add up every string in the deltas, so the id and the name come only once.
                call: Json = {"function": {"arguments": event.arguments}}
                if (index, event.index) not in self._begun_calls:
                    self._begun_calls.add((index, event.index))
                    call = _call(event.id, event.name, event.arguments)
                return _delta(index, self._calls([{"index": event.index, **call}]))
            case Finished():
                return _delta(index, {}) | {"finish_reason": self._reason(event.reason)}
        return None

    def _calls(self, calls: list[Json]) -> Json:
        return {"function_call": calls[0]["function"]} if self._functions else {"tool_calls": calls}

    def _reason(self, reason: str) -> str:
        return "function_call" if self._functions and reason == "tool_calls" else reason


class CompletionShape(Shape):
    prefix, whole, chunk = "cmpl", "text_completion", "text_completion"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._offsets: Counter[int] = Counter()
        self._tables: defaultdict[int, Json] = defaultdict(lambda: defaultdict(list))

    def keep_logprobs(self, index: int, logprobs: Sequence[Logprob]) -> None:
        for name, column in self._table(index, logprobs).items():
            self._tables[index][name] += map(to_json, column)

    def choice(self, index: int, choice: Choice, echo: str) -> Json:
        piece = self._piece(index, echo + choice.text, (), choice.reason)
        return piece | {"logprobs": self._tables[index]} if index in self._tables else piece

    def opening(self, index: int, echo: str) -> Json | None:
        return self._piece(index, echo, (), None) if echo else None

    def delta(self, index: int, event: Event) -> Json | None:
        match event:
            case Text():
                return self._piece(index, event.text, event.logprobs, None)
            case Finished():
                return self._piece(index, "", (), event.reason)
        return None

    def _piece(
        self, index: int, text: str, logprobs: Sequence[Logprob], reason: str | None
    ) -> Json:
        table = self._table(index, logprobs) if self._logprobs else None
        return {"index": index, "text": text, "logprobs": table, "finish_reason": reason}

    def _table(self, index: int, logprobs: Sequence[Logprob]) -> Json:
        offsets = []
        for entry in logprobs:
            offsets.append(self._offsets[index])
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in entry.piece)  # characters
        return {
            "tokens": [token(entry) for entry in logprobs],
            "token_logprobs": [value(entry) for entry in logprobs],
            "top_logprobs": [{token(t): value(t) for t in (*e.top, e)} for e in logprobs],
            "text_offset": offsets,
        }


def usage(usages: Sequence[Usage]) -> Json:
    prompt = sum(usage.prompt_tokens for usage in usages)
    output = sum(usage.output_tokens for usage in usages)
    reasoning = sum(usage.reasoning_tokens for usage in usages)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": sum(usage.cached_tokens for usage in usages)},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


def _delta(index: int, delta: Json) -> Json:
    return {"index": index, "delta": delta, "logprobs": None, "finish_reason": None}


def _reasoning(text: str) -> Json:
    """llama-server's clients read the first name, and vLLM's and Ollama's the second."""
    return {"reasoning_content": text, "reasoning": text}


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _chat_logprobs(content: list[Json] | list[bytes]) -> Json:
    return {"content": content, "refusal": None}
