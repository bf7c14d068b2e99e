"""A response while it is made: the Engine's events go in, and the protocol's come out."""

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
    Usage,
)

from .._bodies import Json, invalid
from .ids import item_id, new_response_id
from .output import CallOutput, MessageOutput, Output, ReasoningOutput
from .requests import Call

# A response is encoded whole, for several events and for storage. With more log probabilities,
# that encoding would hold up other streams.
_MOST_LOGPROBS = 40_000


class Draft:
    def __init__(self, call: Call, conversation: str, *, store: bool) -> None:
        self.id = new_response_id(conversation)
        self.fields: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "model": "",
            "store": store,
            **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
            **call.settings,
        }
        self._callers_names = call.callers_names
        self._outputs: list[Output] = []
        self._calls = 0
        self._logprob_count = 0

    def response(self) -> Json:
        done = [output.item() for output in self._outputs if output.status != "in_progress"]
        return self.fields | {"output": done}

    def state(self) -> Json:
        """The event for the status that it has now."""
        return {"type": f"response.{self.fields['status']}", "response": self.response()}

    def take(self, event: Event) -> list[Json]:
        """The events for `event`. The last of all is left to `state`, to send once it is stored."""
        match event:
            case Started():
                self.fields["model"] = event.model
                if event.dropped_messages:
                    self.fields["dropped_messages"] = event.dropped_messages
                return [self.state() | {"type": "response.created"}, self.state()]
            case Reasoning():
                return self._turn_to(ReasoningOutput) + self._outputs[-1].grow(event.text, ())
            case Text():
                self._count_logprobs(event)
                events = self._turn_to(MessageOutput)
                return events + self._outputs[-1].grow(event.text, event.logprobs)
            case ToolCallPart():
                return self._turn_to_call(event) + self._outputs[-1].grow(event.arguments, ())
            case Finished():
                return self._finish(event)
        return []

    def fail(self, error: BoosterError) -> None:
        """The open item gets no `done` event, as clients act on that."""
        code = "invalid_prompt" if isinstance(error, InvalidRequest) else "server_error"
        self.fields |= {"status": "failed", "error": {"code": code, "message": str(error)}}
        if self._outputs:
            self._outputs[-1].status = "incomplete"

    def _count_logprobs(self, text: Text) -> None:
        self._logprob_count += sum(1 + len(logprob.top) for logprob in text.logprobs)
        if self._logprob_count > _MOST_LOGPROBS:
            raise invalid(
                "top_logprobs",
                f"a response holds at most {_MOST_LOGPROBS} log probabilities, alternatives "
                "included; lower it or max_output_tokens, or use chat completions",
            )

    def _finish(self, end: Finished) -> list[Json]:
        if end.reason == "length":
            details = {"reason": "max_output_tokens"}
            self.fields |= {"status": "incomplete", "incomplete_details": details}
        else:
            self.fields |= {"status": "completed", "completed_at": int(time.time())}
        self.fields["usage"] = _usage(end.usage)
        events = [] if self._outputs else self._turn_to(MessageOutput)
        return events + self._outputs[-1].end(self.fields["status"])

    def _turn_to(self, kind: type[ReasoningOutput | MessageOutput]) -> list[Json]:
        if self._outputs and isinstance(self._outputs[-1], kind):
            return []
        return self._begin(kind(*self._next_place(kind.kind)))

    def _turn_to_call(self, part: ToolCallPart) -> list[Json]:
        if part.index < self._calls:
            return []
        self._calls += 1
        call = {"call_id": part.id, **self._callers_names.get(part.name, {"name": part.name})}
        return self._begin(CallOutput(*self._next_place(CallOutput.kind), call))

    def _next_place(self, kind: str) -> tuple[str, int]:
        return item_id(self.id, kind, str(len(self._outputs))), len(self._outputs)

    def _begin(self, output: Output) -> list[Json]:
        events = self._outputs[-1].end("completed") if self._outputs else []
        self._outputs.append(output)
        return events + output.begin()


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
