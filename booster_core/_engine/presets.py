"""Lays a stored model's preset under the settings and under each request."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .._contracts.conversation import Message
from .._contracts.request import STANDARD_SAMPLER, GenerateRequest, Preset
from .._contracts.settings import ModelSettings
from .._errors import InvalidRequest
from .._models.store import StoredModel


def with_stored(settings: ModelSettings, stored: StoredModel) -> ModelSettings:
    """The settings of its worker. Models that come to the same ones share a worker."""
    options = settings.prompt_options
    if stored.preset.template and settings.prompt_format == "chat_template":
        options = {"template": stored.preset.template} | options
    adapters = (*stored.adapter_paths, *settings.adapters)
    update: dict[str, object] = {
        "model": str(stored.path),
        "name": settings.name or stored.name,
        "adapters": adapters,
        "prompt_options": options,
    }
    update["projector"] = settings.projector or stored.projector_path
    return settings.model_copy(update=update)


def with_preset(
    request: GenerateRequest, preset: Preset, settings: ModelSettings
) -> GenerateRequest:
    messages = request.messages
    if messages is not None:
        lead = next((at for at, m in enumerate(messages) if m.role != "system"), len(messages))
        system = messages[:lead]
        if not system and preset.system:
            system = (Message(role="system", content=preset.system),)
        examples = () if request.history_tokens else preset.messages
        messages = (*system, *examples, *messages[lead:])

    # Settings that were made for one sampler do not apply to another.
    sampling, ours, theirs = request.sampling, settings.sampling, preset.sampling
    our_sampler, their_sampler = (s.sampler or STANDARD_SAMPLER for s in (ours, theirs))
    chosen = sampling.sampler or (None if ours.sampler == STANDARD_SAMPLER else ours.sampler)
    if chosen in (None, their_sampler):
        if our_sampler == their_sampler:
            theirs = theirs.model_copy(update={name: None for name, v in ours if v is not None})
        sampling = sampling.over(theirs)
    return request.model_copy(
        update={
            "messages": messages,
            "sampling": sampling,
            "stop": request.stop or (() if request.constraint else preset.stop),
            "max_tokens": request.max_tokens
            or (None if settings.max_tokens else preset.max_tokens),
            "context": request.context or (None if settings.context else preset.context),
        }
    )


@contextmanager
def as_asked(asked: GenerateRequest, sent: GenerateRequest) -> Iterator[None]:
    """Refusals number the messages as their caller does, without those that a preset added."""
    try:
        yield
    except InvalidRequest as error:
        if not (found := re.match(r"messages\.(\d+)", error.field or "")):
            raise
        at = int(found[1]) - len(sent.messages or ()) + len(asked.messages or ())
        raise error.renamed({found[0]: f"messages.{max(at, 0)}"}) from None
