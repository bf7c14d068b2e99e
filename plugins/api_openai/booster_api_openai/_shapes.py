"""The JSON that OpenAI's clients expect back."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any

from booster_core import (
    BoosterError,
    ContextExceeded,
    InvalidRequest,
    Logprob,
    ModelInfo,
    ModelNotFound,
    Usage,
)

Json = dict[str, Any]

_LEAST_LOGPROB = -9999.0  # JSON has no -inf


class Shape(ABC):
    """One response, whole or in chunks."""

    prefix: str
    whole: str
    chunk: str

    def __init__(self, *, logprobs: bool) -> None:
        self.model = ""
        self.dropped_messages = 0
        self._id = f"{self.prefix}-{uuid.uuid4().hex}"
        self._created = int(time.time())
        self._logprobs = logprobs

    def envelope(self, kind: str, choices: list[Json], **more: object) -> Json:
        head = {"id": self._id, "object": kind, "created": self._created, "model": self.model}
        if self.dropped_messages:
            head["dropped_messages"] = self.dropped_messages
        return {**head, "choices": choices, **more}

    @abstractmethod
    def choice(
        self, index: int, text: str, logprobs: Sequence[Logprob], reason: str | None
    ) -> Json:
        """A finished choice."""

    def opening(self, index: int, text: str) -> Json | None:
        """What a choice's stream begins with. `text` is the echoed prompt."""
        return self.delta(index, text, (), None) if text else None

    def delta(self, index: int, text: str, logprobs: Sequence[Logprob], reason: str | None) -> Json:
        return self.choice(index, text, logprobs, reason)


class ChatShape(Shape):
    prefix, whole, chunk = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def choice(
        self, index: int, text: str, logprobs: Sequence[Logprob], reason: str | None
    ) -> Json:
        return {
            "index": index,
            "message": {"role": "assistant", "content": text, "refusal": None},
            "logprobs": _chat_logprobs(logprobs) if self._logprobs else None,
            "finish_reason": reason,
        }

    def opening(self, index: int, text: str) -> Json:
        return self.delta(index, "", (), None) | {"delta": {"role": "assistant", "content": ""}}

    def delta(self, index: int, text: str, logprobs: Sequence[Logprob], reason: str | None) -> Json:
        return {
            "index": index,
            "delta": {"content": text} if text else {},
            "logprobs": _chat_logprobs(logprobs) if logprobs else None,
            "finish_reason": reason,
        }


class CompletionShape(Shape):
    prefix, whole, chunk = "cmpl", "text_completion", "text_completion"

    def __init__(self, *, logprobs: bool) -> None:
        super().__init__(logprobs=logprobs)
        self._offsets: Counter[int] = Counter()

    def choice(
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
            "tokens": [_token(entry) for entry in logprobs],
            "token_logprobs": [_value(entry) for entry in logprobs],
            "top_logprobs": [{_token(t): _value(t) for t in (*e.top, e)} for e in logprobs],
            "text_offset": offsets,
        }


def usage(usages: Sequence[Usage]) -> Json:
    prompt = sum(usage.prompt_tokens for usage in usages)
    output = sum(usage.output_tokens for usage in usages)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": sum(usage.cached_tokens for usage in usages)},
    }


def model(info: ModelInfo) -> Json:
    return {
        "id": info.name,
        "object": "model",
        "created": info.created,
        "owned_by": "booster",
        "max_model_len": info.context,
    }


def error(problem: BoosterError, status: int) -> Json:
    code, param = None, problem.field if isinstance(problem, InvalidRequest) else None
    if isinstance(problem, ContextExceeded):
        code = "context_length_exceeded"
    elif isinstance(problem, ModelNotFound):
        code, param = "model_not_found", "model"
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": str(problem), "type": kind, "param": param, "code": code}}


def server_sent(data: Json) -> bytes:
    # As ASCII, since some clients end a line at U+2028 or U+0085 as well.
    return b"data: %b\n\n" % json.dumps(data).encode()


def _chat_logprobs(logprobs: Sequence[Logprob]) -> Json:
    def entry(logprob: Logprob) -> Json:
        return {"token": _token(logprob), "logprob": _value(logprob), "bytes": list(logprob.piece)}

    content = [entry(p) | {"top_logprobs": [entry(top) for top in p.top]} for p in logprobs]
    return {"content": content, "refusal": None}


def _token(logprob: Logprob) -> str:
    return logprob.piece.decode(errors="backslashreplace")


def _value(logprob: Logprob) -> float:
    return max(_LEAST_LOGPROB, logprob.logprob)
