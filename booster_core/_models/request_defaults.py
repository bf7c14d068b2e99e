"""Completes a request from the server's settings, a stored model's preset and the model's file."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from .._contracts.conversation import Message
from .._contracts.errors import InvalidRequest
from .._contracts.request import STANDARD_SAMPLER, GenerateRequest, Preset, Sampling
from .._contracts.settings import ModelSettings
from .._contracts.validation import parse_request

logger = logging.getLogger(__name__)

_HEADER_KEYS = {
    "temperature": "general.sampling.temp",
    "top_k": "general.sampling.top_k",
    "top_p": "general.sampling.top_p",
    "min_p": "general.sampling.min_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
    "repetition_window": "general.sampling.penalty_last_n",
}


def with_defaults(
    request: GenerateRequest, settings: ModelSettings, preset: Preset, suggested: Sampling
) -> GenerateRequest:
    """The request overrides the settings, which override the preset."""
    update: dict[str, object] = {
        "sampling": merge_sampling(request.sampling, settings, preset.sampling, suggested)
    }
    if request.messages is not None:
        system = _leading_system_messages(request)
        turns = request.messages[len(system) :]
        if not system and preset.system:
            system = (Message(role="system", content=preset.system),)
        examples = () if request.history_tokens else preset.messages
        update["messages"] = (*system, *examples, *turns)
    if not request.stop and not request.constraint:
        update["stop"] = preset.stop
    if not request.max_tokens and not settings.max_tokens:
        update["max_tokens"] = preset.max_tokens
    if not request.context and not settings.context:
        update["context"] = preset.context
    return request.model_copy(update=update)


@contextmanager
def numbered_as_asked(asked: GenerateRequest, sent: GenerateRequest) -> Iterator[None]:
    """Make errors number the messages as the caller does, without those that a preset added."""
    try:
        yield
    except InvalidRequest as error:
        match (error.field or "").split("."):
            case ["messages", number, *_] if number.isdecimal():
                added = len(sent.messages or ()) - len(asked.messages or ())
                # The caller's leading system messages keep their numbers: examples follow them.
                before = _leading_system_messages(asked)
                own = int(number) if int(number) < len(before) else max(int(number) - added, 0)
                raise error.renamed({f"messages.{number}": f"messages.{own}"}) from None
        raise


def merge_sampling(
    request: Sampling, settings: ModelSettings, preset: Sampling, suggested: Sampling
) -> Sampling:
    """The settings that an answer is sampled with. The result always names its sampler.

    Each argument overrides those after it. Settings that were made for one sampler do not apply to
    another, except for logit processors' options and the server's seed and logit bias. If the
    request or the preset names an entry of `settings.samplings`, that entry replaces the defaults
    that were made for others.
    """
    server = settings.sampling
    # The standard sampler is what a server has when nobody chose, so a preset may replace it.
    name = request.sampler or (preset.sampler if _sampler_of(server) == STANDARD_SAMPLER else None)
    defaults, sampler = [server, preset], name or _sampler_of(server)
    if name in settings.samplings:
        entry = settings.samplings[name]
        if preset.sampler == name:
            entry = preset.model_copy(update={"sampler": None}).over(entry)
        defaults, sampler = [entry], _sampler_of(entry)

    merged = request.model_copy(update={"sampler": sampler})
    for layer in (*defaults, suggested):
        if _sampler_of(layer) == sampler:
            merged = merged.over(layer)
        elif layer.processor_options:
            merged = merged.over(Sampling(processor_options=layer.processor_options))
    return merged.over(Sampling(seed=server.seed, logit_bias=server.logit_bias))


def suggested_sampling(metadata: Mapping[str, Any]) -> Sampling:
    """The settings for the standard sampler that a model's header suggests."""
    values = {}
    for field, key in _HEADER_KEYS.items():
        try:
            parse_request(Sampling, {field: metadata.get(key)})
            values[field] = metadata.get(key)
        except InvalidRequest as error:
            logger.warning("the model's %s is not used: %s", key, error)
    return Sampling(**values)


def _leading_system_messages(request: GenerateRequest) -> tuple[Message, ...]:
    return tuple(takewhile(lambda message: message.role == "system", request.messages or ()))


def _sampler_of(sampling: Sampling) -> str:
    return sampling.sampler or STANDARD_SAMPLER
