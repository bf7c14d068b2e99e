"""The attributes that every span has. None of them holds text that a client or a model wrote.

The `gen_ai.*` names are those of OpenTelemetry's GenAI semantic conventions. They are spelled out
here because the Python package of the conventions has deprecated its constants for them.
"""

from collections.abc import Mapping

from opentelemetry.util.types import AttributeValue

from booster_core import Caller, GenerateRequest

from ._timeline import Timeline

Attributes = dict[str, AttributeValue]


def of_call(operation: str, caller: Caller) -> Attributes:
    """The tenant is the key's name. A request's own `tenant` may hold a client's text."""
    return _known(
        {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": "booster",
            "booster.route": caller.operation or None,
            "booster.request.id": caller.request_id or None,
            "booster.tenant": caller.tenant or None,
        }
    )


def of_request(request: GenerateRequest) -> Attributes:
    """The settings that the request itself gave, without the model's defaults."""
    sampling = request.sampling
    wants_json = request.constraint is not None and request.constraint.kind == "json_schema"
    return _known(
        {
            "gen_ai.request.max_tokens": request.max_tokens,
            "gen_ai.request.choice.count": request.n if request.n != 1 else None,
            "gen_ai.request.seed": sampling.seed,
            "gen_ai.request.temperature": sampling.temperature,
            "gen_ai.request.top_k": sampling.top_k,
            "gen_ai.request.top_p": sampling.top_p,
            "gen_ai.request.frequency_penalty": sampling.frequency_penalty,
            "gen_ai.request.presence_penalty": sampling.presence_penalty,
            "gen_ai.request.reasoning.level": request.reasoning_effort,
            "gen_ai.output.type": "json" if wants_json else None,
        }
    )


def of_answer(timeline: Timeline, choices: int) -> Attributes:
    """The prompt is counted once. Only a choice that has finished has a count of its output."""
    if timeline.started is None:
        return {}
    values: dict[str, AttributeValue | None] = {
        "gen_ai.response.finish_reasons": finish_reasons(timeline, choices),
        "gen_ai.response.time_to_first_chunk": min(timeline.first_part_s.values(), default=None),
        # A provider's model may not know its prompt's length before the end.
        "gen_ai.usage.input_tokens": timeline.started.prompt_tokens or None,
        "booster.dropped_messages": timeline.started.dropped_messages or None,
    }
    if usages := [finished.usage for finished in timeline.finished.values()]:
        reasoning_tokens = sum(usage.reasoning_tokens for usage in usages)
        values |= {
            "gen_ai.usage.input_tokens": usages[0].prompt_tokens or None,
            "gen_ai.usage.cache_read.input_tokens": min(usage.cached_tokens for usage in usages),
            "gen_ai.usage.output_tokens": sum(usage.output_tokens for usage in usages),
            "gen_ai.usage.reasoning.output_tokens": reasoning_tokens or None,
        }
    return _known(values)


def finish_reasons(timeline: Timeline, choices: int) -> list[str]:
    """The conventions give a choice that was cut short the reason `error`, whatever the cause."""
    ends = (timeline.finished.get(choice) for choice in range(choices))
    return [end.reason if end else "error" for end in ends]


def _known(values: Mapping[str, AttributeValue | None]) -> Attributes:
    """Leave out what is unset, and integers that do not fit in OTLP's 64 bits."""
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, int) and value.bit_length() > 63)
    }
